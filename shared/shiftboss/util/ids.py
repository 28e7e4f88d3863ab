"""Random ids."""

import os
import random
import secrets
import time

_own = random.Random()  # a user's tool may seed the shared one
os.register_at_fork(after_in_child=_own.seed)


def new_id() -> str:
    """Begins with the time, so that new rows land at the end of each index."""
    return _now() + secrets.token_hex(7)


def inner_id() -> str:
    """The same without a system call, for what need not be secret: leases, calls, messages."""
    return f"{_now()}{_own.getrandbits(64):016x}"


def _now() -> str:
    return f"{time.time_ns() // 1_000_000:011x}"
