"""Drawing the jobs of a run."""

from dataclasses import replace

from tests.chaos.orders import (
    ATTEMPTS_BEFORE_A_PERSON,
    MOST_ATTEMPTS,
    Escalation,
    Nested,
    Order,
    PlanApproval,
    SubtaskApproval,
    ToolApproval,
    ToolLoop,
)

LEAST_PER_CALL = 10_000  # micro-dollars: the full output limit, at which the meter bills
TOKENS_PER_CALL = 1300
LONGEST_PONDER = 4  # seconds; more than a lease


def draw_orders(random, count):
    """Of five jobs, one has a cap that cannot pay for all of it, and one is for a further team.

    Every kind of those comes once before any comes again.
    """
    further = (draw for _ in range(count) for draw in random.sample(FURTHER, len(FURTHER)))
    draws = (
        next(further) if n % 5 == 1 else _capped if n % 5 == 4 else _plain for n in range(count)
    )
    return [draw(random, f"j{n}") for n, draw in enumerate(draws)]


def _plain(random, name):
    if random.random() < 0.04:
        return Order(name, fan=1, reject=MOST_ATTEMPTS)
    return Order(
        name,
        fan=random.choice([1, 2, 3, 3, 4]),
        shape=random.choice(["parallel", "parallel", "chain", "diamond", "skew"]),
        reject=random.choices([0, 1, MOST_ATTEMPTS - 1], [15, 4, 1])[0],
        bad_plan=random.random() < 0.05,
        priority=random.choices(["high", "normal", "low"], [1, 8, 1])[0],
    )


def _capped(random, name):
    return _cap(random, Order(name, 4, _shape(random)), random.uniform(0.5, 0.9))


def _cap(random, order, share):
    if random.random() < 0.25:
        return replace(order, max_tokens=int(share * order.calls * TOKENS_PER_CALL))
    return replace(order, max_micro_usd=int(share * order.calls * LEAST_PER_CALL))


def _shape(random):
    return random.choice(["parallel", "chain"])


def _person(random, *options):
    choices = tuple(random.choice(options).split())
    return {"choices": choices, "ponder": random.uniform(0, LONGEST_PONDER) / len(choices)}


def _plan_approval(random, name):
    person = _person(random, "approve", "retry approve", "deny")
    return PlanApproval(name, 2, _shape(random), **person)


def _subtask_approval(random, name):
    return SubtaskApproval(
        name, 2, reject=random.randint(0, 1), **_person(random, "approve", "deny")
    )


def _tool_approval(random, name):
    person = _person(random, " ".join(random.sample(["approve", "deny", "retry"], 3)))
    return ToolApproval(name, random.randint(1, 2), reject=random.randint(0, 1), rounds=3, **person)


def _escalation(random, name):
    person = _person(random, "approve", "write", "deny", "retry", "retry approve")
    reject = ATTEMPTS_BEFORE_A_PERSON * len(person["choices"])
    return Escalation(name, random.randint(1, 2), reject=reject, **person)


def _nested(random, name):
    return Nested(name, random.randint(1, 3), _shape(random), reject=int(random.random() < 0.25))


def _capped_nested(random, name):
    return _cap(random, Nested(name, 3, _shape(random)), random.uniform(0.4, 0.7))


def _tool_loop(random, name):
    return ToolLoop(name, random.randint(1, 3), _shape(random), rounds=random.randint(2, 4))


def _rejected_tool_loop(random, name):
    return ToolLoop(
        name, random.randint(1, 2), _shape(random), reject=1, rounds=random.randint(2, 3)
    )


FURTHER = [
    _plan_approval,
    _subtask_approval,
    _tool_approval,
    _escalation,
    _nested,
    _capped_nested,
    _tool_loop,
    _rejected_tool_loop,
]
