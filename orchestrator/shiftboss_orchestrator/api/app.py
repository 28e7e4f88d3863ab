"""The application, and the server process that runs it."""

import socket
from importlib.metadata import version
from types import FrameType

import uvicorn
from fastapi import FastAPI

from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.settings.schema import Settings
from shiftboss_orchestrator.api import (
    approval_routes,
    batch_routes,
    docs_routes,
    event_routes,
    fleet_routes,
    health_routes,
    job_routes,
    metrics_routes,
    page_routes,
    queue_routes,
)
from shiftboss_orchestrator.api.body_limit import BodyLimit
from shiftboss_orchestrator.api.desk import Desk
from shiftboss_orchestrator.api.problems import PROBLEMS, answer_errors_with_problems
from shiftboss_orchestrator.api.submissions import tenant_threads


def make_app(desk: Desk) -> FastAPI:
    app = FastAPI(
        title="Shiftboss",
        version=version("shiftboss"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": PROBLEMS, "5XX": PROBLEMS},
    )
    app.state.desk = desk
    app.state.tenant_threads = tenant_threads()
    answer_errors_with_problems(app)
    app.add_middleware(BodyLimit)
    for_jobs = batch_routes, job_routes, event_routes, approval_routes
    for_the_fleet = fleet_routes, queue_routes, metrics_routes, health_routes
    for routes in *for_jobs, *for_the_fleet, page_routes, docs_routes:
        app.include_router(routes.router)
    app.include_router(fleet_routes.for_tenants_too)
    return app


def serve(settings: Settings, listener: socket.socket, *, whole_fleet: bool = False) -> None:
    queues = [SUPERVISOR_QUEUE, *map(agent_queue, settings.agent_names)] if whole_fleet else []
    desk = Desk(settings, expected_queues=queues)

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            desk.watcher.closing = self.should_exit = True  # waiting clients get their reply now

    config = uvicorn.Config(make_app(desk), log_config=None, timeout_graceful_shutdown=5)
    Server(config).run([listener])
