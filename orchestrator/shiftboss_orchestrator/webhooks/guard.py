"""Keeps webhooks out of the fleet's own network: once at submit time, and again at each dial."""

import httpx2

from shiftboss.errors import InvalidRequest
from shiftboss.settings.schema import Webhooks
from shiftboss.settings.urls import is_allowed, is_obviously_private, is_public, webhook_url_problem


def check_url(url: str, webhooks: Webhooks) -> None:
    """Looks up no name: the answer could have changed by the time the webhook is sent."""
    if not webhooks.secret:
        raise InvalidRequest(
            "webhook_url cannot be used, as the fleet has no secret to sign webhooks with. "
            "Set webhooks.secret in its settings, or leave webhook_url out."
        )
    if problem := webhook_url_problem(url, webhooks.allow_hosts):
        raise InvalidRequest(f"webhook_url {problem}")
    try:
        httpx2.URL(url)
    except (httpx2.InvalidURL, ValueError):
        raise InvalidRequest("webhook_url cannot be read. Check its host and port.") from None


def may_dial(host: str, address: str, webhooks: Webhooks) -> bool:
    """`address` is what the URL's `host` has just resolved to."""
    return is_allowed(host, webhooks.allow_hosts) or (
        is_public(address) and not is_obviously_private(host)
    )
