"""Logs go to standard error, a line each: readable, or as JSON."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from shiftboss.util.text import iso_time

# Other libraries log URLs and request bodies below this level.
LIBRARY_LEVEL = logging.ERROR
OUR_PACKAGES = ("shiftboss", "shiftboss_orchestrator", "shiftboss_workers", "shiftboss_ops")
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_subject: ContextVar[dict[str, str]] = ContextVar("what the log is about")


def harmless(text: str) -> str:
    """Text that cannot control a terminal."""
    return CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))


@contextmanager
def about_step(job_id: str, step: str) -> Iterator[None]:
    """Mark what is logged meanwhile, here and wherever this context is copied to."""
    subject = {"job_id": job_id, "step": step}
    token = _subject.set(subject)
    try:
        yield
    finally:
        subject.clear()  # a connection that the step opened goes on to serve other jobs
        _subject.reset(token)


class _Readable(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        subject = " ".join(_subject.get({}).copy().values())
        lead = f"{self.formatTime(record)} {self._role} {record.levelname}"
        text = super().format(record)
        return harmless(f"{lead} [{subject}] {text}" if subject else f"{lead} {text}")


class _Json(_Readable):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": iso_time(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname,
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
            **_subject.get({}),
            "message": harmless(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = harmless(self.formatException(record.exc_info))
        return json.dumps(line)


def log_to_stderr(role: str, level: str, format: str = "text", file: str | None = None) -> None:
    handler = logging.FileHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(_Json(role) if format == "json" else _Readable(role))
    logging.basicConfig(level=LIBRARY_LEVEL, handlers=[handler], force=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
    # Celery would report each try to reconnect. The supervisor reports an outage once.
    logging.getLogger("celery.worker.consumer.consumer").addFilter(
        lambda record: "Cannot connect" not in str(record.msg)
    )
