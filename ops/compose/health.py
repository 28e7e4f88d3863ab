"""The checks that docker-compose.yml runs. Each ends with status 1 and the reason, or with 0.

They run every few seconds in every container, so they import as little as they can.
"""

import base64
import os
import socket
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

SECONDS = 4
USAGE = "Usage: health.py get URL | serves QUEUE | key"


def get(url: str) -> str | None:
    """The server in this container answers with 200."""
    parts = urlsplit(url)
    login = os.environ.get("SHIFTBOSS_FLOWER_AUTH", "").encode()
    headers = {"Authorization": b"Basic " + base64.b64encode(login)} if login else {}
    with closing(HTTPConnection(parts.netloc, timeout=2 * SECONDS)) as connection:
        connection.request("GET", parts.path, headers=headers)
        reply = connection.getresponse()
        if reply.status != 200:
            return f"{url} answered {reply.status}: {reply.read(300).decode(errors='replace')}"
    return None


def serves(queue: str) -> str | None:
    """A process in this container has a live heartbeat for the queue, and Redis answers."""
    import redis

    host = socket.gethostname()
    alive = _query("SELECT id, queues FROM processes WHERE alive_until > date_part('epoch', now())")
    if not any(name.endswith(f"@{host}") and queue in queues for name, queues in alive):
        return f"No process on {host} has a live heartbeat for the queue {queue}."
    with redis.from_url(os.environ["REDIS_URL"], socket_timeout=SECONDS) as server:
        server.ping()
    return None


def key() -> str | None:
    """The API will agree to listen beyond its container's loopback."""
    if _query("SELECT 1 FROM api_keys LIMIT 1"):
        return None
    return (
        "The API cannot start until it has a key. Make one, and then start the fleet again:\n"
        "  docker compose run --rm -T cli keys create --tenant ops --admin\n"
        "  docker compose up -d --wait"
    )


def _query(statement: str) -> list[tuple]:
    import psycopg

    with psycopg.connect(os.environ["DATABASE_URL"], connect_timeout=SECONDS) as connection:
        return connection.execute(statement).fetchall()


def check(arguments: list[str]) -> str | None:
    match arguments:
        case ["get", url]:
            return get(url)
        case ["serves", queue]:
            return serves(queue)
        case ["key"]:
            return key()
    return USAGE


if __name__ == "__main__":
    try:
        sys.exit(check(sys.argv[1:]))
    except Exception as error:  # its text could quote a URL, and so a password
        sys.exit(f"The check failed with {type(error).__module__}.{type(error).__name__}.")
