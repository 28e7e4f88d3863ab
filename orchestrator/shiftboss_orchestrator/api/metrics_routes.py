"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse

from shiftboss_orchestrator.api.access import admin_only
from shiftboss_orchestrator.api.desk import AtDesk
from shiftboss_orchestrator.metrics.scrape import MEDIA_TYPE, scrape

router = APIRouter(tags=["fleet"], dependencies=[Depends(admin_only)])


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(desk: AtDesk) -> PlainTextResponse:
    """The whole fleet's figures, in Prometheus's text format."""
    text = scrape(desk.db, desk.settings, redis_up=desk.redis_fault() is None)
    return PlainTextResponse(text, media_type=MEDIA_TYPE)
