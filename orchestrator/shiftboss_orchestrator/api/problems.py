"""Every error leaves as an RFC 9457 problem document."""

import json
import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from shiftboss.errors import InvalidRequest, ShiftbossError
from shiftboss.faults import explain
from shiftboss.inputs import DEEPEST_JSON
from shiftboss.store.database import DatabaseDown

log = logging.getLogger(__name__)
MEDIA_TYPE = "application/problem+json"
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "60"},
    503: {"Retry-After": "5"},
}
NOT_JSON = "The body must be JSON, sent with Content-Type: application/json."
UNREADABLE = f"The body cannot be read. Send JSON in UTF-8, at most {DEEPEST_JSON} levels deep."


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


PROBLEMS = {
    "description": "A problem",
    "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
}


def problem(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail="")
    body = json.dumps(document.model_dump() | {"detail": detail})
    return Response(body, status, headers, MEDIA_TYPE)


def problem_from(error: ShiftbossError) -> Response:
    return problem(error.http_status, error.code, str(error), HEADERS.get(error.http_status))


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(ShiftbossError)
    async def ours(_: Request, error: ShiftbossError) -> Response:
        if isinstance(error, DatabaseDown):  # its message names a server, no client's concern
            log.debug("%s", error)
            error = DatabaseDown(error.summary)
        return problem_from(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        detail = explain([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
        if isinstance(error.body, bytes):
            detail = NOT_JSON
        return problem_from(InvalidRequest(detail))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, ShiftbossError):
            return problem_from(error.__cause__)
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return problem_from(InvalidRequest(UNREADABLE))
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{request.method} {request.url.path}: {error.detail}. /docs lists the routes."
        return problem(error.status_code, code, detail, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return problem(500, "internal_error", "The API failed. Its log has the cause.")
