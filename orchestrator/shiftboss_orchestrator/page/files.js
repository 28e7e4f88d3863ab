// A job's files. Any tool may have made them, so only raster images are shown: SVG can hold script.

import { getFile, jobPath } from "./api.js";
import { h } from "./dom.js";
import { card } from "./parts.js";

const RASTER = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function fileList(id, signal) {
  const element = card("Files");
  element.hidden = true;
  const fetched = new Set();

  async function show(names) {
    for (const name of names.filter((name) => !fetched.has(name))) {
      const file = await getFile(`${jobPath(id)}/artifacts/${encodeURIComponent(name)}`);
      if (signal.aborted) return;
      fetched.add(name);
      element.append(figure(name, file, signal));
      element.hidden = false;
    }
  }
  return { element, show };
}

function figure(name, file, signal) {
  const raster = RASTER.includes(file.type);
  // A blob has this page's origin, so any other kind loses its type and can only be saved.
  const url = URL.createObjectURL(raster ? file : file.slice(0, file.size, "application/octet-stream"));
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return h(
    "figure",
    raster && h("img", { src: url, alt: `The image ${name}` }),
    h("figcaption", h("a", { href: url, download: name }, `Save ${name}`)),
  );
}
