"""Import and run the functions that a settings file names."""

import asyncio
import importlib
import inspect
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from shiftboss.errors import ConfigError
from shiftboss_workers.tools.event_loops import loop_named, retire_loop
from shiftboss_workers.tools.overdue import Owner, abandon, on_thread

LOOP = "user-code"
CANCEL_SECONDS = 1  # for an async function to end once it is cancelled

_importing = threading.RLock()
_from_folders: set[str] = set()  # top-level modules that were found beside a settings file


class TimedOut(TimeoutError):
    """The limit passed. Unlike a TimeoutError from the function, it may still be at work."""

    def __init__(self) -> None:
        super().__init__("it gave no result in time")


def load(reference: str, folder: Path) -> Callable[..., Any]:
    """The function that `module:function` names, with `folder` first on the import path."""
    module_name, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise ConfigError(
            f"{reference!r} does not name a function. Write module:function, "
            "such as billing:send_invoice for a function in billing.py."
        )
    with _importing:
        module = _module(module_name, folder.resolve())
    if not hasattr(module, name):
        where = getattr(module, "__file__", None) or f"The module {module_name}"
        raise ConfigError(f"{where} has no {name}. Define it there, or correct {reference!r}.")
    function: object = getattr(module, name)
    if not callable(function):
        kind = type(function).__name__
        raise ConfigError(f"{reference!r} is of type {kind}, not a function. Name a function.")
    return function


def call(function: Callable[..., Any], *args: Any, owner: Owner, seconds: float) -> Any:
    """Return what the function returns, or raise what it raises, be that SystemExit.

    At the limit it raises TimedOut. An async function is then cancelled; a sync one cannot be
    stopped, and runs on unheard.
    """
    deadline = time.monotonic() + seconds
    outcome = on_thread(owner, lambda: function(*args))
    if not wait([outcome], seconds).done:
        abandon(owner, outcome)
        raise TimedOut
    value = outcome.result()
    return _on_loop(value, owner, deadline) if inspect.isawaitable(value) else value


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


@cache
def _module(name: str, folder: Path) -> ModuleType:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    _claim(name.partition(".")[0], folder)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigError(
                f"There is no module {name}. Put {name.replace('.', '/')}.py in {folder}, "
                "or install its package."
            ) from None
        raise ConfigError(
            f"The module {name} could not be imported ({describe(error)}). "
            f"Mend it until `python -c 'import {name}'` passes in {folder}."
        ) from None


def _claim(top: str, folder: Path) -> None:
    """Make sure that a module in the folder is not mistaken for one that is already imported."""
    own = PathFinder.find_spec(top, [str(folder)])
    if own is None or own.origin is None:
        return
    if top in sys.modules and not _is_at(sys.modules[top], own.origin):
        if top not in _from_folders:
            raise ConfigError(f"{own.origin} has the name of a module that is in use. Rename it.")
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == top]:
            del sys.modules[name]  # of another settings file, which keeps what it has loaded
    _from_folders.add(top)


def _is_at(module: ModuleType, origin: str) -> bool:
    return Path(getattr(module, "__file__", None) or "").resolve() == Path(origin).resolve()


def _on_loop(awaitable: Awaitable[Any], owner: Owner, deadline: float) -> Any:
    """If it blocks the loop past its time, later calls get another loop."""
    loop, started, ended = loop_named(LOOP), Future[Any](), Future[None]()

    async def run() -> Any:
        started.set_result(asyncio.current_task())
        try:
            return await awaitable
        finally:
            ended.set_result(None)

    outcome = asyncio.run_coroutine_threadsafe(run(), loop)
    with suppress(TimeoutError):
        outcome.exception(max(0, deadline - time.monotonic()))
    if not outcome.cancel():
        return outcome.result()
    if started.done() and not wait([ended], CANCEL_SECONDS).done:
        abandon(owner, ended)
        if asyncio.current_task(loop) is started.result():
            retire_loop(LOOP, loop)
    raise TimedOut
