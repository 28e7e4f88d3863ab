"""The options in the query of fleet.redis_url: those that every connection can be given."""

import math
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit


def _flag(text: str) -> bool:
    return _one_of("false", "no", "0", "true", "yes", "1")(text) in ("true", "yes", "1")


def _one_of(*choices: str) -> Callable[[str], str]:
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


OPTIONS: dict[str, Callable[[str], Any]] = {
    "db": _whole_number,
    "username": str,
    "password": str,
    "client_name": str,
    "protocol": _one_of("3"),  # Celery cannot be given another
    "socket_timeout": _seconds,
    "socket_connect_timeout": _seconds,
    "socket_keepalive": _flag,
    "health_check_interval": _whole_number,
    "retry_on_timeout": _flag,
    "max_connections": _whole_number,
    "ssl_cert_reqs": _one_of("required", "optional", "none"),
    "ssl_check_hostname": _flag,
    "ssl_ca_certs": str,
    "ssl_ca_path": str,
    "ssl_ca_data": str,
    "ssl_certfile": str,
    "ssl_keyfile": str,
    "ssl_ciphers": str,
    "ssl_min_version": _whole_number,
}


def query_options(url: str) -> dict[str, Any]:
    """Raises ValueError, in words that repeat nothing of the URL that could be a password."""
    parts, options = urlsplit(url), {}
    for name, text in parse_qsl(parts.query):
        if name not in OPTIONS:
            raise ValueError(f"has an unknown option after its ?. Use only: {', '.join(OPTIONS)}.")
        if name.startswith("ssl_") and parts.scheme != "rediss":
            raise ValueError(f"has the option {name}, which is for TLS. Start it with rediss://.")
        try:
            options[name] = OPTIONS[name](text)
        except ValueError as error:
            raise ValueError(f"has a wrong value for {name}. {error}") from None
    return options
