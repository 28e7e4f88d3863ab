"""Connections to Redis that never block for long and never repeat a command."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urlsplit

from hiredis import pack_command
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from shiftboss.errors import Unavailable

TIMEOUT_SECONDS = 3
TRUSTED_SECONDS = 0.25  # a connection that has rested longer may have been closed
Command = tuple[str | bytes | int | float, ...]


def connect(url: str, *, on_connect: Callable[[Any], None] | None = None) -> Redis:
    return Redis.from_url(
        url,
        decode_responses=True,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 0),
        max_connections=2**20,  # threads bound their number
        redis_connect_func=on_connect,
    )


class Express:
    """For the commands on every job's path, without the client's bookkeeping for each."""

    def __init__(self, redis: Redis) -> None:
        self._pool = redis.connection_pool
        self._idle: deque[tuple[Any, float]] = deque()

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """In one round trip."""
        if not commands:
            return []
        connection = self._take()
        try:
            packed = b"".join(pack_command(cast(Any, command)) for command in commands)
            connection.send_packed_command([packed], check_health=False)
            replies = [connection.read_response() for _ in commands]
        except BaseException:
            connection.disconnect()
            self._pool.release(connection)
            raise
        self._idle.append((connection, time.monotonic()))
        return replies

    def _take(self) -> Any:
        with suppress(IndexError):
            connection, used_at = self._idle.pop()
            if time.monotonic() - used_at < TRUSTED_SECONDS:
                return connection
            self._pool.release(connection)
        return self._pool.get_connection()  # which tries it, and opens it again if need be


def check_redis(url: str) -> None:
    try:
        with connect(url) as redis:
            redis.ping()
    except RedisError as error:
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2] or parts.path
        raise Unavailable(
            f"Redis at {place} cannot be used: {str(error).rstrip('.')}. Check that it is running "
            "and check fleet.redis_url, or remove that key to use an embedded server."
        ) from None
