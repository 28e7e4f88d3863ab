"""A job's events, as they happen."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header
from fastapi.concurrency import run_in_threadpool
from sse_starlette import EventSourceResponse, ServerSentEvent

from shiftboss.documents import Event
from shiftboss.store import jobs, views
from shiftboss.store.database import DatabaseDown
from shiftboss.store.jobs import JobRow
from shiftboss_orchestrator.api.access import ExistingJobId
from shiftboss_orchestrator.api.desk import AtDesk, Desk

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
EVENTS_AT_ONCE = 200
STREAM = {"content": {"text/event-stream": {}}, "description": "Each event's `id` is its `seq`."}


@router.get("/{id}/events", response_class=EventSourceResponse, responses={200: STREAM})
async def stream_events(
    desk: AtDesk, id: ExistingJobId, last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0
) -> EventSourceResponse:
    """Server-sent events from the start, or after `Last-Event-ID`. The stream ends with the job."""
    return EventSourceResponse(_follow(desk, id, last_event_id))


async def _follow(desk: Desk, id: str, seen: int) -> AsyncIterator[ServerSentEvent]:
    over = False
    while not (over or desk.watcher.closing):
        try:
            events, over = await run_in_threadpool(_read, desk, id, seen)
        except DatabaseDown:
            events = []  # the watcher waits until it is back
        for event in events:
            yield ServerSentEvent(event.model_dump_json(), event=event.type, id=str(event.seq))
            seen = event.seq
        if not over:
            await desk.watcher.wait(id, partial(_has_news, seen))


def _has_news(seen: int, job: JobRow) -> bool:
    return job.last_event > seen or job.status.final


def _read(desk: Desk, id: str, seen: int) -> tuple[list[Event], bool]:
    """The next events, and whether they are the last."""
    with desk.db.snapshot() as conn:
        events = views.read_events(conn, id, after=seen, limit=EVENTS_AT_ONCE)
        ended = all(job.status.final for job in jobs.read_jobs(conn, [id]))
    return events, ended and len(events) < EVENTS_AT_ONCE
