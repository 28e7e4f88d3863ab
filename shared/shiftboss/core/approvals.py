"""What a person is asked, and what they decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from shiftboss.core.states import Blocker, Holdup, Reason, ReasonCode
from shiftboss.core.text import clip
from shiftboss.ids import new_id

AWAITING = Holdup(Blocker.APPROVAL, "A person must decide. `shiftboss approvals` lists what waits.")
NEEDED = Reason(ReasonCode.APPROVAL_NEEDED, AWAITING.message)


class ApprovalKind(StrEnum):
    PLAN = "plan"
    SUBTASK = "subtask"
    TOOL = "tool"
    ESCALATION = "escalation"


class Choice(StrEnum):
    APPROVE = "approve"
    DENY = "deny"
    RETRY = "retry"


@dataclass(frozen=True)
class Petition:
    name: str  # in the step's journal, where the decision will stand
    kind: ApprovalKind
    summary: str
    details: Mapping[str, Any]
    choices: Sequence[Choice] = tuple(Choice)
    id: str = field(default_factory=new_id, compare=False)


@dataclass(frozen=True)
class Ruling:
    decision: Choice
    feedback: str | None = None
    output: str | None = None

    def denial(self, what: str) -> Reason:
        why = f": {clip(self.feedback, 300)}" if self.feedback else "."
        return Reason(ReasonCode.DENIED, f"A person denied {what}{why}")
