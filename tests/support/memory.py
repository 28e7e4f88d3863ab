"""A bound on the memory that a block of code takes."""

import tracemalloc
from contextlib import contextmanager

MB = 2**20


@contextmanager
def taking_at_most(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()
