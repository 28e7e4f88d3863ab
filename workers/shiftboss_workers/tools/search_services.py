"""What each web search service is asked, and what its answers mean."""

import html
import re
from dataclasses import dataclass
from typing import Any

import httpx2

from shiftboss.core.text import clip
from shiftboss.http_client import Response
from shiftboss.llm.types import Json
from shiftboss_workers.tools.tool import ToolError

HIGHLIGHT = re.compile(r"</?strong>")


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


class Searxng:
    name = "SearXNG"
    url_setting = "searxng_url"

    def __init__(self) -> None:
        self.headers: dict[str, str] = {}

    def endpoint(self, url: httpx2.URL) -> httpx2.URL:
        return url.copy_with(path=url.path.rstrip("/").removesuffix("/search") + "/search")

    def parameters(self, query: str, count: int) -> dict[str, str]:
        """A word that starts with ! : or < would choose an engine, a language or a redirect."""
        return {"q": re.sub(r"(?<!\S)[!:<]+", "", query), "format": "json"}

    def refusal(self, response: Response) -> str | None:
        return {
            401: "It wants a login. Put a valid user and password in searxng_url.",
            403: "Its JSON format may be off. Add json to search.formats in its settings.yml.",
            429: "It limits requests. Try later, or let this machine pass its limiter.",
        }.get(response.status)

    def hits(self, body: Json) -> list[Hit]:
        hits = _hits(body["results"], "content")
        if not hits and (failed := body.get("unresponsive_engines")):
            engines = clip(", ".join(f"{name}: {why}" for name, why, *_ in failed), 200)
            raise ToolError(
                f"SearXNG found nothing, and some of its engines failed ({engines}). "
                "Try other words, or try later."
            )
        return hits


class Brave:
    name = "Brave Search"
    url_setting = "brave_url"

    def __init__(self, key: str) -> None:
        self.headers = {"X-Subscription-Token": key}

    def endpoint(self, url: httpx2.URL) -> httpx2.URL:
        return url

    def parameters(self, query: str, count: int) -> dict[str, str]:
        return {
            "q": query,
            "count": str(count),
            "result_filter": "web",
            "text_decorations": "false",
        }

    def refusal(self, response: Response) -> str | None:
        if response.status in (401, 403) or b"SUBSCRIPTION_TOKEN_INVALID" in response.body:
            return "It refused the key. Check brave_api_key."
        if b"OPTION_NOT_IN_PLAN" in response.body:
            return "The key's plan has no web search. Set brave_api_key to one that has."
        return {
            402: "The plan's usage limit is reached. Raise it in Brave's dashboard.",
            429: "The plan's rate limit or quota is reached. Try later, or raise the plan.",
        }.get(response.status)

    def hits(self, body: Json) -> list[Hit]:
        """With no results, the answer has no `web` at all."""
        if body["type"] != "search":
            raise ValueError("not a search response")
        found = _hits((body.get("web") or {}).get("results", []), "description")
        return [Hit(_unmarked(hit.title), hit.url, _unmarked(hit.snippet)) for hit in found]


def _hits(results: Any, snippet: str) -> list[Hit]:
    return [
        Hit(str(result.get("title") or ""), str(result["url"]), str(result.get(snippet) or ""))
        for result in results
        if result.get("url")
    ]


def _unmarked(text: str) -> str:
    return html.unescape(HIGHLIGHT.sub("", text))
