"""A bench with the teams in the test module's `TEAMS`, for a module that defines no other."""

import pytest

from tests.support.attended import bench_with, clear


@pytest.fixture(scope="module")
def shared_bench(request, tmp_path_factory):
    with bench_with(tmp_path_factory, request.module.TEAMS) as bench:
        yield bench


@pytest.fixture
def bench(shared_bench):
    yield shared_bench
    clear(shared_bench)
