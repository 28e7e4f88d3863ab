"""Connections to Redis that never block for long and never repeat a command."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from shiftboss.errors import Unavailable

TIMEOUT_SECONDS = 3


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
