"""What users send to the API, as types, with the limits on it."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from shiftboss.core.approvals import Choice
from shiftboss.core.periods import Period
from shiftboss.core.plan import PlannedSubtask, size_fault
from shiftboss.core.queues import MOST_SLOTS
from shiftboss.core.schemas import schema_for_output
from shiftboss.core.states import JobStatus, ReasonCode
from shiftboss.core.text import UNSTORABLE
from shiftboss.quick_json import encode

LONGEST_TASK = 1_000_000  # characters
DEEPEST_JSON = 64
LARGEST_BATCH = 1000  # jobs in one request
LARGEST_BODY = 32 * 2**20  # bytes
MOST_VALUES = 1_000_000  # in a body; parsed, each takes up to 200 bytes
MOST_SCHEMA_BYTES = 2_000_000  # of a batch's different schemas, each of which must be checked
MOST_FIELDS = 30  # in one object; each unknown one would get an error of its own
TENANT = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$"


def _valid_unicode(text: str) -> str:
    if UNSTORABLE.search(text):
        raise ValueError("it holds a NUL or half a surrogate pair. Send valid Unicode text")
    return text


def _plain_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty. Write some text")
    return _valid_unicode(text)


def _storable_json(value: Any, depth: int = 0) -> Any:
    if depth > DEEPEST_JSON:
        raise ValueError(f"it is nested more than {DEEPEST_JSON} levels deep. Flatten it")
    if isinstance(value, dict | list | tuple):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _storable_json(part, depth + 1)
    elif isinstance(value, str):
        _valid_unicode(value)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it holds NaN or an infinity, which JSON cannot. Send it as text")
    return value


def _sound_schema(schema: Any) -> Any:
    _storable_json(schema)
    try:
        return schema_for_output(schema)
    except ValueError as fault:
        raise ValueError(f"it {fault}") from None


def _readable_plan(plan: Any) -> Any:
    if fault := size_fault(plan):
        raise ValueError(f"it {fault}")
    return _storable_json(plan)


def _few_schemas(jobs: Any) -> Any:
    written = (job for job in jobs if isinstance(job, dict)) if isinstance(jobs, list) else ()
    if sum(map(len, {encode(job.get("output_schema")) for job in written})) > MOST_SCHEMA_BYTES:
        raise ValueError(
            f"their different output schemas come to over {MOST_SCHEMA_BYTES:,} bytes. "
            "Send fewer jobs at once"
        )
    return jobs


def _moment(value: Any) -> datetime:
    """Pydantic alone would read 20261225 as seconds since 1970, and so match every job."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("it is no ISO date or time. Write it like 2026-06-01T09:30Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Text = Annotated[str, Field(max_length=LONGEST_TASK), AfterValidator(_plain_text)]
Tenant = Annotated[str, Field(pattern=TENANT)]
Moment = Annotated[datetime, BeforeValidator(_moment)]  # UTC, unless it says otherwise
Label = Annotated[str, Field(max_length=200), AfterValidator(_plain_text)]
IdempotencyKey = Annotated[str, Field(max_length=255), AfterValidator(_plain_text)]
Usd = Annotated[float, Field(ge=0, le=10_000_000, strict=True)]
OutputSchema = Annotated[dict[str, Any], BeforeValidator(_sound_schema)]
Priority = Literal["high", "normal", "low"]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and len(fields) > MOST_FIELDS:
            raise ValueError(f"it has {len(fields):,} fields. Leave out the unknown ones")
        return fields


class RequestBudget(Input):
    max_cost_usd: Usd | None = None
    max_total_tokens: int | None = Field(default=None, gt=0, le=10**12, strict=True)


class FixedSubtask(PlannedSubtask, Input): ...


FixedPlan = Annotated[list[FixedSubtask], Field(fail_fast=True)]


