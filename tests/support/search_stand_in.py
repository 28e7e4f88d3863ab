"""A stand-in on loopback for SearXNG and Brave Search, after their API documentation."""

import html
import json
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support.stand_in import StandIn

KEY = "a-search-key-for-the-tests"
BRAVE_PATH = "/res/v1/web/search"
PAGES = (
    ("Tides & the Moon", "https://sea.test/tides", "The Moon's pull raises two tides a day."),
    ("Spring tides", "https://sea.test/spring", "They come at new and full moon."),
    ("Neap tides", "https://sea.test/neap", "Their range is < 3 m here."),
)


@dataclass(frozen=True)
class Search:
    path: str
    parameters: dict
    headers: dict


class SearchStandIn(StandIn):
    """Finds its `pages` for any query. `replies`, functions of the handler, are used up first.

    `searxng` and `brave` are the settings of a web_search entry that uses it.
    """

    def __init__(self, pages=PAGES):
        super().__init__(_Handler)
        self.searxng = {"searxng_url": self.url}
        self.brave = {"brave_api_key": KEY, "brave_url": self.url + BRAVE_PATH}
        self.pages = pages
        self.json_is_on = True
        self.replies = []
        self.searches = []


def reply(status, body="", **headers):
    """A reply whose body is text, or else is sent as JSON."""
    return lambda handler: handler.answer(status, body, **headers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        search = Search(url.path, dict(parse_qsl(url.query)), headers)
        self.server.searches.append(search)
        with suppress(OSError):
            if self.server.replies:
                self.server.replies.pop(0)(self)
            elif url.path == BRAVE_PATH:
                self.answer(*self._brave(search))
            elif url.path.endswith("/search"):
                self.answer(*self._searxng(search))
            else:
                self.answer(404, "<h1>Not found</h1>")

    def _searxng(self, search):
        if search.parameters.get("format") != "json":
            return 200, "<!DOCTYPE html><title>SearXNG</title>"
        if not self.server.json_is_on:
            return 403, "<h1>Forbidden</h1>"
        if "q" not in search.parameters:
            return 400, {"error": "No query"}
        results = [
            {"title": title, "url": url, "content": text} for title, url, text in self.server.pages
        ]
        return 200, {"results": results, "unresponsive_engines": []}

    def _brave(self, search):
        query, count = search.parameters.get("q", ""), int(search.parameters.get("count", 20))
        if search.headers.get("x-subscription-token") != KEY:
            return 422, {"type": "ErrorResponse", "error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}
        if not 0 < len(query) <= 400 or len(query.split()) > 50 or count > 20:
            return 422, {"type": "ErrorResponse", "error": {"code": "VALIDATION"}}
        results = [
            {"title": title, "url": url, "description": html.escape(text)}
            for title, url, text in self.server.pages[:count]
        ]
        return 200, {"type": "search"} | ({"web": {"results": results}} if results else {})

    def answer(self, status, body, **headers):
        is_text = isinstance(body, str)
        content = (body if is_text else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/html" if is_text else "application/json")
        self.send_header("content-length", str(len(content)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
