// Who is looking, and the prompt for a key.

import { forgetKey, get, keepKey } from "./api.js";
import { h } from "./dom.js";
import { dialog, field } from "./parts.js";

/** The fields of `Viewer` in page_routes.py, once they are known. */
export const viewer = {};

/** Why this key may not spend money on the team's jobs, if it may not. */
export function teamRefusal(team) {
  const own = viewer.only_teams;
  if (!own || own.includes(team)) return null;
  return `Your key may not use the team ${team}, only: ${own.join(", ")}.`;
}

/** Whether the API lets this tab in. */
export async function identify() {
  const found = await get("page/viewer");
  if (!found) return false;
  const changed = JSON.stringify(found) !== JSON.stringify(viewer);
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
