"""Each promise, checked against the meter's bill. A check yields the breaches that it finds."""

import re
import time
from collections import Counter, defaultdict

from tests.chaos.workload import MOST_ATTEMPTS
from tests.support.audit import audit, call_rows
from tests.support.fleet import FINAL, micro_usd

RESULT = re.compile(r"<<result (\w+) try=(\d+) ok=([01])>>")
MOST_SHOWN = 5


class Case:
    """One job: what was ordered, what the API says of it, and what the meter saw."""

    def __init__(self, order, job, billed, stranded):
        self.order, self.job, self.billed = order, job, billed
        self.name = f"{order.name} ({job['id']})"
        self.bill = sum(call.micro_usd for call in billed)
        self.tokens = sum(call.input_tokens + call.output_tokens for call in billed)
        self.accepted = {s["id"]: s["output"] for s in job["subtasks"] if s["status"] == "accepted"}
        self.bought = Counter(map(_question, billed))
        self.dropped = Counter(_question(call) for call in billed if call.dropped)
        self.stranded = Counter((row.role, row.subtask_id, row.attempt) for row in stranded)
        self.repeats = Counter({q: count - self._needed(*q) for q, count in self.bought.items()})

    def _needed(self, role, _, attempt):
        if role == "plan":
            return 1 + self.order.bad_plan
        return int(attempt is None or attempt <= self.order.reject + 1)

    @property
    def ending(self):
        return self.job["status"], (self.job["reason"] or {}).get("code")


def _question(call):
    return call.role, call.subtask, call.attempt


def read_cases(run):
    billed, stranded = defaultdict(list), defaultdict(list)
    for call in run.meter.calls():
        billed[call.job].append(call)
    for row in call_rows(run.fleet.db):
        if row.id in run.stranded:
            stranded[row.job_id].append(row)
    return [
        Case(order, run.fleet.job(id), billed[order.name], stranded[id])
        for order in run.orders
        if (id := run.client.ids.get(order.name))
    ]


def never_over_budget(run, cases):
    if run.bill_at_cap is None:
        yield "The fleet's cap never stopped the work."
    elif run.bill_at_cap > run.fleet_cap:
        yield f"The bill reached {run.bill_at_cap} under the fleet's cap of {run.fleet_cap}."
    if not any(case.ending[1] == "budget_exceeded" for case in cases):
        yield "No job was stopped by its own cap."
    for case in cases:
        caps = (case.order.max_micro_usd, case.bill), (case.order.max_tokens, case.tokens)
        for cap, billed in caps:
            if cap and billed > cap:
                yield f"{case.name} was billed {billed} under a cap of {cap}."


def true_books(run, cases):
    yield from audit(run.fleet.db, run.redis.url)
    if stray := run.meter.bill() - sum(case.bill for case in cases):
        yield f"{stray} micro-dollars of the bill belong to no acknowledged job."
    for case in cases:
        ours, cost = micro_usd(case.job), case.job["cost"]
        if ours < case.bill or cost["tokens"] < case.tokens:
            yield f"{case.name} was billed {case.bill} and {case.tokens} tokens, but shows {cost}."
        if ours - round(cost["unconfirmed_usd"] * 1_000_000) > case.bill:
            yield f"{case.name} was billed {case.bill}, but more is confirmed: {cost}."


def never_a_lost_job(run, cases):
    if run.stuck:
        yield run.stuck
    yield from run.client.refusals
    for role, processes in run.processes.items():
        yield from (f"A {role} ended by itself." for p in processes if p.poll() is not None)
    stored = _count_stored(run)
    if not len(run.orders) == len(cases) == stored:
        yield f"Of {len(run.orders)} jobs, {len(cases)} were acknowledged and {stored} stored."
    for case in cases:
        if case.ending not in _right_endings(case.order):
            yield f"{case.name} is {case.job['status']}: {case.job['reason']}."


def _count_stored(run):
    with run.fleet.db.read() as conn:
        return conn.exec_driver_sql("SELECT count(*) FROM jobs").scalar_one()


