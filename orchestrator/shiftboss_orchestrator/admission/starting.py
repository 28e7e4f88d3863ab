"""Starting a queued job: for the first time, or again after a resume."""

from shiftboss.core.levels import Level
from shiftboss.core.states import JobStatus, Reason, ReasonCode, StepKind
from shiftboss.settings.team import Team
from shiftboss.store import spending, subtasks
from shiftboss.store.dispatch import supervisor_step
from shiftboss.store.ending import end_job
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.reopening import Reopening, lacking


def start_job(t: Transition, team: Team) -> None:
    if t.job.status != JobStatus.QUEUED:
        return
    level, resumed = Level(team), t.job.config_version is not None
    carried = spending.carried(t.conn, t.job.id) if resumed else {}
    t.set_status(JobStatus.RUNNING, config_version=team.version, carried=carried)
    if not (resumed and _carry_on(t, level)):
        t.add_step(supervisor_step(t, level, StepKind.PLAN, first=True))


def _carry_on(t: Transition, level: Level) -> bool:
    """False if the job has no plan yet."""
    if gone := sorted(lacking(level, subtasks.read_graph(t.conn, t.job.id))):
        message = f"The plan needs {', '.join(gone)}, which the team no longer has. Put it back."
        end_job(t, reason=Reason(ReasonCode.INVALID_PLAN, message))
        return True
    return Reopening(t).level(level)
