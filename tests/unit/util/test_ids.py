import random
import re
import subprocess
import sys

import pytest

from shiftboss.util.ids import inner_id, new_id

each_kind = pytest.mark.parametrize("make", [new_id, inner_id])


@each_kind
def test_ids_sort_by_the_millisecond_in_which_they_were_made(make, monkeypatch):
    ids = []
    for milliseconds in 15, 16, 1_800_000_000_000, 1_800_000_000_001, 2**44 - 1:
        monkeypatch.setattr("time.time_ns", lambda at=milliseconds: at * 1_000_000)
        ids.append(make())

    assert ids == sorted(ids)
    assert all(re.fullmatch(f"[0-9a-f]{{{len(ids[0])}}}", id) for id in ids)


@each_kind
def test_ids_of_one_millisecond_differ_even_if_a_tool_seeds_random(make, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 0)
    state, ids = random.getstate(), set()
    for _ in range(1000):
        random.seed(1)
        ids.add(make())
    random.setstate(state)

    assert len(ids) == 1000


def test_forked_processes_do_not_repeat_each_others_ids():
    program = (
        "import os, time; from shiftboss.util.ids import inner_id; time.time_ns = lambda: 0;"
        "os.fork(); os.fork(); os.write(1, f'{inner_id()} '.encode())"
    )

    assert len(set(subprocess.check_output([sys.executable, "-c", program]).split())) == 4
