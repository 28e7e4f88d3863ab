"""Having a model judge an output that has passed the free checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shiftboss.core.answer import Subtask
from shiftboss.core.verdict import VERDICT_SCHEMA, Verdict, read_verdict
from shiftboss.llm.call import call_model
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.types import Request, Reserves, Schema
from shiftboss.runtime.work import Work
from shiftboss.settings.team import Validation

MOST_ASKS = 3
UNREADABLE = Verdict(False, "The judge gave no readable verdict, so the output was not accepted.")


@dataclass(frozen=True)
class Case:
    """An output, and what it was meant to be. With no instruction, it answers the whole task."""

    output: str
    validation: Validation
    instruction: str | None = None
    inputs: Sequence[Subtask] = ()
    evidence: Sequence[Mapping[str, str]] = ()


def judge(work: Work, name: str, case: Case, reserves: Reserves | None = None) -> Verdict:
    model = work.team.judge(case.validation)
    if model is None:
        return Verdict(True)
    threshold = case.validation.acceptance_threshold
    for number in range(MOST_ASKS):
        values = vars(case) | {"request": work.request, "again": number > 0}
        request = Request(
            role="verdict",
            model=model,
            prompt=Prompt("shiftboss_orchestrator", "verdict", **values),
            max_tokens=case.validation.max_tokens,
            temperature=work.team.supervisor.temperature,
            reasoning_effort=work.team.judge_effort(case.validation),
            schema=Schema("verdict", VERDICT_SCHEMA),
            reserves=reserves,
        )
        reply = call_model(work, f"{name} {number}", request)
        if read := read_verdict(reply.text, cut_off=reply.cut_off, threshold=threshold):
            return read
        work.note("verdict_unreadable", reply=reply.text)
    return UNREADABLE
