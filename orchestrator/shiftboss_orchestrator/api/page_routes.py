"""The web page: its files, which hold no data and need no key, and who is looking at it."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from shiftboss.errors import Unauthorized
from shiftboss_orchestrator.api.access import Bearer, identify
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


class Viewer(BaseModel):
    tenant: str
    admin: bool
    has_key: bool
    teams: list[str]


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
    teams = sorted(desk.settings.teams)
    return Viewer(
        tenant=caller.tenant, admin=caller.admin, has_key=bool(caller.key_id), teams=teams
    )


@router.get("/page/{name}")
def get_file(name: str) -> Response:
    if name not in FILES:
        raise HTTPException(404)
    file = FILES[name]
    return Response(file.read_bytes(), media_type=MEDIA_TYPES[file.suffix], headers=HEADERS)
