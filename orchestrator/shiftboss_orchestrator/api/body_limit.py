"""Refusing a body that is too large, before it is read if its length is declared."""

from typing import NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shiftboss.errors import TooLarge
from shiftboss.inputs import LARGEST_BODY, MOST_VALUES
from shiftboss.quick_json import has_more_values

TOO_LONG = (
    f"The body is over {LARGEST_BODY // 2**20} MiB. Send fewer jobs at once, or less context."
)
TOO_MANY = (
    f"The body has over {MOST_VALUES:,} JSON values. "
    "Send fewer jobs at once, or a large context as one string."
)


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared = int(Headers(scope=scope).get("content-length", 0))

        async def receive_whole() -> Message:
            if declared > LARGEST_BODY:
                _refuse(TOO_LONG)
            parts, size = [], 0
            while (message := await receive())["type"] == "http.request":
                parts.append(message.get("body", b""))
                size += len(parts[-1])
                if size > LARGEST_BODY:
                    _refuse(TOO_LONG)
                if not message.get("more_body"):
                    return {**message, "body": await _with_few_values(b"".join(parts))}
            return message

        return await self._app(scope, receive_whole, send)


async def _with_few_values(body: bytes) -> bytes:
    if len(body) > MOST_VALUES and await run_in_threadpool(has_more_values, body, MOST_VALUES):
        _refuse(TOO_MANY)
    return body


def _refuse(why: str) -> NoReturn:
    # FastAPI lets only this type through while it reads a body.
    raise HTTPException(TooLarge.http_status) from TooLarge(why)
