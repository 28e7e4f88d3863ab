"""The synthesis reserve and the verdict's set-aside.

These are estimates that keep a job able to finish. The caps themselves never rest on them.
"""

from collections.abc import Sequence

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Graph
from shiftboss.core.money import Cost
from shiftboss.core.states import SubtaskStatus
from shiftboss.llm.holding import worst_case
from shiftboss.llm.prompt import as_text
from shiftboss.llm.question import Margins
from shiftboss.runtime.work import Work
from shiftboss.settings.team import Validation
from shiftboss.store.progress import needs_synthesis

OWN_WORDS_BYTES = 1000  # our instructions to the judge or for the synthesis, with framing
LABEL_BYTES = 200  # what names one subtask in a prompt
BYTES_PER_OUTPUT_TOKEN = 4


def attempt_margins(
    work: Work, graph: Graph, subtask: Subtask, inputs: Sequence[Subtask], evidence: object = None
) -> Margins:
    agent = work.team.by_name[subtask.agent]
    brief = _size(subtask.instruction, evidence, *(each.output for each in inputs))

    def aside(output_tokens: int) -> Cost:
        size = output_tokens * BYTES_PER_OUTPUT_TOKEN
        verdicts = [_verdict(work, agent.validation, brief + size)] * agent.candidates
        return sum(verdicts, _part_in_synthesis(work, graph, size))

    others = [node.id for node in graph if not node.status.final and node.id != subtask.id]
    return Margins(_reserve(work, graph), aside, others)


def verdict_margins(work: Work, graph: Graph, output: str) -> Margins:
    part = _part_in_synthesis(work, graph, _size(output))
    return Margins(_reserve(work, graph), lambda _: part)


def _reserve(work: Work, graph: Graph) -> Cost:
    if not needs_synthesis(work.job, work.team, len(graph)):
        return Cost()
    supervisor = work.team.supervisor
    accepted = sum(node.output_bytes for node in graph if node.status == SubtaskStatus.ACCEPTED)
    size = _common(work) + _size(supervisor.prompt) + LABEL_BYTES * len(graph) + accepted
    reserve = worst_case(work, supervisor.model, size, supervisor.max_synthesis_tokens)
    if supervisor.validation.final:
        answer = supervisor.max_synthesis_tokens * BYTES_PER_OUTPUT_TOKEN
        reserve += _verdict(work, supervisor.validation, answer)
    return reserve


def _part_in_synthesis(work: Work, graph: Graph, size: int) -> Cost:
    if not needs_synthesis(work.job, work.team, len(graph)):
        return Cost()
    return worst_case(work, work.team.supervisor.model, size, 0)


def _verdict(work: Work, validation: Validation, size: int) -> Cost:
    judge = work.team.judge(validation)
    if judge is None:
        return Cost()
    size += _common(work) + _size(validation.criteria)
    return worst_case(work, judge, size, validation.max_tokens)


def _common(work: Work) -> int:
    return OWN_WORDS_BYTES + _size(*map(work.request.get, ("task", "context", "output_schema")))


def _size(*values: object) -> int:
    return sum(len(as_text(value).encode(errors="replace")) for value in values if value)
