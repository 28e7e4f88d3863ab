"""Fixtures. Every server is real and is the tests' own; only the model is scripted."""

from contextlib import ExitStack

import pytest

from tests.support.fleet import Fleet, merged, team_settings
from tests.support.meter import Meter
from tests.support.servers import PostgresServer, RedisServer


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Shared, so a test that crashes PostgreSQL starts one of its own."""
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def meter():
    with Meter() as meter:
        yield meter


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def new_fleet(tmp_path, meter, redis_server):
    """Makes a fleet on `meter` and `redis_server`, with nothing started yet. SQLite by default."""
    with ExitStack() as stack:

        def make(**changes):
            changes = merged({"fleet": {"redis_url": redis_server.url}}, changes)
            return stack.enter_context(
                Fleet(tmp_path / "fleet", team_settings(meter.url, **changes))
            )

        yield make
