"""Requests for jobs, checked, given idempotency keys, and packed to fit the API's limits."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import uuid4

from shiftboss.errors import InvalidRequest, TooLarge
from shiftboss.faults import checked
from shiftboss.inputs import LARGEST_BATCH, LARGEST_BODY, MOST_VALUES, BatchRequest, JobRequest

BATCH_BYTES = 2 * MOST_VALUES - 1000  # a value takes two bytes or more; a larger job travels alone


def job_body(request: str | Mapping[str, Any]) -> bytes:
    job = checked(JobRequest, {"task": request} if isinstance(request, str) else request)
    keyed = job.model_copy(update={"idempotency_key": job.idempotency_key or uuid4().hex})
    body = keyed.model_dump_json(exclude_defaults=True).encode()
    if len(body) > LARGEST_BODY:
        raise TooLarge(f"The request is over {LARGEST_BODY // 2**20} MiB. Send less context.")
    return body


def batch_bodies(requests: Iterable[str | Mapping[str, Any]], **shared: object) -> Iterator[bytes]:
    if isinstance(requests, str | Mapping):
        raise InvalidRequest("requests: it is a single request. Put it in a list, or use submit.")
    shared = {name: value for name, value in shared.items() if value is not None}
    checked(BatchRequest, {"jobs": [{"task": "Any task."}], **shared})
    opening = json.dumps(shared).removesuffix("}").encode()
    for jobs in _packed(_numbered_bodies(requests)):
        yield b'%b, "jobs": [%b]}' % (opening, b",".join(jobs))


def _numbered_bodies(requests: Iterable[str | Mapping[str, Any]]) -> Iterator[bytes]:
    for index, request in enumerate(requests):
        try:
            yield job_body(request)
        except InvalidRequest as error:
            raise type(error)(f"requests[{index}]: {error}") from None


def _packed(bodies: Iterable[bytes]) -> Iterator[list[bytes]]:
    pack: list[bytes] = []
    size = 0
    for body in bodies:
        if pack and (len(pack) == LARGEST_BATCH or size + len(body) > BATCH_BYTES):
            yield pack
            pack, size = [], 0
        pack.append(body)
        size += len(body)
    if pack:
        yield pack
