"""Flower, set up for our queues and put behind a guard.

Flower's own login leaves /metrics open, and its API can send tasks. So we choose what reaches it.
"""

import asyncio
import hmac
import os
import re
import secrets
import signal
import socket
import threading
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from flower.api.tasks import GetQueueLengths
from flower.app import Flower
from flower.options import options
from flower.urls import settings as web_settings
from flower.views.broker import BrokerView
from flower.views.workers import WorkerView
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop, PeriodicCallback
from tornado.web import HTTPError, RequestHandler

from shiftboss.celery import BROKER_ERRORS, ENABLE_EVENTS, Broker
from shiftboss.errors import InvalidRequest
from shiftboss.settings.schema import Settings
from shiftboss.util.network import is_loopback, names_loopback

LOGIN_VARIABLE = "SHIFTBOSS_FLOWER_AUTH"
OPEN_PATH = "/healthcheck"  # says "OK" and nothing else
ALLOWED_POSTS = re.compile(r"/api/worker/pool/(grow|shrink)/.+|/tasks/datatable")

ASK_SECONDS = 2
INSPECT_SECONDS = 5  # for one look at a worker, which hangs while Redis is away
OPTIONS = {
    "enable_events": False,  # we ask, since Flower's own tries pile up while Redis is away
    "inspect_timeout": 2000.0,
    "max_tasks": 10_000,
    "purge_offline_workers": 600,
    "tasks_columns": "name,args,state,received,runtime,worker,uuid",
}


class Refusal(NamedTuple):
    status: int
    message: str


def take_login(host: str) -> str | None:
    """`user:password`. It leaves the environment, so that no child process inherits it."""
    login = os.environ.pop(LOGIN_VARIABLE, "")
    if login and not all(login.partition(":")):
        raise InvalidRequest(f"{LOGIN_VARIABLE} must be user:password, with neither of them empty.")
    if not (login or is_loopback(host)):
        raise InvalidRequest(
            f"Flower on {host} would let anyone on the network resize your workers. "
            f"Set {LOGIN_VARIABLE}=user:password, or use 127.0.0.1."
        )
    return login or None


def _authorization(login: str) -> str:
    return "Basic " + b64encode(os.fsencode(login)).decode()


def _refusal(
    method: str, path: str, headers: Mapping[str, str], login: str | None
) -> Refusal | None:
    reads = method in ("GET", "HEAD")
    if reads and path == OPEN_PATH:
        return None
    if login:
        given = headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, _authorization(login).encode()):
            return Refusal(401, f"Log in with the user and password in {LOGIN_VARIABLE}.")
    elif not names_loopback(headers.get("Host", "")):
        return Refusal(403, f"Open Flower as localhost or 127.0.0.1, or set {LOGIN_VARIABLE}.")
    follows_link = reads and headers.get("Sec-Fetch-Dest") == "document"
    if _from_another_site(headers) and not follows_link:
        return Refusal(403, "Flower takes no requests from other sites' pages.")
    if not (reads or (method == "POST" and ALLOWED_POSTS.fullmatch(path))):
        return Refusal(
            403,
            "Of Flower's controls, Shiftboss offers only Grow and Shrink. Use `shiftboss cancel` "
            "or `shiftboss pause` to stop work, and SIGTERM to stop a worker.",
        )
    return None


def _from_another_site(headers: Mapping[str, str]) -> bool:
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")


class Refused(RequestHandler):
    def initialize(self, why: Refusal) -> None:
        self._why = why

    def check_xsrf_cookie(self) -> None:
        """The request is refused in any case, and for a better reason."""

    def prepare(self) -> None:
        self.set_status(self._why.status)
        if self._why.status == 401:
            self.set_header("WWW-Authenticate", 'Basic realm="Flower", charset="UTF-8"')
        self.set_header("Content-Type", "text/plain; charset=UTF-8")
        self.finish(self._why.message)


class OurQueues:
    """Flower would list only the queues that it has seen served, and misread some Redis URLs."""

    application: "GuardedFlower"

    def get_broker(self) -> "OurQueues":
        return self

    async def queues(self, served: Sequence[str]) -> list[dict[str, Any]]:
        names = list(dict.fromkeys([*self.application.queue_names, *served]))
        try:
            lengths = await asyncio.to_thread(self.application.broker.lengths, names)
        except BROKER_ERRORS:
            raise HTTPError(503, "Redis cannot be used. `shiftboss status` says why.") from None
        return [{"name": name, "messages": lengths[name]} for name in names]


class BrokerTab(OurQueues, BrokerView):  # type: ignore[misc]
    pass


class QueueLengths(OurQueues, GetQueueLengths):  # type: ignore[misc]
    pass


class WorkerPage(WorkerView):  # type: ignore[misc]
    """Flower would show the pool's size as it was at the last visit, before any resizing since."""

    async def get(self, name: str) -> None:
        for _ in range(2):  # the first may join a look that began before the resizing
            await asyncio.wait([self.application.update_workers(name)], timeout=INSPECT_SECONDS)
        await super().get(name)


class GuardedFlower(Flower):  # type: ignore[misc]
    """With no login of its own, Flower shuts its API or opens it to every web page. So it gets
    one that only the guard knows, and the guard adds it to the requests that it lets through.
    """

    def __init__(self, settings: Settings, login: str | None) -> None:
        self.broker = Broker(settings.redis_url)
        self.queue_names = settings.queues
        self._login, self._inner_login = login, f"guard:{secrets.token_urlsafe()}"
        for name, value in (OPTIONS | {"basic_auth": [self._inner_login]}).items():
            setattr(options, name, value)
        super().__init__(options, self.broker.app, io_loop=IOLoop.current(), **web_settings)
        ours = {
            "/broker": BrokerTab,
            "/api/queues/length": QueueLengths,
            "/worker/(.+)": WorkerPage,
        }
        self.add_handlers(".*", list(ours.items()))

    def find_handler(self, request: HTTPServerRequest, **more: Any) -> Any:
        if why := _refusal(request.method or "", request.path, request.headers, self._login):
            return self.get_handler_delegate(request, Refused, {"why": why})
        request.headers["Authorization"] = _authorization(self._inner_login)
        return super().find_handler(request, **more)

    def inspect_new_workers(self) -> None:
        """Flower looks for workers only as it starts, and will not resize one that came later."""
        for name, worker in list(self.events.state.workers.items()):
            if worker.alive and "stats" not in self.workers.get(name, ()):
                self.update_workers(name)

    def keep_asking_for_events(self) -> None:
        while True:
            with suppress(*BROKER_ERRORS):
                self.broker.command(ENABLE_EVENTS)
            time.sleep(ASK_SECONDS)


def serve(settings: Settings, listener: socket.socket, login: str | None) -> None:
    async def run() -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            # There is nothing to save, and threads that wait for Redis cannot be ended otherwise.
            asyncio.get_running_loop().add_signal_handler(number, os._exit, 0)
        flower = GuardedFlower(settings, login)
        flower.events.start()
        threading.Thread(target=flower.keep_asking_for_events, daemon=True).start()
        PeriodicCallback(flower.inspect_new_workers, 1000).start()
        listener.setblocking(False)
        HTTPServer(flower, max_body_size=2**20).add_sockets([listener])
        await asyncio.Event().wait()

    asyncio.run(run())
