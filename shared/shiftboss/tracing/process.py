"""Starting and stopping this process's tracing."""

import atexit
import logging
from contextlib import ExitStack

from shiftboss.errors import ConfigError
from shiftboss.settings.schema import Observability, Settings
from shiftboss.tracing.backends import find_backend
from shiftboss.tracing.spans import outlet

log = logging.getLogger(__name__)
_started = ExitStack()
_in_force: list[Observability] = []  # one, while it is started


def with_usable_backend(settings: Settings) -> Settings:
    """Leave out one that cannot be used, with a warning that child processes need not repeat."""
    try:
        find_backend(settings.observability)
    except ConfigError as error:
        _leave_out(settings, str(error))
        untraced = settings.observability.model_copy(update={"trace_backend": None})
        return settings.model_copy(update={"observability": untraced})
    return settings


def start_tracing(settings: Settings, role: str) -> None:
    """For any process that runs steps or ends jobs. Other settings replace those in force."""
    if settings.observability in _in_force:
        return
    stop_tracing()
    _in_force.append(settings.observability)
    if (backend := find_backend(with_usable_backend(settings).observability)) is None:
        return
    from shiftboss.tracing.exporter import Exporter

    text = settings.observability.trace_text
    try:
        exporter = Exporter(backend, role, text=text)
    except (ValueError, RuntimeError):
        _leave_out(settings, "OpenTelemetry refuses one of the OTEL_ variables. Check them.")
        return
    outlet.open(exporter.take, text=text)
    atexit.register(stop_tracing)
    _started.callback(exporter.close)
    _started.callback(outlet.shut)


def stop_tracing() -> None:
    """Send what is left, within a short time. Call it before `os._exit`."""
    _in_force.clear()
    _started.close()


def _leave_out(settings: Settings, why: str) -> None:
    log.warning("The trace back end %s is left out. %s", settings.observability.trace_backend, why)
