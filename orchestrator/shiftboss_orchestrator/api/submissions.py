"""Validating submitted jobs on threads. FastAPI would do it on the event loop, which a large
schema would hold up for seconds.
"""

import asyncio
from collections import defaultdict
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import SkipValidation

from shiftboss.errors import InvalidRequest
from shiftboss.faults import M, checked
from shiftboss.inputs import BatchRequest, JobRequest
from shiftboss_orchestrator.api.access import Caller, Calling
from shiftboss_orchestrator.api.problems import NOT_JSON

THREADS_PER_TENANT = 4  # so that no tenant takes the threads that every route needs


def tenant_threads() -> defaultdict[str, asyncio.Semaphore]:
    return defaultdict(lambda: asyncio.Semaphore(THREADS_PER_TENANT))


async def _job(http: Request, caller: Calling, request: SkipValidation[JobRequest]) -> JobRequest:
    return await _validated(JobRequest, request, http, caller)


async def _batch(
    http: Request, caller: Calling, batch: SkipValidation[BatchRequest]
) -> BatchRequest:
    return await _validated(BatchRequest, batch, http, caller)


async def _validated(model: type[M], body: Any, http: Request, caller: Caller) -> M:
    if isinstance(body, bytes):
        raise InvalidRequest(NOT_JSON)
    async with http.app.state.tenant_threads[caller.tenant]:
        return await run_in_threadpool(checked, model, body)


SubmittedJob = Annotated[JobRequest, Depends(_job)]
SubmittedBatch = Annotated[BatchRequest, Depends(_batch)]
