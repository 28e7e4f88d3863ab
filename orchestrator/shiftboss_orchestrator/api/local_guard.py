"""An API with no keys serves this machine's programs only, and no web page from elsewhere."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from shiftboss.errors import Forbidden


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_local(headers: Headers) -> None:
    """A foreign Host is a name that was rebound to this machine; a foreign Origin, another site."""
    host = headers.get("host", "")
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        local = False
    if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden(
            "This API has no keys, so it refuses a Host or Origin other than its own. "
            "Address it as 127.0.0.1 or localhost."
        )
