"""What users send and get back: the JSON of the HTTP API, as types."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    model_validator,
)

from shiftboss.core.periods import Period
from shiftboss.core.plan import PlannedSubtask
from shiftboss.core.states import Blocker, JobStatus, Reason, ReasonCode, SubtaskStatus
from shiftboss.core.text import UNSTORABLE

NOT_YET = ("output_schema", "webhook_url")


def _plain_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Write some text")
    if UNSTORABLE.search(text):
        raise ValueError("it holds a NUL or half a surrogate pair. Send valid Unicode text")
    return text


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


Text = Annotated[str, AfterValidator(_plain_text)]
Label = Annotated[str, Field(max_length=200), AfterValidator(_plain_text)]
Usd = Annotated[float, Field(ge=0, le=10_000_000, strict=True)]
Time = Annotated[datetime, PlainSerializer(_iso, when_used="json")]
Priority = Literal["high", "normal", "low"]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class RequestBudget(Input):
    max_cost_usd: Usd | None = None
    max_total_tokens: int | None = Field(default=None, gt=0, le=10**12, strict=True)


class FixedSubtask(PlannedSubtask):
    model_config = ConfigDict(extra="forbid")


class JobRequest(Input):
    task: Text
    context: JsonValue = None
    team: Label | None = None
    budget: RequestBudget | None = None
    priority: Priority = "normal"
    deadline_seconds: float | None = Field(default=None, gt=0, le=10**9, strict=True)
    plan: list[FixedSubtask] | None = None
    metadata: dict[str, JsonValue] = {}
    idempotency_key: Label | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_is_not_built(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (name := next((n for n in NOT_YET if n in fields), None)):
            raise ValueError(f"{name} is not supported in this version. Leave it out")
        return fields


class Resumption(Input):
    budget: RequestBudget | None = None


class JobFilter(Input):
    status: JobStatus | None = None
    reason: ReasonCode | None = None
    team: Label | None = None
    tenant: Label | None = None
    since: datetime | None = None  # UTC, unless it says otherwise


class JobQuery(JobFilter):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}$")


class Target(Input):
    """One agent or one model; with neither, the whole fleet."""

    agent: Label | None = None
    model: Label | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if self.agent and self.model:
            raise ValueError("it names an agent and a model. Name one of them")
        return self


class CapTarget(Input):
    agent: Label | None = None
    period: Period = Period.DAY


class NewCap(CapTarget):
    max_cost_usd: Usd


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
    artifacts: list[JsonValue] = []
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


class Holdup(BaseModel):
    blocked_on: Blocker
    message: str
    jobs: int  # how many it holds up, wholly or in part


class FleetStatus(BaseModel):
    queued: int
    running: int
    holdups: list[Holdup]
    warnings: list[str]
