"""Fixtures to import, for a module whose tests all run on SQLite and again on PostgreSQL."""

import pytest

from tests.support.meter import Meter
from tests.support.stage import DATABASES, running_fleet


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    return request.param


@pytest.fixture(scope="module")
def meter(database):
    """A new one for each database, since the tests use their job tags again."""
    with Meter() as meter:
        yield meter


@pytest.fixture(scope="module")
def fleet(request, database, meter):
    with running_fleet(request, meter.url, database=database) as fleet:
        yield fleet
