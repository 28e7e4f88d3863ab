"""Where a fleet is, and the key that it wants."""

import os
import re
from contextlib import suppress

import httpx2

from shiftboss.errors import InvalidRequest
from shiftboss.loopback import is_loopback

DEFAULT_URL = "http://127.0.0.1:8470"
PORTS = range(1, 2**16)
BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]*")


def fleet_url(given: str | None) -> httpx2.URL:
    text = given or os.environ.get("SHIFTBOSS_URL") or DEFAULT_URL
    with suppress(ValueError, httpx2.InvalidURL):
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port is None or url.port in PORTS):
            return url
    shown = re.sub(r"[^/]*@", "", text)
    raise InvalidRequest(f"{shown!r} is not a fleet's address. Write it like {DEFAULT_URL}.")


def fleet_key(given: str | None) -> str:
    """An empty key means none, whatever the environment holds."""
    key = (os.environ.get("SHIFTBOSS_API_KEY", "") if given is None else given).strip()
    if not BEARER_TOKEN.fullmatch(key):
        source = "SHIFTBOSS_API_KEY" if given is None else "api_key"
        raise InvalidRequest(
            f"{source} holds a character that no key has, such as a space or a quotation mark. "
            "Give the key just as `shiftboss keys create` printed it."
        )
    return key


def is_this_machine(url: httpx2.URL) -> bool:
    """To connect to 0.0.0.0 is to stay here, though to listen on it is not."""
    return is_loopback(url.host) or url.host in ("0.0.0.0", "::")
