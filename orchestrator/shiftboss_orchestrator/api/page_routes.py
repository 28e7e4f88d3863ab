"""The web page: its files, which hold no data and need no key, what only it asks for, and /docs."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from shiftboss.errors import Unauthorized
from shiftboss.store import fleet, jobs
from shiftboss.util.money import to_usd
from shiftboss_orchestrator.api.access import Bearer, ExistingJobId, identify
from shiftboss_orchestrator.api.dependencies import Deps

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
def get_viewer(deps: Deps, request: Request, bearer: Bearer) -> Viewer | None:
    """Null if a key is needed. That is no error here: it is how every visit begins."""
    try:
        caller = identify(deps, request, bearer)
    except Unauthorized:
        return None
    usable = (team for team in deps.settings.all_teams.values() if caller.may_use(team.name))
    return Viewer(
        tenant=caller.tenant,
        admin=caller.admin,
        has_key=bool(caller.key_id),
        may_approve=caller.may_approve,
        teams=sorted(deps.settings.teams),
        only_teams=caller.teams,
        caps={team.name: Caps(**dict(team.budget)) for team in usable},
    )


@router.get("/page/jobs/{id}/caps")
def get_caps(deps: Deps, id: ExistingJobId) -> Caps | None:
    """Those that the job has, or would have if it were resumed. Null if its team is gone."""
    with deps.db.read() as conn:
        [job] = jobs.read_jobs(conn, [id])
        team = deps.settings.all_teams.get(job.team)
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


# Swagger UI shares its origin with the web page, which keeps a key. FastAPI's own page would run
# whatever a CDN calls the latest version, so this names one, and the browser checks each hash.

SWAGGER = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
# Of the files in npm's package: openssl dgst -sha384 -binary FILE | base64
STYLE_HASH = "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc"
SCRIPT_HASH = "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"
DOCS_PAGE = f"""<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Shiftboss API</title>
<link rel="icon" href="page/icon.svg">
<link rel="stylesheet" href="{SWAGGER}/swagger-ui.css" integrity="{STYLE_HASH}" crossorigin>
<div id="routes">
  Until Swagger UI loads, the routes are in <a href="openapi.json">openapi.json</a>.
</div>
<script src="{SWAGGER}/swagger-ui-bundle.js" integrity="{SCRIPT_HASH}" crossorigin></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#routes", deepLinking: true}})</script>
</html>
"""


@router.get("/docs")
async def get_docs() -> HTMLResponse:
    return HTMLResponse(DOCS_PAGE)
