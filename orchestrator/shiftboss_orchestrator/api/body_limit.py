"""Refusing a body that is too large, before it is read if its length is declared."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shiftboss.errors import TooLarge
from shiftboss.inputs import LARGEST_BODY

REFUSAL = f"The body is over {LARGEST_BODY // 2**20} MiB. Send fewer jobs at once, or less context."


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared, received = int(Headers(scope=scope).get("content-length", 0)), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= LARGEST_BODY:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= LARGEST_BODY:
                    return message
            # FastAPI lets only this type through while it reads a body.
            raise HTTPException(TooLarge.http_status) from TooLarge(REFUSAL)

        return await self._app(scope, receive_within_limit, send)
