"""What users get back from the API, as types."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    JsonValue,
    PlainSerializer,
)

from shiftboss.core.approvals import ApprovalKind, Choice
from shiftboss.core.periods import Period
from shiftboss.core.states import Blocker, JobStatus, Reason, ReasonCode, SubtaskStatus


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


Time = Annotated[datetime, PlainSerializer(_iso, when_used="json")]


class Subtask(BaseModel):
    id: str
    agent: str
    instruction: str
    depends_on: list[str]
    status: SubtaskStatus
    attempts: int
    score: int | float | None
    output: str | None


class AgentCost(BaseModel):
    usd: float = 0
    tokens: int = 0
    calls: int = 0


class Cost(AgentCost):
    unconfirmed_usd: float = 0
    by_agent: dict[str, AgentCost] = {}


class JobSummary(BaseModel):
    id: str
    status: JobStatus
    reason: Reason | None
    blocked_on: Blocker | None
    task: str
    answer: str | None
    output: JsonValue = None
    artifacts: list[str] = []  # names of the files that accepted work made
    tenant: str
    team: str
    config_version: str | None
    batch: str | None
    metadata: dict[str, Any]
    cost: Cost
    created_at: Time
    finished_at: Time | None


class Job(JobSummary):
    request: dict[str, Any]
    subtasks: list[Subtask]


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next_cursor: str | None


class Holdup(BaseModel):
    blocked_on: Blocker
    message: str
    jobs: int  # how many it holds up, wholly or in part


class Receipt(BaseModel):
    id: str
    status: JobStatus


class BatchReceipt(BaseModel):
    batch: str
    jobs: list[Receipt]


class Failure(BaseModel):
    """The jobs of a batch that failed, or ended partial, for one reason."""

    code: ReasonCode
    message: str  # that of one of them
    count: int


class Batch(BaseModel):
    name: str
    tenant: str
    counts: dict[JobStatus, int]
    cost: Cost
    max_cost_usd: float | None
    holdups: list[Holdup]
    moving: bool  # false once every job is over or held up
    failures: list[Failure] = []  # the commonest first
    paused_itself: bool = False  # because too many of its jobs failed


class Count(BaseModel):
    count: int


class UsageRow(BaseModel):
    """Only the groups that were asked for are set."""

    tenant: str | None = None
    day: str | None = None
    team: str | None = None
    agent: str | None = None
    model: str | None = None
    usd: float
    unconfirmed_usd: float
    input_tokens: int
    output_tokens: int
    calls: int


class Usage(BaseModel):
    rows: list[UsageRow]


class Event(BaseModel):
    seq: int
    at: Time
    type: str
    subtask: str | None
    data: dict[str, Any]


class Call(BaseModel):
    role: str
    agent: str
    model: str
    subtask: str | None
    attempt: int | None
    input_tokens: int
    output_tokens: int
    usd: float
    unconfirmed: bool
    seconds: float | None


class Trace(BaseModel):
    events: list[Event]
    calls: list[Call]


class Balance(BaseModel):
    max_cost_usd: float | None = None
    spent_usd: float = 0
    held_usd: float = 0


class BudgetReport(Balance):
    period: Period
    agents: dict[str, Balance]
    tenants: dict[str, Balance]


class Approval(BaseModel):
    id: str
    job_id: str
    subtask: str | None
    kind: ApprovalKind
    summary: str
    details: dict[str, Any]
    choices: list[Choice]
    needs_approver: bool = False  # of a tenant's keys, only an approver's may decide it
    created_at: Time
    decision: Choice | None
    decided_by: str | None
    decided_at: Time | None


class Approvals(BaseModel):
    approvals: list[Approval]


class Record(BaseModel):
    """Recent judged attempts."""

    version: str
    attempts: int
    acceptance_rate: float | None
    mean_usd: float | None
    p50_seconds: float | None


class Trial(BaseModel):
    """First attempts under the agent's own prompt and model, and under its canary's."""

    share: float
    current: Record
    canary: Record
    p_value: float
    significant: bool  # the acceptance rates differ by more than chance


class AgentReport(Record):
    name: str
    available: bool
    canary: Trial | None


class Agents(BaseModel):
    agents: list[AgentReport]


class Queue(BaseModel):
    name: str
    depth: int  # steps that wait for a slot
    oldest_seconds: float  # 0 if none waits
    workers: int
    slots: int
    wanted_slots: int  # what it could use right now, for an autoscaler


class Queues(BaseModel):
    queues: list[Queue]


class ScaledWorker(BaseModel):
    name: str
    queues: list[str]  # which all share its slots
    slots_before: int
    slots: int  # not the number that was asked for, if it did not answer


class Scaled(BaseModel):
    queue: str
    workers: list[ScaledWorker]


class FleetStatus(BaseModel):
    queued: int
    running: int
    waiting: int
    holdups: list[Holdup]
    warnings: list[str]
