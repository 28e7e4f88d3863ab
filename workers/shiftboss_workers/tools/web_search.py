"""The built-in tool `web_search`, which asks SearXNG or Brave Search."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx2

from shiftboss.errors import ConfigError
from shiftboss.llm.types import Json
from shiftboss.settings.urls import HTTP, url_problem
from shiftboss.util.http_client import HttpClient, NoResponse, Response, basic_auth
from shiftboss.util.text import clip, storable, strict_object
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Source, Tool, ToolError

MOST_QUERY_CHARS, MOST_QUERY_WORDS = 400, 50  # Brave refuses more
DESCRIPTION = "Search the web. Gives the title, URL and a short extract of the best pages."
PARAMETERS = strict_object(query={"type": "string", "description": "A few words to search for."})
HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "Shiftboss"}


class WebSearch(Source):
    """No error quotes the URL or a refusal's body, as either could hold a key."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._service = _service(entry)
        self._setting = f"tools.{entry.name}.{self._service.url_setting}"
        self._count = entry.settings.max_results
        url = _parsed(entry.settings.searxng_url or entry.settings.brave_url, self._setting)
        self._url = self._service.endpoint(url.copy_with(userinfo=b""))
        self._headers = HEADERS | self._service.headers | basic_auth(url)
        self._client = HttpClient()

    def tools(self) -> Sequence[Tool]:
        return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, self._run)]

    def close(self) -> None:
        self._client.close()

    def _run(self, call: Invocation) -> Result:
        words = storable(call.arguments["query"]).split()[:MOST_QUERY_WORDS]
        if not words:
            raise ToolError("The query is empty. Give a few words to search for.")
        response = self._get(" ".join(words)[:MOST_QUERY_CHARS], call.seconds)
        if response.status >= 300:
            raise self._failure(f"answered {response.status}. {self._remedy(response)}")
        try:
            hits = self._service.hits(json.loads(response.body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            what = "a web page" if response.body.lstrip()[:1] == b"<" else "something else"
            raise self._failure(
                f"sent {what} in place of results in JSON. "
                f"Check {self._setting}, and that no login page stands before it."
            ) from None
        listed = [_listed(rank, hit) for rank, hit in enumerate(hits[: self._count], 1)]
        return Result("\n\n".join(listed) or "No page matches. Try other words.")

    def _get(self, query: str, seconds: float) -> Response:
        url = self._url.copy_merge_params(self._service.parameters(query, self._count))
        try:
            return self._client.request("GET", str(url), self._headers, seconds=seconds)
        except NoResponse as error:
            if error.timed_out:
                raise self._failure(
                    "did not answer in time. Try again, or raise the tool's timeout_seconds."
                ) from None
            cause = error if error.quotes_nothing else "the exchange broke"
            raise self._failure(
                f"gave no usable answer ({cause}). Check that it runs at {self._setting}."
            ) from None

    def _remedy(self, response: Response) -> str:
        if 300 <= response.status < 400:
            return f"Redirects are not followed. Set {self._setting} to the final address."
        otherwise = "Try later." if response.status >= 500 else f"Check {self._setting}."
        return self._service.refusal(response) or otherwise

    def _failure(self, what: str) -> ToolError:
        return ToolError(f"{self._service.name} {what}")


def _service(entry: Entry) -> Searxng | Brave:
    key = (entry.settings.brave_api_key or "").strip()
    if entry.settings.searxng_url:
        return Searxng()
    if not re.fullmatch("[!-~]+", key):
        raise ConfigError(
            f"tools.{entry.name}.brave_api_key is empty, or has a character that no key has. "
            "Copy it again."
        )
    return Brave(key)


def _parsed(url: str, setting: str) -> httpx2.URL:
    if problem := url_problem(url, HTTP):
        raise ConfigError(f"{setting} {problem}")
    try:
        return httpx2.URL(url)
    except (httpx2.InvalidURL, ValueError):
        raise ConfigError(f"{setting} has a character that no URL has. Copy it again.") from None


def _listed(rank: int, hit: Hit) -> str:
    lines = (f"[{rank}] {clip(hit.title, 200)}", clip(hit.url, 2000), clip(hit.snippet, 600))
    return storable("\n".join(lines).strip())


# What each service is asked, and what its answers mean.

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
