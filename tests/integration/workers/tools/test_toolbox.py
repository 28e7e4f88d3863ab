"""Which tools an agent is offered and under which names, from real MCP server processes."""

import hashlib
import json
import math
import re
import sys
from contextlib import ExitStack, closing

import pytest

from shiftboss import ToolContext
from shiftboss.errors import ConfigError
from shiftboss.llm.types import ToolCall
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import Agent
from shiftboss_workers.tool_calls import CallKeys
from shiftboss_workers.tools.escalate import ESCALATE
from shiftboss_workers.tools.tool import Invocation
from shiftboss_workers.tools.toolbox import Toolbox
from tests.support import user_tools
from tests.support.bench import agent, call, calling, in_turn, open_bench, score, tool_results
from tests.support.mcp_listing_server import MODERN, OLD, QUERY, server
from tests.support.user_tools import entry

CONTEXT = ToolContext(job_id="j1", tenant="acme", metadata={}, key="k1")
KEY = "shop-key-41c7e09b"


@pytest.fixture
def toolbox(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    user_tools.equip(tmp_path)
    with ExitStack() as stack:

        def make(**tools):
            team = {"supervisor": {"model": "sim"}, "agents": [agent("clerk")]}
            settings = Settings(**team, tools=tools, folder=tmp_path)
            return stack.enter_context(closing(Toolbox(settings)))

        yield make


def offers(toolbox, *entries, beside=()):
    return toolbox.of(Agent(**agent("clerk", tools=entries or [*toolbox.settings.tools])), beside)


def reached(offers):
    """For each name, the server and the tool that a call of it reaches."""
    said = {name: each.tool.run(Invocation({}, CONTEXT, 60)).text for name, each in offers.items()}
    assert [each.tool.name for each in offers.values()] == list(offers)
    return {name: text.removesuffix(" {}") for name, text in said.items()}


def test_only_names_that_clash_get_their_entry_and_each_keeps_its_settings(toolbox):
    box = toolbox(docs=server("D", "search", "read"), shop=server("S", "search", approval=True))

    both = offers(box)
    assert reached(both) == {"docs_search": "D search", "read": "D read", "shop_search": "S search"}
    assert [name for name, each in both.items() if each.settings.approval] == ["shop_search"]
    assert reached(offers(box, "shop")) == {"search": "S search"}


def test_function_or_built_in_tool_keeps_its_name_even_where_it_is_left_out(toolbox):
    box = toolbox(desk=server("D", "add", "web_search", "none"), add=entry("add"))

    offered = offers(box, "desk", "add", "web_search")
    assert list(offered) == ["desk_add", "desk_web_search", "desk_none", "add"]
    assert offered["add"].tool.description == "Add two numbers."


def test_escalate_displaces_a_name_only_where_it_is_offered(toolbox):
    box = toolbox(desk=server("D", "escalate"), escalate=entry("add"))

    offered = offers(box, beside=[ESCALATE])
    assert list(offered) == ["desk_escalate", "function_escalate", "escalate"]
    assert offered["escalate"] is ESCALATE
    assert reached(offers(box, "desk")) == {"escalate": "D escalate"}


def test_awkward_names_fit_every_provider_and_are_the_same_in_any_order(toolbox):
    long = "n" * 63
    listed = {
        "a": ["notes.find", "b_c", "2fa", "-v", f"{long}1", f"{long}2", "x" * 70, "検索", "查找"],
        "a_b": ["notes/find", "c", "x" * 70, "a_notes_find"],
        "e" * 64: ["b_c", "c", f"{long}1", f"{long}2"],
    }
    one = {name: server(name, *tools) for name, tools in listed.items()}
    other = {name: server(name, *reversed(tools)) for name, tools in reversed(listed.items())}

    names = reached(offers(toolbox(**one)))
    assert sorted(names.values()) == sorted(f"{e} {t}" for e, all in listed.items() for t in all)
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)
    assert names == reached(offers(toolbox(**other)))
    assert (names["a_2fa"], names["a_notes_find"]) == ("a 2fa", "a_b a_notes_find")
    checksum = hashlib.sha256(b"a_notes_find").hexdigest()[:8]
    assert names[f"a_notes_find_{checksum}"] == "a notes.find"


def test_side_effect_is_known_again_under_its_other_name(toolbox):
    box = toolbox(docs=server("D", "add"), shop=server("S", "add"), add=entry("add"))

    def key(name, entries, known=()):
        keys = CallKeys("j1", (), "t1", offers(box, *entries))
        return keys.next_key(ToolCall("c1", name, '{"q": "tea"}'), known)

    alone, beside = key("add", ["shop"]), key("shop_add", ["docs", "shop"])
    as_stored = json.dumps(["j1", "t1", '["add", {"q": "tea"}]', 0])
    assert alone == hashlib.sha256(as_stored.encode()).hexdigest()[:32]
    assert key("shop_add", ["docs", "shop"], {alone}) == alone
    assert key("add", ["shop"], {beside}) == beside
    assert key("docs_add", ["docs", "shop"], {beside}) != beside
    assert key("shop_add", ["add", "shop"], {alone}) == beside  # `alone` may be the function's


