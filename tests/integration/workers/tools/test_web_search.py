import base64
import logging
import socket
from contextlib import closing

import pytest

from shiftboss.api_types import ToolContext
from shiftboss.errors import ConfigError
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools.tool import Entry, Invocation, ToolError
from shiftboss_workers.tools.web_search import WebSearch
from tests.support.search_stand_in import KEY, SearchStandIn, reply

CONTEXT = ToolContext(job_id="job", tenant="default", metadata={}, key="key")
both = pytest.mark.parametrize("service", ["searxng", "brave"])


@pytest.fixture
def web():
    with SearchStandIn() as web:
        yield web


@pytest.fixture
def search(tmp_path):
    def search(settings, query="tides", seconds=30):
        entry = Entry("web", ToolSettings(**settings), tmp_path, tmp_path)
        with closing(WebSearch(entry)) as source:
            [tool] = source.tools()
            return tool.run(Invocation({"query": query}, CONTEXT, seconds)).text

    return search


@both
def test_results_come_as_plain_text_up_to_the_limit(web, search, service):
    assert search(getattr(web, service) | {"max_results": 2}, "tides & moon #1") == (
        "[1] Tides & the Moon\nhttps://sea.test/tides\nThe Moon's pull raises two tides a day.\n\n"
        "[2] Spring tides\nhttps://sea.test/spring\nThey come at new and full moon."
    )
    assert web.searches[0].parameters["q"] == "tides & moon #1"


@both
def test_finding_nothing_is_not_an_error(web, search, service):
    web.pages = ()
    assert "No page matches" in search(getattr(web, service))


def test_query_is_made_fit_for_the_service(web, search):
    assert "Neap" in search(web.brave, "highwater " * 99)
    search(web.searxng, "!!g :fr site:sea.test tides!")
    assert web.searches[-1].parameters["q"] == "g fr site:sea.test tides!"
    with pytest.raises(ToolError, match="query is empty"):
        search(web.searxng, " \n")


def test_odd_results_are_passed_over_or_trimmed(web, search):
    odd = [{"title": "No address"}, {"url": "https://a.test", "title": "a\nb\0", "content": None}]
    web.replies = [reply(200, {"results": odd})]
    assert search(web.searxng) == "[1] a b\ufffd\nhttps://a.test"


@pytest.mark.parametrize("path", ["/searx", "/searx/", "/searx/search"])
def test_searxng_url_may_hold_a_path_a_login_and_parameters(web, search, path, caplog):
    caplog.set_level(logging.DEBUG)
    search({"searxng_url": web.url.replace("//", "//ann:open%40sesame@") + path + "?language=de"})
    [seen] = web.searches
    assert (seen.path, seen.parameters["language"]) == ("/searx/search", "de")
    assert base64.b64decode(seen.headers["authorization"].split()[1]) == b"ann:open@sesame"
    assert "sesame" not in caplog.text


def test_searxng_without_json_says_how_to_turn_it_on(web, search):
    web.json_is_on = False
    with pytest.raises(ToolError, match=r"403.*Add json to search\.formats"):
        search(web.searxng)


def test_failed_engines_are_not_taken_for_an_empty_web(web, search):
    web.replies = [reply(200, {"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]})]
    with pytest.raises(ToolError, match="bing: CAPTCHA"):
        search(web.searxng)


def test_refused_key_is_named_but_not_shown(web, search):
    with pytest.raises(ToolError, match=r"refused the key\. Check brave_api_key\.$"):
        search(web.brave | {"brave_api_key": "stale"})


def endless(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while not handler.server.released.is_set():
        handler.wfile.write(b" " * 2**20)


@both
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (reply(429, KEY), "429.*Try later"),
        (reply(503, KEY), "503.*Try later"),
        (reply(404, KEY), r"404\. Check tools\.web\.\w+_url"),
        (reply(302, location=f"/search?{KEY}"), "Redirects are not followed"),
        (reply(200, f"<html>{KEY}"), "a web page in place of results"),
        (reply(200, [KEY]), "something else in place of results"),
        (reply(200, KEY, **{"content-encoding": "gzip"}), "the exchange broke"),
        (lambda handler: handler.wfile.write(f"{KEY}\r\n\r\n".encode()), "the exchange broke"),
        (endless, r"over [\d,]+ bytes"),
    ],
)
def test_bad_answer_gives_cause_and_remedy_and_no_secret(web, search, service, answer, message):
    web.replies = [answer]
    web.searxng = {"searxng_url": web.url.replace("//", f"//ann:{KEY}@")}
    with pytest.raises(ToolError, match=message) as caught:
        search(getattr(web, service))
    assert KEY not in str(caught.value)
    assert len(web.searches) == 1


def test_trickling_answer_ends_at_the_time_limit(web, search):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not web.released.wait(0.02):
            handler.wfile.write(b" ")

    web.replies = [trickle]
    with pytest.raises(ToolError, match="did not answer in time"):
        search(web.searxng, seconds=0.3)


def test_server_that_is_down_is_reported(search):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match=r"refused.*Check that it runs"):
            search({"searxng_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})


def test_unusable_settings_are_refused_before_any_request(web, search):
    for settings, message in [
        (web.brave | {"brave_api_key": "two\nlines"}, "Copy it again"),
        ({"searxng_url": web.url.removeprefix("http://")}, "Start it with http://"),
    ]:
        with pytest.raises(ConfigError, match=message):
            search(settings)
    assert not web.searches
