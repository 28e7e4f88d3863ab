// Who is looking, and the prompt for a key.

import { forgetKey, get, keepKey } from "./api.js";
import { h } from "./dom.js";
import { dialog, field } from "./parts.js";

/** `tenant`, `admin`, `has_key` and `teams`, once they are known. */
export const viewer = {};

/** Whether the API lets this tab in. */
export async function identify() {
  const found = await get("page/viewer");
  if (!found) return false;
  const changed = found.tenant !== viewer.tenant || found.admin !== viewer.admin;
  Object.assign(viewer, found);
  document.getElementById("forget").hidden = !viewer.has_key;
  if (changed) dispatchEvent(new Event("viewerchange"));
  return true;
}

export function askForKey() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const hint = ["Make one with ", h("code", "shiftboss keys create"), ". Only this tab keeps it."];
  dialog("This fleet needs a key", field("API key", input, hint), "Continue", async () => {
    const key = input.value.trim();
    if (/^[!-~]+$/.test(key)) {
      keepKey(key);
      if (await identify()) return;
    }
    forgetKey();
    input.select();
    throw new Error("That key is unknown or revoked.");
  });
}
