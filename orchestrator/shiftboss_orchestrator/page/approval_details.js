// What a person must see to decide. Nothing in it is cut short.

import { h } from "./dom.js";
import { count, dollars, exactly, score, words } from "./format.js";
import { quoted } from "./parts.js";
import { attemptName } from "./work.js";

export const approvalDetails = ({ kind, details }) => ({ plan, subtask, tool, escalation })[kind](details);

function plan({ subtasks, estimated_usd, estimated_tokens, left_usd }) {
  const after = ({ depends_on }) => (depends_on.length ? `, after ${depends_on.join(", ")}` : "");
  const price = `About ${dollars(estimated_usd)} and ${count(estimated_tokens, "token")}`;
  const left = `The job has ${dollars(Math.max(0, left_usd))} left.`;
  return [
    subtasks.map((each) => quoted(`${each.id} for ${each.agent}${after(each)}`, each.instruction)),
    h("p.note.busy", `${price}, if nothing is retried. ${left}`),
  ];
}

function subtask({ agent, instruction, inputs = {} }) {
  return [
    quoted(`Instruction for ${agent}`, instruction),
    Object.entries(inputs).map(([id, output]) => quoted(`Input from ${id}`, output)),
  ];
}

function tool(details) {
  const label = ["A call of ", h("code", details.tool), ", with exactly these arguments"];
  return quoted(label, exactly(details.arguments), "code");
}

function escalation(details) {
  const { attempts, reason, best_output } = details;
  const best = attempts.findLast((each) => each.output === best_output);
  const attempt = (each) => {
    const facts = [
      `${attemptName(each)} at ${each.subtask}`,
      each.model,
      score(each.score) || "not scored",
      each.malformed && "malformed",
      each === best && "the best",
    ];
    return [
      quoted(facts.filter(Boolean).join(" · "), each.output),
      each.feedback && h("div.note.bad.prose", each.feedback),
    ];
  };
  return [
    h("p.note.warn", h("strong", `Escalated for ${words(reason.code)}. `), reason.message),
    subtask(details),
    attempts.map(attempt),
  ];
}
