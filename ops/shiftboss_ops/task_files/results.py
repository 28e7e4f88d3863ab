"""Gathers a batch's results on disk, so that they can be read back in any order."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from shiftboss.client import Client
from shiftboss.core.states import JobStatus
from shiftboss.documents import Batch, JobSummary

FIELDS = ("metadata", "task", "id", "status", "reason", "answer", "output", "cost")


class Results:
    def __init__(self, spool: BinaryIO, columns: Iterable[str]) -> None:
        self.columns = dict.fromkeys(columns)  # the keys of the jobs' metadata
        self.counts = Counter[JobStatus]()
        self.offsets: dict[str, int] = {}
        self.order: Sequence[str] = ()
        self._spool = spool

    def add(self, job: JobSummary) -> None:
        document = job.model_dump(mode="json", include=set(FIELDS))
        self.offsets[job.id] = self._spool.tell()
        self._spool.write(json.dumps({name: document[name] for name in FIELDS}).encode() + b"\n")
        self.columns |= dict.fromkeys(job.metadata)
        self.counts[job.status] += 1

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for id in self.order:
            self._spool.seek(self.offsets[id])
            yield json.loads(self._spool.readline())


@contextmanager
def gather(
    fleet: Client, batch: Batch, ids: Sequence[str] | None = None, columns: Iterable[str] = ()
) -> Iterator[Results]:
    """The jobs with these ids, in their order; or else the whole batch, oldest first."""
    wanted = None if ids is None else set(ids)
    with TemporaryFile() as spool:
        results = Results(spool, columns)
        for job in fleet.list(batch=batch.name, tenant=batch.tenant, order="oldest"):
            if wanted is None or job.id in wanted:
                results.add(job)
        for id in ids or ():
            if id not in results.offsets:  # a row's own key named a job outside this batch
                results.add(fleet.get(id))
        results.order = list(results.offsets) if ids is None else ids
        yield results