def taking(name, q):
    return {"name": name, "inputSchema": {"type": "object", "properties": {"q": q}}}


UNUSABLE = [
    ({"name": "text", "inputSchema": {"type": "string"}}, "arguments are an object"),
    ({"name": "list", "inputSchema": ["q"]}, "is not a JSON Schema"),
    ({"name": "fields", "inputSchema": {"type": "object", "properties": ["q"]}}, "properties"),
    (taking("typo", {"type": "str"}), "properties.q.type"),
    (taking("dangling", {"$ref": "#/$defs/Query"}), "#/$defs/Query"),
    (taking("remote", {"$ref": f"other.json?key={KEY}"}), "other.json?key=[hidden]"),
    (taking("endless", {"type": "number", "maximum": math.inf}), "Infinity"),
]


@pytest.mark.parametrize("protocol", [MODERN, OLD])
def test_tool_with_an_unusable_schema_is_named_and_the_others_work(toolbox, protocol):
    draft_7 = QUERY | {"$schema": "http://json-schema.org/draft-07/schema#"}
    usable = [
        {"name": "older", "inputSchema": draft_7, "outputSchema": "text"},
        {"name": "nulls", "inputSchema": {"properties": None, "required": None}},
        {"name": "bare"},
    ]
    shop = server("S", *(tool for tool, _ in UNUSABLE), *usable, protocol=protocol)
    shop["mcp"]["env"] = {"SHOP_KEY": KEY}
    box = toolbox(shop=shop)

    offered = offers(box)
    assert reached(offered) == {"older": "S older", "nulls": "S nulls", "bare": "S bare"}
    assert offered["older"].tool.parameters == draft_7
    assert offered["nulls"].tool.parameters == {"type": "object", "properties": {}}
    assert len(box.left_out) == len(UNUSABLE)
    for tool, why in UNUSABLE:
        assert why in box.left_out[f"{tool['name']} of shop"]


def test_tool_that_the_protocol_has_us_drop_is_named(toolbox):
    box = toolbox(shop=server("S", "search", taking("odd", {"x-mcp-header": "no good"})))

    assert list(offers(box)) == ["search"]
    assert "x-mcp-header" in box.left_out["odd of shop"]


def test_unusable_tool_is_a_fault_if_it_was_asked_for_or_none_is_left(toolbox):
    typo = taking("typo", {"type": "str"})
    box = toolbox(
        asked=server("A", "search", typo, only=["search", "typo"]),
        empty=server("E", typo),
        spared=server("S", "search", typo, only=["search"]),
    )

    for name, remedy in ("asked", "out of `only`"), ("empty", "remove it"):
        with pytest.raises(ConfigError, match=f"tools.{name}.mcp: .* of typo .*q.type.*{remedy}"):
            offers(box, name)
    assert (list(offers(box, "spared")), box.left_out) == (["search"], {})


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    typo = taking("typo", {"type": "str"})
    tools = {
        "docs": server("D", "search", "escalate", typo),
        "shop": server("S", "search", side_effects=True),
        "broken": server("B", typo),
    }
    with open_bench(
        tmp_path_factory,
        tools=tools,
        supervisor={"escalation": {"trigger": ["low_confidence"]}},
        agents=[agent("clerk", tools=["docs", "shop"]), agent("stuck", tools=["broken"])],
    ) as bench:
        yield bench


def test_job_calls_each_search_and_repeats_only_the_one_without_side_effects(bench):
    both = calling(call("docs_search", q="tea"), call("shop_search", q="tea"))
    script = in_turn(attempt=[both, "One.", both, "Two."], verdict=[score(3)])
    run = bench.run("clerk", script=script)

    last = run.calls("attempt")[-1]
    offered = [each["function"]["name"] for each in last.request["tools"]]
    assert offered == ["docs_search", "docs_escalate", "shop_search", "escalate"]
    assert tool_results(last) == ['D search {"q": "tea"}', 'S search {"q": "tea"}']
    assert [len(user_tools.lines(bench.folder, label)) for label in "DS"] == [2, 1]
    assert run.outcome == ("succeeded", None)


def test_job_whose_tool_cannot_be_used_ends_with_the_reason_and_buys_no_attempt(bench):
    run = bench.run("stuck")

    assert run.outcome == ("failed", "provider_error")
    assert "The input schema of typo" in run.job.reason.message
    assert run.calls("attempt") == []
