import pytest

from tests.chaos.checks import judge
from tests.chaos.faults import FAULTS
from tests.chaos.run import chaos_run


@pytest.mark.timeout(600)
def test_every_promise_is_kept_through_one_fault_of_each_kind(tmp_path):
    with chaos_run(tmp_path, seed=1, jobs=72, faults=len(FAULTS)) as run:
        kept, report = judge(run)

    print(report)
    assert kept, report
    assert set(run.landed) == set(FAULTS)
