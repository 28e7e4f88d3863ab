"""The built-in tool that searches the web, through SearXNG or Brave Search."""

import json
import re
import threading
from collections.abc import Sequence

import httpx2

from shiftboss.core.text import clip, storable, strict_object
from shiftboss.errors import ConfigError
from shiftboss.http_client import HttpClient, NoResponse, Response, basic_auth
from shiftboss.settings.urls import HTTP, url_problem
from shiftboss_workers.tools.search_services import Brave, Hit, Searxng
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool, ToolError

MOST_QUERY_CHARS, MOST_QUERY_WORDS = 400, 50  # Brave refuses more
DESCRIPTION = "Search the web. Gives the title, URL and a short extract of the best pages."
PARAMETERS = strict_object(query={"type": "string", "description": "A few words to search for."})
HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "Shiftboss"}


class WebSearch:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._starting = threading.Lock()
        self._searcher: _Searcher | None = None

    def tools(self) -> Sequence[Tool]:
        with self._starting:
            self._searcher = self._searcher or _Searcher(self._entry)
            return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, self._searcher.run)]

    def close(self) -> None:
        if self._searcher:
            self._searcher.client.close()


class _Searcher:
    """No error quotes the URL or a refusal's body, as either could hold a key."""

    def __init__(self, entry: Entry) -> None:
        self._service = _service(entry)
        self._setting = f"tools.{entry.name}.{self._service.url_setting}"
        self._count = entry.settings.max_results
        url = _parsed(entry.settings.searxng_url or entry.settings.brave_url, self._setting)
        self._url = self._service.endpoint(url.copy_with(userinfo=b""))
        self._headers = HEADERS | self._service.headers | basic_auth(url)
        self.client = HttpClient()

    def run(self, call: Invocation) -> Result:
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
            return self.client.request("GET", str(url), self._headers, seconds=seconds)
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
