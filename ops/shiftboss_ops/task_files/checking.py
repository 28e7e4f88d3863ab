"""Checks a whole file, and keeps its requests on disk until they are sent."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from shiftboss.core.text import clip
from shiftboss.errors import InvalidRequest
from shiftboss.inputs import LARGEST_BODY
from shiftboss_ops.task_files.fields import request_of
from shiftboss_ops.task_files.formats import read_rows
from shiftboss_ops.task_files.rows import Fault, Note, Row
from shiftboss_ops.task_files.source import STANDARD_INPUT, open_text
from shiftboss_ops.task_files.template import Template

LARGEST_REQUEST = LARGEST_BODY - 4096  # leaves room for a key and the batch's own fields
MOST_FAULTS = 100
MOST_COLUMNS = 1000


def canonical(request: Mapping[str, Any]) -> str:
    """One line of ASCII, the same for equal requests."""
    return json.dumps(request, sort_keys=True)


def fingerprint(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


class Requests:
    """A file's first `limit` requests. Iterating gives each one's line, and the request."""

    def __init__(self, spool: TextIO, limit: int | None) -> None:
        self.in_file = 0
        self.columns: dict[str, None] = {}  # the keys of their metadata, in the file's order
        self._spool, self._limit = spool, limit
        self.tenant: str | None = None
        self._own_keys: dict[bytes, tuple[int, bytes]] = {}

    def __len__(self) -> int:
        return min(self.in_file, self._limit or self.in_file)

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        self._spool.seek(0)
        for entry in self._spool:
            line, _, request = entry.partition(" ")
            yield int(line), json.loads(request)

    def add(self, line: int, request: Mapping[str, Any]) -> None:
        text = json.dumps(request)
        if len(text) > LARGEST_REQUEST:
            raise InvalidRequest(f"As JSON it is over {LARGEST_BODY >> 20} MiB. Shorten it.")
        if self.in_file and request.get("tenant") != self.tenant:
            raise InvalidRequest("Its tenant is not the first row's. Give each tenant a file.")
        self.tenant = request.get("tenant")
        if key := request.get("idempotency_key"):
            this = fingerprint(canonical(request))
            first_line, first = self._own_keys.setdefault(fingerprint(key), (line, this))
            if first != this:
                raise InvalidRequest(
                    f"Its idempotency_key is also on line {first_line}, with another request. "
                    "Give each job its own."
                )
        self.in_file += 1
        if len(self) == self.in_file:
            self._spool.write(f"{line} {text}\n")
            if len(self.columns) < MOST_COLUMNS:
                self.columns |= dict.fromkeys(request.get("metadata", ()))


@contextmanager
def read_requests(
    path: Path,
    *,
    template: Template | None,
    defaults: Mapping[str, Any],
    limit: int | None,
    note: Note,
) -> Iterator[Requests]:
    """Raises InvalidRequest, with a line for each fault, unless every row is sound."""
    name = "Standard input" if path == STANDARD_INPUT else str(path)
    with TemporaryFile("w+", encoding="ascii") as spool:
        requests, faults = Requests(spool, limit), []
        try:
            with open_text(path, note) as text:
                wanted = template.columns if template else ["task"]
                for row in read_rows(text, path.suffix.lower(), wanted, note):
                    if fault := _add(requests, row, template, defaults):
                        faults.append(fault)
                    if len(faults) == MOST_FAULTS:
                        break
        except Fault as fault:
            faults.append(fault)
        except OSError as error:
            message = f"{name} cannot be read: {error.strerror}. Check the path after --file."
            raise InvalidRequest(message) from None
        if faults:
            cut = f" The first {MOST_FAULTS} faults:" if len(faults) == MOST_FAULTS else ""
            report = "".join(f"\n{name}, {fault}" for fault in faults)
            raise InvalidRequest(f"Nothing was submitted.{cut}{report}")
        if not requests:
            raise InvalidRequest(f"{name} holds no tasks. Add a row for each job.")
        if requests.columns:
            note(f"Kept as metadata: {clip(', '.join(requests.columns), 300)}.")
        yield requests


def _add(
    requests: Requests, row: Row | Fault, template: Template | None, defaults: Mapping[str, Any]
) -> Fault | None:
    if isinstance(row, Fault):
        return row
    try:
        requests.add(row.line, request_of(row, template, defaults))
    except InvalidRequest as error:
        return Fault(row.line, str(error))
    return None
