// The overview: the whole fleet for an admin, and a tenant's own spend for anyone else.

import { get } from "./api.js";
import { h, show } from "./dom.js";
import { count, dollars, duration, number } from "./format.js";
import { jobList } from "./job_list.js";
import { viewer } from "./key.js";
import { keepFresh } from "./live.js";
import { badge, bar, card, heading, quiet, stat, table, withCommands } from "./parts.js";

const PERIODS = { hour: "This hour", day: "Today", month: "This month" };

export function overviewView({ signal }) {
  const body = h("div.view", quiet("Loading…"));
  const latest = jobList();
  keepFresh(signal, 5, async () => {
    const [parts, page] = await Promise.all([
      viewer.admin ? fleet() : tenant(),
      get("v1/jobs", { limit: 5 }),
    ]);
    show(body, parts);
    latest.show(page.jobs);
  });
  return [heading("Overview"), body, card("Latest jobs", latest.element)];
}

async function fleet() {
  const [status, { queues }, { agents }, ...budgets] = await Promise.all([
    get("v1/status"),
    get("v1/queues"),
    get("v1/agents"),
    ...Object.keys(PERIODS).map((period) => get("v1/budget", { period })),
  ]);
  const today = budgets.find((budget) => budget.period === "day");
  const jobs = (label, state) => stat(label, number(status[state]));
  return [
    h(
      "div.columns.even",
      card(
        "Spend",
        h("div.stats", budgets.map((budget) => balance(PERIODS[budget.period], budget))),
      ),
      card(
        "Jobs",
        h("div.stats", jobs("Queued", "queued"), jobs("Running", "running"), jobs("Waiting", "waiting")),
        holdups(status),
      ),
    ),
    narrowCaps(budgets),
    card("Queues", queueTable(queues)),
    card("Agents", agentTable(agents, today)),
  ];
}

function balance(label, { max_cost_usd: cap, spent_usd: spent, held_usd: held }) {
  const used = spent + held;
  const tone = used >= cap ? "bad" : used >= 0.8 * cap ? "warn" : "busy";
  return stat(
    label,
    dollars(spent),
    cap !== null && bar(cap, [spent, tone], [held, "idle"]),
    quiet(cap === null ? "no cap" : `of ${dollars(cap)}`, held > 0 && `, ${dollars(held)} held`),
  );
}

function narrowCaps(budgets) {
  const capped = budgets.flatMap((budget) =>
    Object.entries({ agent: budget.agents, tenant: budget.tenants }).flatMap(([kind, balances]) =>
      Object.entries(balances)
        .filter(([, each]) => each.max_cost_usd !== null)
        .map(([name, each]) => balance(`${PERIODS[budget.period]}, ${kind} ${name}`, each)),
    ),
  );
  return capped.length > 0 && card("Caps on agents and tenants", h("div.stats", capped));
}

function holdups({ holdups, warnings }) {
  const lines = [...holdups.map((each) => `${count(each.jobs, "job")}: ${each.message}`), ...warnings];
  if (!lines.length) return quiet("Nothing is held up.");
  return lines.map((line) => h("p.note.warn", withCommands(line)));
}

function queueTable(queues) {
  return table(
    ["Queue", "Depth", "Oldest wait", "Workers", "Slots", "Slots wanted"],
    queues.map((queue) => [
      queue.name,
      number(queue.depth),
      queue.depth ? duration(queue.oldest_seconds) : "–",
      queue.workers || h("span.badge.bad", "none"),
      number(queue.slots),
      number(queue.wanted_slots),
    ]),
  );
}

function agentTable(agents, today) {
  const known = (value, write) => (value == null ? "–" : write(value));
  return [
    table(
      ["Agent", "State", "Attempts", "Accepted", "Mean cost", "Median time", "Spent today"],
      agents.map((agent) => [
        agent.name,
        badge(agent.available ? "available" : "unavailable"),
        number(agent.attempts),
        known(agent.acceptance_rate, (rate) => `${Math.round(100 * rate)}%`),
        known(agent.mean_usd, dollars),
        known(agent.p50_seconds, duration),
        known(today.agents[agent.name]?.spent_usd, dollars),
      ]),
    ),
    quiet("Attempts are those of the past week. Hours, days and months are by UTC."),
  ];
}

async function tenant() {
  const today = new Date().toISOString().slice(0, 10);
  const [day, month] = await Promise.all(
    [today, `${today.slice(0, 8)}01`].map((since) => get("v1/usage", { since, group_by: "agent" })),
  );
  const total = ({ rows }) => dollars(rows.reduce((sum, row) => sum + row.usd, 0));
  const rows = month.rows.map((row) => [
    row.agent,
    number(row.calls),
    number(row.input_tokens + row.output_tokens),
    dollars(row.usd),
  ]);
  return [
    card(
      `Spend of ${viewer.tenant}`,
      h("div.stats", stat(PERIODS.day, total(day)), stat(PERIODS.month, total(month))),
      quiet("By UTC. Caps, queues and agents belong to the whole fleet, and need an admin key."),
    ),
    rows.length > 0 && card("This month by agent", table(["Agent", "Calls", "Tokens", "Cost"], rows)),
  ];
}
