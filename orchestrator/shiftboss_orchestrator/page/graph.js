// A job's graph. The style sheet lays out the boxes, and the arrows are drawn where they landed.

import { h, show } from "./dom.js";
import { clip, count, score } from "./format.js";
import { badge, quiet, tone } from "./parts.js";

const SVG = "http://www.w3.org/2000/svg";
const parentOf = (id) => id.split("/").slice(0, -1).join("/");

/** A subtask counts as replaced if it was, or if one above it was. */
export const statusOf = (subtask, replaced) =>
  [...replaced].some((id) => `${subtask.id}/`.startsWith(`${id}/`)) ? "replaced" : subtask.status;

export function graph(signal, choose) {
  const boxes = h("div");
  const arrows = document.createElementNS(SVG, "svg");
  arrows.ariaHidden = "true";
  const frame = h("div.frame", arrows, boxes);
  let edges = [];
  const draw = () => show(arrows, arrowsBetween(frame, edges));
  const observer = new ResizeObserver(draw);
  observer.observe(frame);
  signal.addEventListener("abort", () => observer.disconnect());

  function level(all, parent, replaced) {
    const members = all.filter((each) => parentOf(each.id) === parent);
    const box = (subtask) => {
      const team = level(all, subtask.id, replaced);
      const own = node(subtask, statusOf(subtask, replaced), choose);
      return h(team ? "div.box.team" : "div.box", { "data-key": subtask.id }, own, team);
    };
    const columns = stages(members).map((stage) => h("div.stage", stage.map(box)));
    return members.length > 0 && h("div.level", columns);
  }

  return {
    element: h("div.graph", frame),
    show(job, replaced) {
      edges = job.subtasks.flatMap((each) => each.depends_on.map((from) => [from, each.id]));
      const none = quiet(job.finished_at ? "No plan was run." : "There is no plan yet.");
      show(boxes, level(job.subtasks, "", replaced) || none);
      draw();
    },
  };
}

/** Each subtask stands one stage after the last of those that it depends on. */
function stages(members) {
  const byId = new Map(members.map((each) => [each.id, each]));
  const depths = new Map();
  function depth(id) {
    if (!byId.has(id)) return -1;
    if (!depths.has(id)) depths.set(id, 1 + Math.max(-1, ...byId.get(id).depends_on.map(depth)));
    return depths.get(id);
  }
  return Object.values(Object.groupBy(members, (each) => depth(each.id)));
}

function node(subtask, status, choose) {
  const facts = [
    subtask.id,
    score(subtask.score),
    subtask.attempts > 1 && count(subtask.attempts, "attempt"),
    subtask.depends_on.length > 0 && `after ${subtask.depends_on.join(", ")}`,
  ];
  return h(
    `button.node.${tone(status)}`,
    { type: "button", "data-status": status, onclick: () => choose(subtask.id) },
    h("span.spread", h("strong", subtask.agent), badge(status)),
    h("span.instruction", clip(subtask.instruction, 120)),
    h("span.quiet", facts.filter(Boolean).join(" · ")),
  );
}

function arrowsBetween(frame, edges) {
  const origin = frame.getBoundingClientRect();
  const places = new Map();
  for (const box of frame.querySelectorAll(".box")) {
    const { x, y, width, height } = box.getBoundingClientRect();
    places.set(box.dataset.key, new DOMRect(x - origin.x, y - origin.y, width, height));
  }
  const level = frame.querySelector(".level");
  const line = level && getComputedStyle(level).flexDirection === "column" ? downward : across;
  return edges
    .filter((edge) => edge.every((id) => places.has(id)))
    .map(([from, to]) => {
      const path = document.createElementNS(SVG, "path");
      path.setAttribute("d", line(places.get(from), places.get(to)));
      return path;
    });
}

function across(from, to) {
  const [start, end] = [from.y + from.height / 2, to.y + to.height / 2];
  const bend = to.left - 22;
  const curve = `H${bend - 18} C${bend} ${start} ${bend - 4} ${end} ${to.left - 7} ${end}`;
  return `M${from.right} ${start} ${curve} h6 m-5 -4 l5 4 l-5 4`;
}

function downward(from, to) {
  const [start, end] = [from.x + from.width / 2, to.x + to.width / 2];
  const bend = to.top - 18;
  const curve = `V${bend - 14} C${start} ${bend} ${end} ${bend - 4} ${end} ${to.top - 7}`;
  return `M${start} ${from.bottom} ${curve} v6 m-4 -5 l4 5 l4 -5`;
}
