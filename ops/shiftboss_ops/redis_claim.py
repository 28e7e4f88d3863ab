"""One fleet to a Redis database: two would take each other's messages.

A running fleet keeps its database's identity in a key that soon expires, so a fleet that has
stopped leaves no claim behind.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from redis import Redis, RedisError
from sqlalchemy import text

from shiftboss.errors import ConfigError
from shiftboss.store import fleet
from shiftboss.store.database import Database
from shiftboss.store.redis_client import connect, explained

log = logging.getLogger(__name__)
KEY = "shiftboss:fleet"
KEPT_SECONDS, RENEW_SECONDS = 4, 1
TAKEN = (
    "A running fleet with another database uses this Redis database, and each would take the "
    "other's messages. Give this fleet its own: end fleet.redis_url with another number, such as "
    "/1, or for an embedded Redis set another fleet.data_dir. If the database was recreated or "
    "restored, stop the processes that were started before that."
)
OID = text("SELECT oid FROM pg_database WHERE datname = current_database()")


def identity_of(db: Database) -> str:
    """A copy of a database has the same fleet id, but is another database. A standby is not."""
    with db.read() as conn:
        place = db.file.stat().st_ino if db.file else conn.scalar(OID)
        return f"{fleet.read_state(conn).id}:{place}"


def check_unclaimed(url: str, identity: str | None) -> None:
    """Refuse a Redis database that another fleet has. A fleet with no tables has no identity."""
    with explained(url), connect(url) as redis:
        _outwait_others(lambda: redis.get(KEY) in (None, identity))


@contextmanager
def claimed(url: str, identity: str) -> Iterator[None]:
    with connect(url) as redis:
        claim, ended = partial(_claim, redis, identity), threading.Event()
        with explained(url):
            _outwait_others(claim)
        threading.Thread(target=_renew, args=(claim, ended), name="claim", daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _claim(redis: Redis, identity: str) -> bool:
    if redis.get(KEY) == identity and redis.expire(KEY, KEPT_SECONDS):
        return True
    return bool(redis.set(KEY, identity, nx=True, ex=KEPT_SECONDS)) or redis.get(KEY) == identity


def _outwait_others(is_ours: Callable[[], bool]) -> None:
    deadline = time.monotonic() + KEPT_SECONDS + 0.5
    while not is_ours():
        if time.monotonic() > deadline:
            raise ConfigError(TAKEN)
        time.sleep(0.1)


def _renew(claim: Callable[[], bool], ended: threading.Event) -> None:
    """Another fleet can get in while this one is frozen, or just after Redis was emptied."""
    was_ours = True
    while not ended.wait(RENEW_SECONDS):
        with suppress(RedisError):
            is_ours = claim()
            if was_ours and not is_ours:
                log.error("%s", TAKEN)
            was_ours = is_ours