def _right_endings(order):
    if order.reject >= MOST_ATTEMPTS:
        return [("failed", "max_retries")]
    out_of_money = [("partial", "budget_exceeded"), ("failed", "budget_exceeded")]
    return [("succeeded", None), *(out_of_money if order.capped else [])]


def never_paid_twice(_, cases):
    """A repeat needs a drop or a stranded call of that very question, in that very job."""
    for case in cases:
        for question, count in (case.repeats - case.dropped - case.stranded).items():
            yield f"{case.name} bought {question} again with no cause, {count} times."


def nothing_unchecked_passes(_, cases):
    for case in cases:
        passed = set()  # outputs that the judge has been shown so far, and that it accepts
        for call in case.billed:
            for result in RESULT.findall(call.prompt):
                subtask, _, ok = result
                if subtask != call.subtask and result not in passed:
                    yield f"{case.name} showed {result} to {_question(call)} unaccepted."
                if subtask == call.subtask and call.role == "verdict" and ok == "1":
                    passed |= set() if call.dropped else {result}
        returned = " ".join([case.job["answer"] or "", *case.accepted.values()])
        for result in set(RESULT.findall(returned)) - passed:
            yield f"{case.name} returned {result} unaccepted."


def paid_work_comes_back(_, cases):
    for case in (case for case in cases if case.job["status"] in FINAL):
        for role, subtask, attempt in case.bought - case.dropped - case.stranded:
            if role == "verdict" and attempt > case.order.reject and subtask not in case.accepted:
                yield f"{case.name} lost {subtask}, which the judge had accepted."
        answer = source = case.job["answer"] or ""
        if answer.startswith("FINAL"):
            source = [call.prompt for call in case.billed if call.role == "synthesis"][-1]
        for subtask, output in case.accepted.items():
            if output not in source:
                yield f"{case.name} left {subtask} out of its answer."
        for subtask in case.job["subtasks"] if case.accepted else ():
            if subtask["id"] not in case.accepted and f"- {subtask['id']} " not in answer:
                yield f"{case.name} does not say that {subtask['id']} is missing."


PROMISES = {
    "Never over budget": never_over_budget,
    "No hold open, Redis and SQL agree, never below the bill": true_books,
    "Never a lost job": never_a_lost_job,
    "Never paid twice": never_paid_twice,
    "Nothing unchecked passes": nothing_unchecked_passes,
    "Paid work comes back": paid_work_comes_back,
}


def judge(run):
    """Whether every promise was kept, and the report."""
    cases = read_cases(run)
    breaches = {promise: list(check(run, cases)) for promise, check in PROMISES.items()}
    lines = _figures(run, cases)
    for promise, found in breaches.items():
        lines.append(f"  BROKEN  {promise} ({len(found)})" if found else f"  kept    {promise}")
        lines += [f"            {breach}" for breach in found[:MOST_SHOWN]]
    return not any(breaches.values()), "\n".join(lines)


def _figures(run, cases):
    endings = Counter(" at ".join(filter(None, case.ending)) for case in cases)
    repeats = sum((+case.repeats).total() for case in cases)
    ours = sum(micro_usd(case.job) for case in cases)
    return [
        f"Seed {run.seed}: {len(cases)} jobs through {len(run.landed)} faults of "
        f"{len(set(run.landed))} kinds, in {time.monotonic() - run.began:.0f} s",
        f"  Jobs    {', '.join(f'{count} {ending}' for ending, count in endings.most_common())}; "
        f"{run.client.resent} submissions sent again",
        f"  Calls   {len(run.meter.calls())} billed, {run.meter.errors.total()} errors; {repeats} "
        f"repeated, for {run.meter.dropped} dropped and {len(run.stranded)} in flight at a fault",
        f"  Money   {_usd(run.meter.bill())} billed, {_usd(ours)} in our books; work stopped at "
        f"{_usd(run.bill_at_cap or 0)} under the fleet's cap of {_usd(run.fleet_cap)}",
    ]


def _usd(amount):
    return f"${amount / 1_000_000:,.2f}"