class JobRequest(Input):
    task: Text
    context: Annotated[JsonValue, BeforeValidator(_storable_json)] = None
    team: Label | None = None
    tenant: Tenant | None = None  # for an admin key
    budget: RequestBudget | None = None
    priority: Priority = "normal"
    deadline_seconds: float | None = Field(default=None, gt=0, le=10**9, strict=True)
    output_schema: OutputSchema | None = None
    plan: Annotated[FixedPlan | None, BeforeValidator(_readable_plan)] = None
    metadata: Annotated[dict[str, JsonValue], BeforeValidator(_storable_json)] = {}
    idempotency_key: IdempotencyKey | None = None
    webhook_url: Annotated[str, Field(max_length=2000), AfterValidator(_plain_text)] | None = None


DEFAULT_FAILURE_RATE = 0.5
FailureRate = Annotated[float, Field(ge=0, le=1)]
Jobs = Annotated[list[JobRequest], Field(min_length=1, max_length=LARGEST_BATCH)]


class BatchRequest(Input):
    jobs: Annotated[Jobs, BeforeValidator(_few_schemas)]
    batch: Label | None = None
    max_cost_usd: Usd | None = None
    max_failure_rate: FailureRate | None = Field(
        default=None,
        description=f"The share of its jobs that may fail. A new batch has {DEFAULT_FAILURE_RATE}.",
    )


class Resumption(Input):
    budget: RequestBudget | None = None


class Decision(Input):
    decision: Choice
    feedback: Text | None = None
    output: Text | None = None
    budget: RequestBudget | None = None  # new caps for the job, as in a resume

    @model_validator(mode="after")
    def _output_only_to_approve(self) -> Self:
        if self.output is not None and self.decision != Choice.APPROVE:
            raise ValueError("an output goes only with approve. Leave it out, or approve")
        return self


class JobFilter(Input):
    status: JobStatus | None = None
    reason: ReasonCode | None = None
    batch: Label | None = None
    team: Label | None = None
    tenant: Tenant | None = None
    since: Moment | None = None


class Selection(Input):
    filter: JobFilter

    @model_validator(mode="after")
    def _not_everything(self) -> Self:
        if not self.filter.model_dump(exclude_none=True):
            raise ValueError("its filter would match every job. Name a batch or a status")
        return self


class ResumedSelection(Selection, Resumption): ...


class Query(Input):
    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: Any) -> Any:
        """In a query string, `cursor=` means no cursor."""
        return {name: value for name, value in dict(fields).items() if value != ""}


class JobQuery(JobFilter, Query):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}$")
    order: Literal["newest", "oldest"] = "newest"


class ApprovalQuery(Query):
    job_id: Label | None = None
    limit: int = Field(default=1000, ge=1, le=1000)


class UsageQuery(Query):
    since: Moment | None = None
    until: Moment | None = None
    group_by: str = Field(default="", pattern=r"^((tenant|day|team|agent|model)(, ?|$))*$")


class CapTarget(Input):
    """One agent, tenant or batch; with none, the whole fleet. A batch may name its tenant."""

    agent: Label | None = None
    tenant: Tenant | None = None
    batch: Label | None = None
    period: Period = Period.DAY

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        _at_most_one(self.agent, self.batch or self.tenant)
        if self.batch and self.period != Period.DAY:
            raise ValueError("a batch's cap has no period. Leave the period out")
        return self


class Target(Input):
    """One agent, model, tenant or batch; with none, the whole fleet."""

    agent: Label | None = None
    model: Label | None = None
    tenant: Tenant | None = None
    batch: Label | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        _at_most_one(self.agent, self.model, self.batch or self.tenant)
        return self


def _at_most_one(*names: str | None) -> None:
    if sum(name is not None for name in names) > 1:
        raise ValueError("it names several targets. Name one agent, model, tenant or batch")


class NewSlots(Input):
    agent: Label
    slots: int = Field(ge=1, le=MOST_SLOTS, strict=True)


class NewCap(CapTarget):
    max_cost_usd: Usd
