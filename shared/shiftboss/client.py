"""Talking to a fleet over HTTP."""

import os
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx2
from pydantic import BaseModel

from shiftboss import errors
from shiftboss.documents import Job, JobPage, Trace
from shiftboss.faults import checked
from shiftboss.inputs import JobRequest

M = TypeVar("M", bound=BaseModel)
DEFAULT_URL = "http://127.0.0.1:8470"
ERRORS = {error.code: error for error in errors.ShiftbossError.__subclasses__()}


class Client:
    def __init__(self, url: str | None = None) -> None:
        self.url = url or os.environ.get("SHIFTBOSS_URL") or DEFAULT_URL
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            self._http = httpx2.Client(base_url=self.url, timeout=httpx2.Timeout(90, connect=5))
        except (ValueError, httpx2.InvalidURL):
            raise errors.InvalidRequest(
                f"{self.url!r} is not a fleet's address. Write it like {DEFAULT_URL}."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def submit(self, task: str, **fields: Any) -> Job:
        request = checked(JobRequest, {"task": task, **fields})
        return self.call(Job, "POST", "/v1/jobs", request.model_dump(exclude_defaults=True))

    def get(self, id: str, *, wait: float = 0) -> Job:
        return self.call(Job, "GET", _job_path(id), wait=wait)

    def list(self, **filters: Any) -> JobPage:
        return self.call(JobPage, "GET", "/v1/jobs", **filters)

    def trace(self, id: str) -> Trace:
        return self.call(Trace, "GET", f"{_job_path(id)}/trace")

    def cancel(self, id: str) -> Job:
        return self.call(Job, "POST", f"{_job_path(id)}/cancel")

    def resume(self, id: str, *, budget: dict[str, float] | None = None) -> Job:
        return self.call(Job, "POST", f"{_job_path(id)}/resume", {"budget": budget})

    def call(self, reply: type[M], method: str, path: str, body: Any = None, **query: Any) -> M:
        params = {name: value for name, value in query.items() if value is not None}
        try:
            response = self._http.request(method, path, json=body, params=params)
        except httpx2.HTTPError as error:
            raise errors.Unavailable(
                f"No fleet answers at {self.url} ({error}). Start one with `shiftboss up`, "
                "or give its address with --url or SHIFTBOSS_URL."
            ) from None
        try:
            if response.is_success:
                return reply.model_validate_json(response.content)
            problem = response.json()
            raise ERRORS.get(problem["code"], errors.ShiftbossError)(problem["detail"])
        except (ValueError, LookupError, TypeError):
            raise errors.Unavailable(
                f"{self.url} answered with status {response.status_code}, but not as a Shiftboss "
                "fleet does. Check --url or SHIFTBOSS_URL."
            ) from None


def _job_path(id: str) -> str:
    if not id.strip(". "):
        raise errors.InvalidRequest(f"{id!r} is not a job's id. `shiftboss jobs` lists them.")
    return f"/v1/jobs/{quote(id, safe='', errors='replace')}"
