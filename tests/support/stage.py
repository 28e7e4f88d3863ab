"""A running fleet that the tests of one module share, each under job tags of its own."""

from contextlib import contextmanager

import pytest

from tests.support.fleet import Fleet, merged, team_settings
from tests.support.meter import Meter
from tests.support.servers import RedisServer

DATABASES = ("sqlite", "postgresql")


@pytest.fixture(scope="module")
def meter():
    """A module imports this in place of the meter for each test, to share one with its fleet."""
    with Meter() as meter:
        yield meter


@contextmanager
def running_fleet(request, model_url, *, database="sqlite", roles=(), **changes):
    """With a Redis and a database of its own. `request` is the calling fixture's."""
    folder = request.getfixturevalue("tmp_path_factory").mktemp("stage")
    with RedisServer(folder / "redis") as redis:
        servers = {"redis_url": redis.url}
        if database == "postgresql":
            servers["database_url"] = request.getfixturevalue("postgres").new_database()
        settings = team_settings(model_url, **merged({"fleet": servers}, changes))
        with Fleet(folder / "fleet", settings) as fleet:
            fleet.start(*roles)
            yield fleet


def subtask(id, agent="writer", after=(), instruction="Do your part."):
    """One entry of a fixed plan, marked so that the meter knows it."""
    marked = f"{instruction} <<subtask {id}>>"
    return {"id": id, "agent": agent, "instruction": marked, "depends_on": list(after)}


def statuses(job):
    return {each["id"]: each["status"] for each in job["subtasks"]}


def outcome(job):
    return job["status"], job["reason"] and job["reason"]["code"]


def output_limit(call):
    return call.request.get("max_completion_tokens") or call.request["max_tokens"]
