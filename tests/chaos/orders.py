"""The kinds of job. Each says what it asks for, what it may buy, and how it may end."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

MOST_ATTEMPTS = 4  # the first, two retries and the fallback model's
ATTEMPTS_BEFORE_A_PERSON = 2
SUCCEEDED = ("succeeded", None)
OUT_OF_MONEY = [("partial", "budget_exceeded"), ("failed", "budget_exceeded")]


class Question(NamedTuple):
    role: str
    subtask: str | None = None
    attempt: int | None = None
    turn: int = 0  # the round of a tool loop; or 1 for a plan that replaces one sent back


@dataclass(frozen=True)
class Order:
    name: str
    fan: int = 3
    shape: str = "parallel"
    reject: int = 0
    bad_plan: bool = False
    priority: str = "normal"
    max_micro_usd: int | None = None
    max_tokens: int | None = None
    rounds: int = 0  # of tool calls, in each attempt
    choices: tuple[str, ...] = ()  # the person's, in turn; "write" approves an output of their own
    ponder: float = 0  # seconds that the person takes over each

    team = "default"

    @property
    def capped(self):
        return bool(self.max_micro_usd or self.max_tokens)

    @property
    def subtasks(self):
        return [f"t{n + 1}" for n in range(self.fan)]

    @property
    def denied(self):
        """The subtasks that must never start."""
        return []

    @property
    def approval_requests(self):
        """For each subtask, or None for the plan: the choice at each approval that it asks for."""
        return {}

    @property
    def questions(self):
        """What the job may buy when nothing goes wrong. Under a cap, each plan may go back once."""
        started = [subtask for subtask in self.subtasks if subtask not in self.denied]
        needed = [Question("plan", turn=turn) for turn in range(self._plans())]
        needed += [question for subtask in started for question in self._work_on(subtask)]
        needed += [Question("synthesis")] * (self.fan > 1 and bool(started))
        cheaper = [each._replace(turn=1) for each in needed if each.role == "plan" and self.capped]
        return Counter(needed + cheaper)

    def _plans(self):
        return 1 + self.bad_plan

    def _attempts(self):
        return min(self.reject + 1, MOST_ATTEMPTS)

    def _work_on(self, subtask):
        for attempt in range(1, self._attempts() + 1):
            yield from (Question("attempt", subtask, attempt, n) for n in range(self.rounds + 1))
            yield Question("verdict", subtask, attempt)

    @property
    def calls(self):
        return self.questions.total()

    @property
    def endings(self):
        if self.reject >= MOST_ATTEMPTS:
            return [("failed", "max_retries")]
        return [SUCCEEDED, *(OUT_OF_MONEY if self.capped else [])]

    @property
    def request(self):
        tag = f"job={self.name} fan={self.fan} shape={self.shape} reject={self.reject}"
        tag += " badplan=cycle" * self.bad_plan + f" rounds={self.rounds}" * bool(self.rounds)
        budget = {"max_total_tokens": self.max_tokens} if self.max_tokens else {}
        if self.max_micro_usd:
            budget["max_cost_usd"] = self.max_micro_usd / 1_000_000
        return {
            "task": f"Review the figures. [[{tag}]]",
            "team": self.team,
            "priority": self.priority,
            "budget": budget,
            "idempotency_key": self.name,
        }


class PlanApproval(Order):
    team = "planned"

    @property
    def denied(self):
        return self.subtasks if "deny" in self.choices else []

    @property
    def approval_requests(self):
        return {None: self.choices}

    def _plans(self):
        return len(self.choices)

    @property
    def endings(self):
        return [("failed", "denied") if self.denied else SUCCEEDED]


class SubtaskApproval(Order):
    """Of its two subtasks, the first waits for a person while the second goes on."""

    team = "signed"

    @property
    def denied(self):
        return ["t1"] if "deny" in self.choices else []

    @property
    def approval_requests(self):
        return {"t1": self.choices}

    @property
    def endings(self):
        return [("partial", "denied") if self.denied else SUCCEEDED]


class Escalation(Order):
    """Each subtask is rejected until the person has made every choice."""

    team = "escalating"

    @property
    def approval_requests(self):
        return dict.fromkeys(self.subtasks, self.choices)

    def _attempts(self):
        return self.reject + (self.choices[-1] == "retry")

    @property
    def endings(self):
        return [("failed", "denied") if "deny" in self.choices else SUCCEEDED]


class ToolLoop(Order):
    """Every attempt at a subtask makes the same calls, so a second must find them done."""

    team = "tooled"


class ToolApproval(Order):
    """There is a choice for each round. A second attempt asks again about calls that never ran."""

    team = "gated"

    @property
    def approval_requests(self):
        again = tuple(choice for choice in self.choices if choice != "approve")
        return dict.fromkeys(self.subtasks, self.choices + again * self.reject)


class Nested(Order):
    """A team takes every other subtask, and splits it in two. Its answer is never rejected."""

    team = "outer"

    def _work_on(self, subtask):
        if subtask not in self.subtasks[::2]:
            yield from super()._work_on(subtask)
            return
        for half in halves(subtask):
            yield from super()._work_on(half)
        yield from (Question(role, subtask, 1) for role in ("plan", "synthesis", "verdict"))


def halves(subtask):
    return [f"{subtask}a", f"{subtask}b"]


def line_of(subtask, round):
    """What the specialist has its tool write."""
    return f"{subtask} round {round}"
