// Refreshing, and the notice that says when that fails.

import { Problem } from "./api.js";
import { h, show } from "./dom.js";
import { askForKey } from "./key.js";
import { withCommands } from "./parts.js";

const troubles = new Map(); // by the refresh that met them

/** Run `refresh` now, and again after each pause while the tab is in view, until `signal`. */
export async function keepFresh(signal, seconds, refresh) {
  signal.addEventListener("abort", () => report(refresh, null));
  while (!signal.aborted) {
    const trouble = await refresh().then(() => null, (error) => error);
    report(refresh, signal.aborted ? null : trouble);
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) await nextEvent("visibilitychange");
  }
}

const nextEvent = (type) =>
  new Promise((resolve) => document.addEventListener(type, resolve, { once: true }));

function report(refresh, trouble) {
  if (trouble && !(trouble instanceof Problem)) reportError(trouble);
  if (trouble) troubles.set(refresh, trouble);
  else troubles.delete(refresh);
  const [first] = troubles.values();
  show(document.getElementById("trouble"), first && notice(first));
}

function notice(trouble) {
  if (trouble.status === 401) {
    const button = h("button", { type: "button", onclick: askForKey }, "Enter a key");
    return h("p", "This fleet needs a valid API key. ", button);
  }
  const outlook = " What you see may be out of date. This page keeps trying.";
  return h("p", withCommands(trouble.message), trouble.passes && outlook);
}
