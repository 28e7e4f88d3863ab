"""Checks URLs by their text alone: nothing here looks up a name.

No message repeats a URL, as it may hold a password.
"""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import parse_qsl, urlsplit

HTTP = ("http", "https")
REDIS = ("redis", "rediss", "unix")
DATABASE = ("sqlite", "postgresql", "postgres", "postgresql+psycopg")
SQLITE = "sqlite:///"
_ESCAPE = "Percent-encode any symbol in a password."


def url_problem(url: str, schemes: tuple[str, ...]) -> str | None:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in schemes:
        starts = " or ".join(f"{name}://" for name in schemes)
        return f"is not a URL that can be used here. Start it with {starts}."
    if scheme == "sqlite":
        return _sqlite_problem(url)
    try:
        parts = urlsplit(url)
    except ValueError:
        return f"has a host that cannot be read. Check its brackets. {_ESCAPE}"
    try:
        port_is_valid = parts.port != 0
    except ValueError:
        port_is_valid = False
    if not port_is_valid:
        return f"has a wrong port. Use a number from 1 to 65535. {_ESCAPE}"
    if scheme in REDIS:
        try:
            redis_options(url)
        except ValueError as error:
            return str(error)
    if scheme == "unix":
        return None if parts.path else "names no socket. Write unix:///path/to/redis.sock."
    if not parts.hostname and schemes != DATABASE:  # PostgreSQL then uses its local socket
        return f"names no host. Write one after {scheme}://."
    return None


def _sqlite_problem(url: str) -> str | None:
    path = url.removeprefix(SQLITE).partition("?")[0]
    if url == "sqlite://" or not path or ":memory:" in path or "mode=memory" in url:
        return "is in memory, which processes cannot share. Name a file, as in sqlite:///jobs.db."
    if not url.startswith(SQLITE) or path.startswith("file:"):
        return "needs three slashes and then a path. Write it as in sqlite:///jobs.db."
    return None


# The options in a Redis URL's query: those that every connection can be given


def _flag(text: str) -> bool:
    return _choice("false", "no", "0", "true", "yes", "1")(text) in ("true", "yes", "1")


def _choice(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if (choice := text.lower().removeprefix("cert_")) not in choices:  # Celery's is CERT_NONE
            raise ValueError(f"Use one of: {', '.join(choices)}.")
        return choice

    return read


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("Use a whole number.")
    return int(text)


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 1 <= float(text) < math.inf):
        raise ValueError("Use a number of seconds, from 1 up.")
    return float(text)


_REDIS_OPTIONS: dict[str, Callable[[str], Any]] = {
    "db": _whole_number,
    "username": str,
    "password": str,
    "client_name": str,
    "protocol": _choice("3"),  # Celery cannot be given another
    "socket_timeout": _seconds,
    "socket_connect_timeout": _seconds,
    "socket_keepalive": _flag,
    "health_check_interval": _whole_number,
    "retry_on_timeout": _flag,
    "max_connections": _whole_number,
    "ssl_cert_reqs": _choice("required", "optional", "none"),
    "ssl_check_hostname": _flag,
    "ssl_ca_certs": str,
    "ssl_ca_path": str,
    "ssl_ca_data": str,
    "ssl_certfile": str,
    "ssl_keyfile": str,
    "ssl_ciphers": str,
    "ssl_min_version": _whole_number,
}


def redis_options(url: str) -> dict[str, Any]:
    """Raises ValueError, in words that repeat nothing of the URL that could be a password."""
    parts, options = urlsplit(url), {}
    for name, text in parse_qsl(parts.query):
        if name not in _REDIS_OPTIONS:
            raise ValueError(
                f"has an unknown option after its ?. Use only: {', '.join(_REDIS_OPTIONS)}."
            )
        if name.startswith("ssl_") and parts.scheme != "rediss":
            raise ValueError(f"has the option {name}, which is for TLS. Start it with rediss://.")
        try:
            options[name] = _REDIS_OPTIONS[name](text)
        except ValueError as error:
            raise ValueError(f"has a wrong value for {name}. {error}") from None
    return options


# Which hosts a webhook may go to

# IPv4-mapped and NAT64 addresses lie outside this block, as do all the local kinds.
_GLOBAL_UNICAST = ip_network("2000::/3")
# Tunnels and reserved blocks, parts of which some versions of Python take for global.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20"))
)
_ENDS_IN_A_NUMBER = re.compile(r"(^|\.)(\d+|0x[0-9a-f]*)$")


def webhook_url_problem(url: str, allow_hosts: Iterable[str]) -> str | None:
    """Why no webhook can go to this URL, as far as its text shows."""
    if re.search(r"[\s\\]", url) or not url.isprintable():
        return "holds a space, a backslash or a control character. Percent-encode it."
    if problem := url_problem(url, HTTP):
        return problem
    host = urlsplit(url).hostname or ""
    if not is_host(host):
        return "has a host that cannot be read. Write a name or an IP address."
    if is_obviously_private(host) and not is_allowed(host, allow_hosts):
        return (
            "names a private or loopback host. "
            "Use a public one, or add this one to webhooks.allow_hosts in the settings."
        )
    return None


def is_public(address: str) -> bool:
    """Whether this is a globally routable IP address, in its usual spelling."""
    ip = _address(address)
    if ip is None or not ip.is_global or ip.is_multicast or any(ip in net for net in _SPECIAL):
        return False
    return isinstance(ip, IPv4Address) or (ip in _GLOBAL_UNICAST and not ip.scope_id)


def is_obviously_private(host: str) -> bool:
    """Whether the spelling alone rules the host out. A resolver reads 127.1 or 0x7f000001 too."""
    name = _canonical(host)
    if ":" in name or _ENDS_IN_A_NUMBER.search(name):
        return not is_public(name)
    return name.rpartition(".")[2] == "localhost"


def is_allowed(host: str, allow_hosts: Iterable[str]) -> bool:
    return _canonical(host) in map(_canonical, allow_hosts)


def is_host(text: str) -> bool:
    """A name or an address alone: no scheme, port, path or wildcard."""
    name = _canonical(text)
    return bool(_address(name) or re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", name, re.ASCII))


def _canonical(host: str) -> str:
    name = host.lower().removeprefix("[").removesuffix("]")
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return str(_address(name) or name.removesuffix("."))


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
