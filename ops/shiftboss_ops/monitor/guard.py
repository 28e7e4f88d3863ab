"""Which requests reach Flower. Its own login leaves /metrics open, and its API can send tasks."""

import hmac
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple

from shiftboss.errors import InvalidRequest
from shiftboss.loopback import is_loopback, names_loopback

VARIABLE = "SHIFTBOSS_FLOWER_AUTH"
OPEN_PATH = "/healthcheck"  # says "OK" and nothing else
ALLOWED_POSTS = re.compile(r"/api/worker/pool/(grow|shrink)/.+|/tasks/datatable")


class Refusal(NamedTuple):
    status: int
    message: str


def take_login(host: str) -> str | None:
    """`user:password`. It leaves the environment, so that no child process inherits it."""
    login = os.environ.pop(VARIABLE, "")
    if login and not all(login.partition(":")):
        raise InvalidRequest(f"{VARIABLE} must be user:password, with neither of them empty.")
    if not (login or is_loopback(host)):
        raise InvalidRequest(
            f"Flower on {host} would let anyone on the network resize your workers. "
            f"Set {VARIABLE}=user:password, or use 127.0.0.1."
        )
    return login or None


def authorization(login: str) -> str:
    return "Basic " + b64encode(os.fsencode(login)).decode()


def refusal(
    method: str, path: str, headers: Mapping[str, str], login: str | None
) -> Refusal | None:
    reads = method in ("GET", "HEAD")
    if reads and path == OPEN_PATH:
        return None
    if login:
        given = headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, authorization(login).encode()):
            return Refusal(401, f"Log in with the user and password in {VARIABLE}.")
    elif not names_loopback(headers.get("Host", "")):
        return Refusal(403, f"Open Flower as localhost or 127.0.0.1, or set {VARIABLE}.")
    follows_link = reads and headers.get("Sec-Fetch-Dest") == "document"
    if _from_another_site(headers) and not follows_link:
        return Refusal(403, "Flower takes no requests from other sites' pages.")
    if not (reads or (method == "POST" and ALLOWED_POSTS.fullmatch(path))):
        return Refusal(
            403,
            "Of Flower's controls, Shiftboss offers only Grow and Shrink. Use `shiftboss cancel` "
            "or `shiftboss pause` to stop work, and SIGTERM to stop a worker.",
        )
    return None


def _from_another_site(headers: Mapping[str, str]) -> bool:
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")
