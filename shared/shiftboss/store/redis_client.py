"""Connections to Redis that never block for long and never repeat a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from redis import ConnectionPool, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from shiftboss.errors import ConfigError, Unavailable
from shiftboss.settings.urls import redis_options
from shiftboss.util import network

TIMEOUT_SECONDS = 3
CLUSTER = (
    "This Redis is a cluster, and Celery's queues cannot run on one. "
    "Set fleet.redis_url to a server with cluster mode off."
)
UNREACHABLE = (
    "Check that it is running and check fleet.redis_url, or remove that key to use an embedded "
    "server."
)
UNTRUSTED = (
    "Check the host in fleet.redis_url. If a private authority signed the certificate, "
    "add ?ssl_ca_certs=/path/to/ca.pem there."
)


def connection_options(url: str) -> dict[str, Any]:
    """For every connection, Celery's too: our defaults, and over them the URL's own options."""
    scheme = urlsplit(url).scheme
    options: dict[str, Any] = {
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "socket_keepalive": True,
        "socket_keepalive_options": network.keepalive_options(),
    }
    if scheme == "rediss":
        options |= {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
    options |= parse_url(url.partition("?")[0])  # type: ignore[no-untyped-call]
    options |= redis_options(url)
    if scheme == "unix":
        del options["socket_keepalive"], options["socket_keepalive_options"]
    return options


def connect(url: str, *, on_connect: Callable[[Any], None] | None = None) -> Redis:
    ours: dict[str, Any] = {
        "decode_responses": True,
        "retry": Retry(NoBackoff(), 0),
        "max_connections": 2**20,  # threads bound their number
        "redis_connect_func": on_connect,
    }
    return Redis.from_pool(ConnectionPool(**ours | connection_options(url)))


def check_redis(url: str) -> None:
    with explained(url), connect(url) as redis:
        redis.ping()


def check_suitable(url: str) -> dict[str, Any]:
    """Refuse a server that a fleet cannot run on. Returns its INFO."""
    with explained(url), connect(url) as redis:
        redis.ping()
        try:
            info: dict[str, Any] = redis.info()
        except ResponseError as error:
            raise ConfigError(f"The ledger needs the INFO command: {error}. Allow it.") from None
    if info.get("cluster_enabled"):
        raise ConfigError(CLUSTER)
    if "run_id" not in info:
        raise ConfigError(
            "This Redis gives no run_id in its INFO, and the ledger needs that to notice a "
            "restart. Set fleet.redis_url to a server that does."
        )
    return info


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn an error of Redis into one that a user can act on."""
    try:
        yield
    except RedisError as error:
        if "cluster mode" in str(error):  # it has only database 0
            raise ConfigError(CLUSTER) from None
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2] or parts.path
        remedy = UNTRUSTED if "CERTIFICATE_VERIFY_FAILED" in str(error) else UNREACHABLE
        raise Unavailable(
            f"Redis at {place} cannot be used: {str(error).rstrip('.')}. {remedy}"
        ) from None
