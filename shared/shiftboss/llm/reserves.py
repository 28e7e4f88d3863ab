"""The reserves for a job's synthesis and for each subtask's verdict.

These are estimates that keep a job able to finish. The caps themselves never rest on them.
"""

from functools import partial

from shiftboss.engine.graph import Graph, Level, answer_parts, parent_of
from shiftboss.llm.caller import CallingStep
from shiftboss.llm.prompt import as_text
from shiftboss.llm.types import Reserves
from shiftboss.settings.team import Effort, Team, Validation
from shiftboss.states import SubtaskStatus
from shiftboss.store import steps
from shiftboss.util.money import Cost

OWN_WORDS_BYTES = 1000  # our instructions to the judge or for the synthesis, with framing
LABEL_BYTES = 200  # what names one subtask in a prompt
BYTES_PER_OUTPUT_TOKEN = 4


def worst_case(work: CallingStep, model: str, input_tokens: int, output_tokens: int) -> Cost:
    return work.services.models.get(model).worst_case(input_tokens, output_tokens, work.controls)


def attempt_reserves(work: CallingStep, evidence: object = None) -> Reserves:
    agent = work.team.by_name[work.subtask.agent]
    brief = size_of(work.subtask.instruction, evidence, *(each.output for each in work.inputs))

    def own(output_tokens: int) -> Cost:
        size = output_tokens * BYTES_PER_OUTPUT_TOKEN
        verdict = _verdict(work, work.team, agent.validation, brief + size)
        return verdict + _part_in_synthesis(work, size)

    return Reserves(_reserve_without_graph(work), own, partial(_moving, work))


def verdict_reserves(work: CallingStep, output: str) -> Reserves:
    part = _part_in_synthesis(work, size_of(output))
    return Reserves(_reserve_without_graph(work), lambda _: part)


def level_reserves(work: CallingStep, graph: Graph, *, merging: bool = False) -> Reserves | None:
    """For a later plan, which leaves every reserve; or a synthesis, which leaves the others'."""
    left = synthesis_reserve(work, graph) - (
        _level_reserve(work, work.level, graph) if merging else Cost()
    )
    return Reserves(left, lambda _: Cost()) if graph and left != Cost() else None


def _moving(work: CallingStep) -> list[str]:
    """A subtask that waits for a person or for its team keeps no other one waiting."""
    idle = {work.subtask.id, *(parent_of(node.id) for node in work.graph)}
    idle |= work.read(steps.with_people) if work.job.pending_approvals else set()
    return [node.id for node in work.graph if not node.status.final and node.id not in idle]


def synthesis_reserve(work: CallingStep, graph: Graph, level: Level | None = None) -> Cost:
    """For the synthesis of a level, the job's own by default, and of each open one beneath it."""
    level = level or Level(work.level.root)
    running = (node for node in level.members(graph) if node.status == SubtaskStatus.RUNNING)
    beneath = filter(None, (level.beneath(node.id, node.agent) for node in running))
    return sum(
        (synthesis_reserve(work, graph, each) for each in beneath),
        _level_reserve(work, level, graph),
    )


def _reserve_without_graph(work: CallingStep) -> Cost:
    """The same, without reading the graph if it can have only one level."""
    if work.level.root.nested:
        return synthesis_reserve(work, work.graph)
    return synthesis_cost(
        work, work.level, work.job.graph_summary.kept, work.job.graph_summary.accepted_bytes
    )


def _level_reserve(work: CallingStep, level: Level, graph: Graph) -> Cost:
    done = answer_parts(graph, level.parent)
    accepted = sum(node.output_bytes for node in done if node.status == SubtaskStatus.ACCEPTED)
    return synthesis_cost(work, level, len(done), accepted)


def synthesis_cost(work: CallingStep, level: Level, subtask_count: int, output_bytes: int) -> Cost:
    if not work.job.needs_synthesis(level, subtask_count):
        return Cost()
    supervisor = level.team.supervisor
    size = common_size(work) + size_of(supervisor.prompt) + LABEL_BYTES * subtask_count
    limit, effort = supervisor.max_synthesis_tokens, supervisor.reasoning_effort
    cost = _worst_in_context(work, supervisor.model, size + output_bytes, limit, effort)
    if supervisor.validation.final:
        answer = supervisor.max_synthesis_tokens * BYTES_PER_OUTPUT_TOKEN
        cost += _verdict(work, level.team, supervisor.validation, answer)
    return cost


def _part_in_synthesis(work: CallingStep, size: int) -> Cost:
    members = (
        len(work.level.members(work.graph))
        if work.level.root.nested
        else work.job.graph_summary.kept
    )
    if not work.job.needs_synthesis(work.level, members):
        return Cost()
    return worst_case(work, work.team.supervisor.model, size, 0)


def _verdict(work: CallingStep, team: Team, validation: Validation, size: int) -> Cost:
    judge = team.judge(validation)
    if judge is None:
        return Cost()
    size += common_size(work) + size_of(validation.criteria)
    return _worst_in_context(
        work, judge, size, validation.max_tokens, team.judge_effort(validation)
    )


def _worst_in_context(
    work: CallingStep, model: str, size: int, visible: int, effort: Effort | None
) -> Cost:
    """However long the material, it is made to fit the model's context."""
    hosted = work.services.models.get(model)
    context = hosted.price.context_tokens
    most = size if context is None else min(size, context * BYTES_PER_OUTPUT_TOKEN)
    return hosted.worst_case(
        most, visible + hosted.least_room(effort, work.controls), work.controls
    )


def common_size(work: CallingStep) -> int:
    """The bytes that every prompt of the job has."""
    return OWN_WORDS_BYTES + size_of(*map(work.request.get, ("task", "context", "output_schema")))


def size_of(*values: object) -> int:
    texts = (as_text(value) for value in values if value)
    return sum(len(text if text.isascii() else text.encode(errors="replace")) for text in texts)
