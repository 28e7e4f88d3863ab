"""Logs go to standard error, a line each."""

import logging
import re

# Other libraries log URLs and request bodies below this level.
LIBRARY_LEVEL = logging.ERROR
OUR_PACKAGES = ("shiftboss", "shiftboss_orchestrator", "shiftboss_workers", "shiftboss_ops")
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Text that cannot steer a terminal."""
    return CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


def log_to_stderr(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"%(asctime)s {role} %(levelname)s %(message)s"))
    logging.basicConfig(level=LIBRARY_LEVEL, handlers=[handler], force=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
    # Celery would report each try to reconnect. The supervisor reports an outage once.
    logging.getLogger("celery.worker.consumer.consumer").addFilter(
        lambda record: "Cannot connect" not in str(record.msg)
    )
