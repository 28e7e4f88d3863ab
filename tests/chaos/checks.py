"""Each promise, checked against the meter's bill. A check yields the breaches that it finds."""

import time
from collections import Counter

from shiftboss.store.tables import calls
from tests.chaos import further_checks as further
from tests.chaos.cases import RESULT, own_name, question_of, read_cases
from tests.chaos.faults import BAD
from tests.chaos.orders import Order
from tests.support.audit import audit, call_rows
from tests.support.fleet import FINAL, micro_usd

MOST_SHOWN = 5


def never_over_budget(run, cases):
    if run.bill_at_cap is None:
        yield "The fleet's cap never stopped the work."
    elif run.bill_at_cap > run.fleet_cap:
        yield f"The bill reached {run.bill_at_cap} under the fleet's cap of {run.fleet_cap}."
    if not any(case.ending[1] == "budget_exceeded" for case in cases if type(case.order) is Order):
        yield "No job was stopped by its own cap."
    for case in cases:
        caps = (case.order.max_micro_usd, case.bill), (case.order.max_tokens, case.tokens)
        for cap, billed in caps:
            if cap and billed > cap:
                yield f"{case.name} was billed {billed} under a cap of {cap}."


def true_books(run, cases):
    yield from audit(run.fleet.db, run.redis.url)
    probes = run.meter.bill(role="probe")
    booked = sum(row.micro_usd for row in call_rows(run.fleet.db, calls.c.role == "probe"))
    if booked < probes:
        yield f"Probes were billed {probes}, but {booked} is booked."
    if stray := run.meter.bill() - probes - sum(case.bill for case in cases):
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
    stored = _count_stored(run) - len(run.bad)
    if not len(run.orders) == len(cases) == stored:
        yield f"Of {len(run.orders)} jobs, {len(cases)} were acknowledged and {stored} stored."
    for case in cases:
        if case.ending not in case.order.endings:
            yield f"{case.name} is {case.job['status']}: {case.job['reason']}."


def _count_stored(run):
    with run.fleet.db.read() as conn:
        return conn.exec_driver_sql("SELECT count(*) FROM jobs").scalar_one()


def never_paid_twice(_, cases):
    """A repeat needs a drop or a stranded call of that very question, in that very job."""
    for case in cases:
        for question, count in case.unexplained(case.repeats).items():
            yield f"{case.name} bought {question} again with no cause, {count} times."


def nothing_unchecked_passes(_, cases):
    for case in cases:
        passed = set()  # outputs that the judge or the person has been shown so far, and accepts
        for number, call in enumerate(case.billed):
            passed |= _vouched(case, number)
            for result in RESULT.findall(call.prompt):
                subtask, _, ok = result
                if subtask != call.subtask and result not in passed:
                    yield f"{case.name} showed {result} to {question_of(call)} unaccepted."
                if subtask == call.subtask and call.role == "verdict" and ok == "1":
                    passed |= set() if call.dropped else {result}
        returned = " ".join([case.job["answer"] or "", *case.accepted.values()])
        for result in set(RESULT.findall(returned)) - passed - _vouched(case, len(case.billed)):
            yield f"{case.name} returned {result} unaccepted."


def _vouched(case, billed):
    """What the person had accepted when this many calls were on the bill."""
    outputs = (output for _, output, calls_before in case.vouched if calls_before <= billed)
    return set(RESULT.findall(" ".join(outputs)))


def paid_work_comes_back(_, cases):
    for case in (case for case in cases if case.job["status"] in FINAL):
        kept = set(map(own_name, case.accepted))
        good = Counter(question_of(call) for call in case.billed if _accepts(call))
        for question in case.unexplained(good):
            if question.subtask not in kept:
                yield f"{case.name} lost {question.subtask}, which the judge had accepted."
        for subtask, output in case.accepted.items():
            if output not in _merged_from(case, subtask.rpartition("/")[0]):
                yield f"{case.name} left {subtask} out of its answer."
        for id in (each["id"] for each in case.job["subtasks"] if case.accepted):
            if "/" not in id and id not in kept and f"- {id} " not in (case.job["answer"] or ""):
                yield f"{case.name} does not say that {id} is missing."


def _accepts(call):
    return call.role == "verdict" and f"{call.subtask} try={call.attempt} ok=1" in call.prompt


def _merged_from(case, parent):
    """Where an output beneath `parent` must stand. A team that fell short gives it to the job."""
    answer, level = case.job["answer"] or "", parent if parent in case.accepted else None
    if not (level or answer.startswith("FINAL")):
        return answer
    merges = [call for call in case.billed if question_of(call)[:2] == ("synthesis", level)]
    return merges[-1].prompt if merges else ""


def bad_jobs_hurt_nobody_else(run, _):
    """That every other job ends as it should is checked with the lost ones."""
    for job in map(run.fleet.job, run.bad):
        if (job["status"], (job["reason"] or {}).get("code")) != ("failed", "provider_error"):
            yield f"The bad job {job['id']} is {job['status']}: {job['reason']}."
    yield from (f"The fleet showed {each!r}." for each in run.holdups if BAD in each)


PROMISES = {
    "Never over budget": never_over_budget,
    "No hold open, Redis and SQL agree, never below the bill": true_books,
    "Never a lost job": never_a_lost_job,
    "Never paid twice": never_paid_twice,
    "Nothing unchecked passes": nothing_unchecked_passes,
    "Paid work comes back": paid_work_comes_back,
    "Bad jobs end, and hurt nobody else": bad_jobs_hurt_nobody_else,
    "No side effect happens twice": further.no_effect_twice,
    "A missing side effect is reported as unknown": further.missing_effects_are_reported,
    "Nothing runs that is denied, or not yet approved": further.nothing_runs_without_leave,
    "No approval is left pending, or loses its decision": further.no_decision_is_lost,
    "Every kind of job and decision occurred": further.every_kind_occurred,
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
    repeats = sum(case.repeats.total() for case in cases)
    ours = sum(row.micro_usd for row in call_rows(run.fleet.db))
    written = sum(len(case.lines) for case in cases)
    unknown = [line in case.lines for case in cases for line in further.in_doubt(case)]
    return [
        f"Seed {run.seed}: {len(cases)} jobs through {len(run.landed)} faults of "
        f"{len(set(run.landed))} kinds, in {time.monotonic() - run.began:.0f} s",
        f"  Jobs    {_listed(dict(endings.most_common()))}; "
        f"{run.client.resent} submissions sent again",
        f"  Kinds   {_listed(further.count_kinds(cases))}",
        f"  People  {_listed(further.count_decisions(cases))}; "
        f"{run.person.resent} decisions sent again",
        f"  Tools   {written} side effects; {len(unknown)} reported as unknown, "
        f"of which {sum(unknown)} had happened",
        f"  Calls   {len(run.meter.calls())} billed, {run.meter.errors.total()} errors, "
        f"{len(run.meter.calls(role='probe'))} probes; {repeats} "
        f"repeated, for {run.meter.dropped} dropped and {len(run.stranded)} in flight at a fault",
        f"  Money   {_usd(run.meter.bill())} billed, {_usd(ours)} in our books; work stopped at "
        f"{_usd(run.bill_at_cap or 0)} under the fleet's cap of {_usd(run.fleet_cap)}",
    ]


def _listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _usd(amount):
    return f"${amount / 1_000_000:,.2f}"
