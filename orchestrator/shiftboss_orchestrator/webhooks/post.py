"""One try at one webhook: sign it, send it, and read only the status."""

import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial

import httpcore2
import httpx2
import standardwebhooks

from shiftboss.http_client import AddressRefused, Dialer, basic_auth, target_of
from shiftboss.settings.schema import Webhooks
from shiftboss.store.outbox import Webhook
from shiftboss_orchestrator.webhooks.guard import may_dial


@dataclass(frozen=True)
class Failure:
    cause: str  # for the log, so it holds no path, query or password
    final: bool = False


def post(webhook: Webhook, webhooks: Webhooks, *, seconds: float) -> Failure | None:
    """None once it is delivered. Missing settings are worth a retry: a restart may bring them."""
    target = webhook.url or webhooks.alert_url
    if not webhooks.secret or not target:
        return Failure(f"webhooks.{'alert_url' if webhooks.secret else 'secret'} is not set")
    try:
        url = httpx2.URL(target)
        host = url.netloc.decode()
    except (httpx2.InvalidURL, ValueError):
        return Failure("its URL cannot be read", final=True)
    dialer = Dialer(partial(may_dial, webhooks=webhooks))
    dialer.allow(seconds)
    try:
        status = _send(url, _headers(webhook, url, webhooks.secret), webhook.body, dialer)
    except AddressRefused:
        return Failure(f"{host} has no public address, and is not in webhooks.allow_hosts")
    except httpcore2.TimeoutException:
        return Failure(f"{host} did not answer in time")
    except (httpcore2.NetworkError, socket.gaierror) as error:
        return Failure(f"{host} cannot be reached ({error})")
    except Exception as error:  # its text could quote the request or the reply
        return Failure(f"the exchange with {host} broke ({type(error).__name__})")
    if 200 <= status < 300:
        return None
    note = ", and redirects are not followed" if 300 <= status < 400 else ""
    return Failure(f"{host} answered {status}{note}", final=status == 410)


def _headers(webhook: Webhook, url: httpx2.URL, secret: str) -> dict[str, str]:
    now = datetime.now(UTC)
    return basic_auth(url) | {
        "host": url.netloc.decode(),
        "user-agent": "Shiftboss",
        "content-type": "application/json",
        "connection": "close",
        "webhook-id": webhook.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(webhook.id, now, webhook.body),
    }


def _send(url: httpx2.URL, headers: dict[str, str], body: str, dialer: Dialer) -> int:
    """A bare connection pool follows no redirect, and takes no proxy from the environment."""
    target, tls = target_of(url), _tls() if url.scheme == "https" else None
    with (
        httpcore2.ConnectionPool(ssl_context=tls, network_backend=dialer) as pool,
        pool.stream("POST", target, headers=[*headers.items()], content=body.encode()) as reply,
    ):
        return reply.status


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
