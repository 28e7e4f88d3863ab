from contextlib import ExitStack

import pytest

from shiftboss.engine.outcomes import Park
from shiftboss.runtime.large_requests import LargeRequests
from tests.support.memory import MB


def test_one_tenants_large_requests_leave_room_for_another():
    requests = LargeRequests()

    def wait_of(tenant, size):
        with pytest.raises(Park) as park, requests.room_for(tenant, size):
            pass
        return park.value.seconds

    with ExitStack() as running:
        running.enter_context(requests.room_for("acme", 20 * MB))
        assert wait_of("acme", 20 * MB) > 0
        running.enter_context(requests.room_for("bolt", 90 * MB))
        assert wait_of("core", 20 * MB) > 0
    with requests.room_for("acme", 32 * MB):
        pass
