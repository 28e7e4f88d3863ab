"""Sends a file's requests so that sending them again makes only the jobs that are missing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from shiftboss.client import Client
from shiftboss.client.asynchronous import BATCH_BYTES
from shiftboss.documents import Count
from shiftboss.errors import Conflict, InvalidRequest
from shiftboss.inputs import LARGEST_BATCH
from shiftboss_ops.task_files.checking import Requests, canonical, fingerprint

Chunk = list[tuple[int, dict[str, Any]]]  # requests, each with its line
FLEET_CHECKS = ("team", "tenant", "plan", "webhook_url")
PLACE_IN_CHUNK = re.compile(r"\bjobs\.(\d+)(?:\.|:? )")


def check_with_fleet(fleet: Client, requests: Requests) -> None:
    """Only the fleet knows its teams, agents and webhook rules. One row of each kind tells."""
    kinds: dict[bytes, tuple[int, dict[str, Any]]] = {}
    for line, request in requests:
        if asked := {name: request[name] for name in FLEET_CHECKS if name in request}:
            kinds.setdefault(fingerprint(canonical(asked)), (line, asked | {"task": "Any."}))
    for chunk in keyed_chunks(kinds.values(), batch=""):
        with _refusals_by_line(chunk) as jobs:
            fleet._call(Count, "POST", "/v1/jobs/check", {"jobs": jobs})


def send(
    fleet: Client, requests: Requests, batch: str, **limits: float | None
) -> Iterator[list[str]]:
    """Yields the jobs' ids in the file's order, as each chunk is accepted."""
    for chunk in keyed_chunks(requests, batch):
        with _refusals_by_line(chunk) as jobs:
            receipt = fleet.submit_many(jobs, batch=batch, **limits)
        yield [job.id for job in receipt.jobs]


def keyed_chunks(requests: Iterable[tuple[int, dict[str, Any]]], batch: str) -> Iterator[Chunk]:
    """A key ignores where its row stands, but counts the equal rows above it."""
    seen = Counter[bytes]()
    chunk: Chunk = []
    size = 0
    for line, request in requests:
        text = canonical(request)
        if "idempotency_key" not in request:
            digest = fingerprint(f"{batch}\n{text}")
            seen[digest] += 1
            request["idempotency_key"] = f"file-{digest.hex()}-{seen[digest]}"
        if chunk and (len(chunk) == LARGEST_BATCH or size + len(text) > BATCH_BYTES // 2):
            yield chunk
            chunk, size = [], 0
        chunk.append((line, request))
        size += len(text)
    if chunk:
        yield chunk


@contextmanager
def _refusals_by_line(chunk: Chunk) -> Iterator[list[dict[str, Any]]]:
    """The fleet counts jobs from the start of the chunk, which the user never sees."""
    try:
        yield [request for _, request in chunk]
    except (InvalidRequest, Conflict) as error:
        refusal = PLACE_IN_CHUNK.sub(lambda place: f"line {chunk[int(place[1])][0]}: ", str(error))
        raise type(error)(f"The fleet refused the file. {refusal}") from None
