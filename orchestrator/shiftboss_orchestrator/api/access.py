"""Who is calling, and what they may see and do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection
from starlette.datastructures import Headers

from shiftboss.api_types import Approval, JobFilter, Label
from shiftboss.errors import Forbidden, NotFound, Unauthorized
from shiftboss.store import batches, jobs, keys
from shiftboss.util.names import DEFAULT
from shiftboss.util.network import names_loopback
from shiftboss_orchestrator.api.dependencies import Deps

F = TypeVar("F", bound=JobFilter)
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Caller:
    tenant: str
    admin: bool
    key_id: str | None = None  # none on a fleet that has no keys
    approver: bool = False
    teams: list[str] | None = None  # the only ones that it may use; None for all

    @property
    def name(self) -> str:
        """For the record."""
        return f"key {self.key_id} of {self.tenant}" if self.key_id else "a local caller"

    @property
    def confined_to(self) -> str | None:
        return None if self.admin else self.tenant

    @property
    def may_approve(self) -> bool:
        return self.admin or self.approver

    def may_use(self, team: str) -> bool:
        return self.teams is None or team in self.teams

    def check_teams(self, teams: Iterable[str], remedy: str) -> None:
        """For whatever makes jobs of these teams spend money."""
        if others := sorted(team for team in teams if not self.may_use(team)):
            own = ", ".join(self.teams or ())
            raise Forbidden(
                f"This key may not use the team {others[0]!r}, only: {own}. "
                f"{remedy}, or get a key for that team from `shiftboss keys create --teams`."
            )

    def check_admin(self) -> None:
        if not self.admin:
            raise Forbidden(
                "This is about the whole fleet, so it needs an admin key. "
                "`shiftboss keys create --tenant NAME --admin` makes one."
            )

    def check_approver(self, approval: Approval) -> None:
        if approval.needs_approver and not self.may_approve:
            raise Forbidden(
                f"This {approval.kind} approval needs an approver's key, and this key is not one. "
                f"`shiftboss keys create --tenant {self.tenant} --approver` makes one."
            )

    def acting_for(self, named: str | None) -> str:
        """The tenant that a new job belongs to."""
        if named not in (None, self.tenant) and not (self.admin and self.key_id):
            remedy = "" if self.key_id else ", or make one with `shiftboss keys create --admin`"
            raise Forbidden(f"Only an admin key may name a tenant. Leave `tenant` out{remedy}.")
        return named or self.tenant

    def owner_of_batch(self, conn: Connection, name: str, named: str | None) -> str:
        if named not in (None, self.tenant) and not self.admin:
            raise batches.no_such_batch(name)
        or_any = self.admin and named is None
        return batches.find_tenant(conn, name, own=named or self.tenant, or_any=or_any)

    def narrow(self, conn: Connection, wanted: F) -> F | None:
        """The filter, held to what this caller may see. None if that is nothing."""
        if not self.admin:
            visible = wanted.tenant in (None, self.tenant)
            return wanted.model_copy(update={"tenant": self.tenant}) if visible else None
        if wanted.batch and not wanted.tenant:  # a name must not reach into two tenants' batches
            try:
                tenant = self.owner_of_batch(conn, wanted.batch, None)
            except NotFound:
                return None
            return wanted.model_copy(update={"tenant": tenant})
        return wanted


def identify(deps: Deps, request: Request, bearer: Bearer) -> Caller:
    with deps.db.read() as conn:
        if bearer and (key := keys.find(conn, bearer.credentials)):
            return Caller(key.tenant, key.admin, key.id, key.approver, key.teams)
        if keys.any_exist(conn):
            cause = "The API key is unknown or revoked" if bearer else "This fleet needs an API key"
            raise Unauthorized(
                f"{cause}. Set SHIFTBOSS_API_KEY, or send `Authorization: Bearer KEY`. "
                "`shiftboss keys create` makes one."
            )
    _check_local(request.headers)
    return Caller(DEFAULT, admin=True)


CurrentCaller = Annotated[Caller, Depends(identify)]


async def admin_only(caller: CurrentCaller) -> None:
    caller.check_admin()


def _existing_job(deps: Deps, caller: CurrentCaller, id: Label) -> str:
    """Another tenant's job is no job at all."""
    with deps.db.read() as conn:
        if any(caller.admin or job.tenant == caller.tenant for job in jobs.read_jobs(conn, [id])):
            return id
    raise jobs.no_such_job(id)


def _permitted_job(deps: Deps, caller: CurrentCaller, id: Label) -> str:
    return id if caller.admin else _existing_job(deps, caller, id)


JobId = Annotated[str, Depends(_permitted_job)]  # for a route that notices a missing job itself
ExistingJobId = Annotated[str, Depends(_existing_job)]


def _check_local(headers: Headers) -> None:
    """A foreign Host is a name that was rebound to this machine; a foreign Origin, another site."""
    host = headers.get("host", "")
    if not names_loopback(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise Forbidden(
            "This API has no keys, so it refuses a Host or Origin other than its own. "
            "Address it as 127.0.0.1 or localhost, or make a key with `shiftboss keys create`."
        )
