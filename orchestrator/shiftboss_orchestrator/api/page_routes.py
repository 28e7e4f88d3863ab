"""The web page: its files, which hold no data and need no key, and what only it asks for."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from shiftboss.core.money import to_usd
from shiftboss.errors import Unauthorized
from shiftboss.store import fleet, jobs
from shiftboss_orchestrator.api.access import Bearer, ExistingJobId, identify
from shiftboss_orchestrator.api.desk import AtDesk

router = APIRouter(include_in_schema=False)
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
FOLDER = Path(__file__).parents[1] / "page"
FILES = {file.name: file for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",  # a chart is fetched with the key, and shown from memory
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with the next: no string can ever become markup
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Caps(BaseModel):
    max_cost_usd: float
    max_total_tokens: int


class Viewer(BaseModel):
    tenant: str
    admin: bool
    has_key: bool
    may_approve: bool
    teams: list[str]  # the fleet's, beside the default one
    only_teams: list[str] | None  # those that the key is held to
    caps: dict[str, Caps]  # of a new job, for each team that the key may use


@router.get("/")
def get_page() -> Response:
    return get_file("index.html")


@router.get("/page/viewer")
def get_viewer(desk: AtDesk, request: Request, bearer: Bearer) -> Viewer | None:
    """Null if a key is needed. That is no error here: it is how every visit begins."""
    try:
        caller = identify(desk, request, bearer)
    except Unauthorized:
        return None
    usable = (team for team in desk.settings.all_teams.values() if caller.may_use(team.name))
    return Viewer(
        tenant=caller.tenant,
        admin=caller.admin,
        has_key=bool(caller.key_id),
        may_approve=caller.may_approve,
        teams=sorted(desk.settings.teams),
        only_teams=caller.teams,
        caps={team.name: Caps(**dict(team.budget)) for team in usable},
    )


@router.get("/page/jobs/{id}/caps")
def get_caps(desk: AtDesk, id: ExistingJobId) -> Caps | None:
    """Those that the job has, or would have if it were resumed. Null if its team is gone."""
    with desk.db.read() as conn:
        [job] = jobs.read_jobs(conn, [id])
        team = desk.settings.all_teams.get(job.team)
        if job.config_version and not job.status.final:
            team = fleet.load_team(conn, job.config_version)
    if team is None:
        return None
    cap = job.cap(team.budget)
    return Caps(max_cost_usd=to_usd(cap.micro_usd), max_total_tokens=cap.tokens)


@router.get("/page/{name}")
def get_file(name: str) -> Response:
    if name not in FILES:
        raise HTTPException(404)
    file = FILES[name]
    return Response(file.read_bytes(), media_type=MEDIA_TYPES[file.suffix], headers=HEADERS)
