"""Sends a file's requests so that sending them again makes only the jobs that are missing."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shiftboss.client import Client
from shiftboss.client.bodies import BATCH_BYTES
from shiftboss.errors import Conflict, InvalidRequest
from shiftboss.inputs import LARGEST_BATCH
from shiftboss_ops.task_files.checking import Requests, canonical, fingerprint

Chunk = list[tuple[int, dict[str, Any]]]  # requests, each with its line
PLACE_IN_CHUNK = re.compile(r"\bjobs\.(\d+)(?:\.|:? )")


def send(
    fleet: Client, requests: Requests, batch: str, max_cost_usd: float | None
) -> Iterator[list[str]]:
    """Yields the jobs' ids in the file's order, as each chunk is accepted."""
    for chunk in keyed_chunks(requests, batch):
        try:
            jobs = [request for _, request in chunk]
            receipt = fleet.submit_many(jobs, batch=batch, max_cost_usd=max_cost_usd)
        except (InvalidRequest, Conflict) as error:
            raise type(error)(_by_line(str(error), chunk)) from None
        yield [job.id for job in receipt.jobs]


def keyed_chunks(requests: Requests, batch: str) -> Iterator[Chunk]:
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


def _by_line(refusal: str, chunk: Chunk) -> str:
    """The fleet counts jobs from the start of the chunk, which the user never sees."""
    first, last = chunk[0][0], chunk[-1][0]
    refusal = PLACE_IN_CHUNK.sub(lambda place: f"line {chunk[int(place[1])][0]}: ", refusal)
    return f"The fleet refused lines {first} to {last}. {refusal}"
