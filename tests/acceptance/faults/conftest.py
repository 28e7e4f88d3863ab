"""`fleet` and `model` are shared by a module's tests, so each test tags its jobs differently.

A test that ends a process makes a fleet of its own with `new_fleet`, which is on `meter`.
"""

import pytest

from shiftboss.engine.controls import Controls
from shiftboss.store.fleet import change_controls
from tests.acceptance.faults.faulty_meter import FaultyMeter
from tests.support.fleet import Fleet, merged, team_settings
from tests.support.servers import RedisServer


@pytest.fixture(scope="module")
def settings_changes():
    """A module overrides this to set up its shared fleet."""
    return {}


@pytest.fixture(scope="module")
def roles():
    return "api", "supervisor", "worker"


@pytest.fixture(scope="module")
def model():
    with FaultyMeter() as model:
        yield model


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, model, broker, settings_changes, roles):
    changes = merged({"fleet": {"redis_url": broker.url}}, settings_changes)
    with Fleet(tmp_path_factory.mktemp("fleet"), team_settings(model.url, **changes)) as fleet:
        fleet.start(*roles)
        yield fleet


@pytest.fixture
def fleet(shared_fleet, model):
    """Whatever a test leaves behind is cleared, so that one failure causes no others."""
    logged = len(shared_fleet.log)
    yield shared_fleet
    print(shared_fleet.log[logged:])
    for status in "queued", "running":
        for job in shared_fleet.get("/v1/jobs", status=status)["jobs"]:
            shared_fleet.post(f"/v1/jobs/{job['id']}/cancel")
    model.reset()
    change_controls(shared_fleet.db, _clear)


def _clear(controls: Controls):
    for each in controls.paused, controls.caps, controls.breakers, controls.overruns:
        each.clear()
    controls.throttled.clear()
    return controls.wake_blocked_steps()
