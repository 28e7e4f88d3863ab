"""Tools, validators and schemas in a settings file, and what a user is told about faulty ones."""

import pytest

from shiftboss.errors import ConfigError
from shiftboss.settings.loader import load_settings

SECRET = "hunter2-is-secret"
SALES = "{sales: {builtin: sql_query, database_url: 'sqlite:///sales.db'}}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    def load(agent="", tools="{}", more=""):
        file = tmp_path / "team.yaml"
        file.write_text(
            "supervisor: {model: big}\n"
            f"agents: [{{name: writer, model: small, {agent}}}]\n"
            f"tools: {tools}\n{more}"
        )
        return load_settings(file)

    return load


def complaint(load, **parts):
    with pytest.raises(ConfigError) as caught:
        load(**parts)
    [only] = str(caught.value).splitlines()
    return only


@pytest.mark.parametrize(
    ("tools", "says"),
    [
        ("{sql_qeury: {}}", "Did you mean sql_query?"),
        ("{mail: {side_effects: true}}", "tools.mail: needs function, mcp or builtin"),
        ("{mail: {builtin: sql}}", "tools.mail.builtin"),
        ("{mail: {fucntion: 'a:b'}}", "Did you mean function?"),
        ("{git: {mcp: {comand: [x]}}}", "Did you mean command?"),
        ("{mail: {function: send}}", "tools.mail.function: names no function"),
        ("{mail: {function: 'mail.py:send()'}}", "names no function"),
        ("{mail: {function: 'a:b', mcp: {command: [x]}}}", "tools.mail.mcp: does nothing"),
        ("{mail: {function: 'a:b', max_rows: 5}}", "max_rows: does nothing for a tool of the kind"),
        ("{mail: {function: 'a:b', side_efects: true}}", "Did you mean side_effects?"),
        ("{mail: {function: 'a:b', side_effects: maybe}}", "tools.mail.side_effects"),
        ("{mail: {function: 'a:b', timeout_seconds: 0}}", "tools.mail.timeout_seconds"),
        ("{mail: {function: 'a:b', max_result_chars: 10}}", "200 or more"),
        ("{mail: 'a:b'}", "tools.mail: must be a section"),
        ("{'send mail': {function: 'a:b'}}", "send mail"),
        ("[sql_query]", "tools: must be a section"),
        ("{git: {mcp: {only: [log]}}}", "needs either a command or a url"),
        ("{git: {mcp: {command: [x], url: 'http://git.test'}}}", "either a command or a url"),
        ("{git: {mcp: {command: [x], headers: {a: b}}}}", "headers: does nothing without url"),
        ("{git: {mcp: {url: 'http://git.test', env: {a: b}}}}", "does nothing without command"),
        ("{git: {mcp: git-server}}", "tools.git.mcp: must be a section"),
        ("{web_search: {searxng_url: 'http://s.test', brave_api_key: k}}", "two search services"),
    ],
)
def test_faulty_tool_is_named_with_its_line(load, tools, says):
    said = complaint(load, tools=tools)
    assert "line 3" in said
    assert says in said


@pytest.mark.parametrize(
    ("agent", "says"),
    [
        ("tools: [python_exce]", "Did you mean python_exec?"),
        ("tools: [sale]", "Did you mean sales?"),
        ("validators: [{}]", "checks nothing"),
        ("validators: [has_total]", "names no function"),
        ("validators: [{min_word: 3}]", "Did you mean min_words?"),
        ("validators: [{min_words: many}]", "must be a"),
        ("validators: [{min_words: 9, max_words: 3}]", "min_words is above max_words"),
        ("validators: [{min_chars: 9, max_chars: 3}]", "min_chars is above max_chars"),
        ("validators: [{pattern: '(a'}]", "is not a regular expression"),
        ("validators: [{pattern: [a]}]", "must be a single value"),
        ("validators: [{sql: sql_query}]", "must name a sql_query tool with a database_url"),
        ("validators: [{json_schema: {type: text}}]", "is not a sound JSON Schema at type"),
        ("output_schema: schema.json", "is not a JSON Schema"),
        ("output_schema: {$ref: other.json}", "which it does not hold"),
        ("candidates: 0", "1 or more"),
        ("candidates: 33", "32 or less"),
        ("max_tool_rounds: 0", "1 or more"),
    ],
)
def test_faulty_equipment_is_named_with_its_line(load, agent, says):
    said = complaint(load, agent=agent, tools=SALES)
    assert "line 2" in said
    assert says in said


def test_way_of_calling_tools_must_be_a_known_one(load):
    assert "native" in complaint(load, more="models: {small: {tool_calls: json}}")


@pytest.mark.parametrize(
    "tools",
    [
        f"{{web_search: {{brave_api_key:{SECRET}}}}}",
        f"{{web_search: {{brave_api_key: [{SECRET}]}}}}",
        f"{{web_search: {{database_url: 'postgresql://u:{SECRET}@db.test/x'}}}}",
        f"{{sql_query: 'postgresql://u:{SECRET}@db.test/x'}}",
        f"{{git: {{mcp: {{url: 'http://git.test', headers: 'Bearer {SECRET}'}}}}}}",
    ],
)
def test_complaint_about_a_tool_quotes_no_key(load, tools):
    with pytest.raises(ConfigError) as caught:
        load(tools=tools)
    assert SECRET not in str(caught.value)


def test_schema_keeps_its_numbers_and_switches_and_quoted_text_stays_text(load):
    written = "{enum: [1, '1', 2.5, true, 'true', no, null], maxLength: 3, uniqueItems: false}"
    [agent] = load(f"output_schema: {written}").team.agents

    assert repr(agent.output_schema) == repr(
        {"enum": [1, "1", 2.5, True, "true", "no", None], "maxLength": 3, "uniqueItems": False}
    )


def test_bare_name_is_a_function_and_a_pattern_keeps_its_spaces(load):
    [agent] = load("validators: ['checks:has_total', {pattern: ' 12 '}]").team.agents

    assert [(each.function, each.pattern) for each in agent.validators] == [
        ("checks:has_total", None),
        (None, " 12 "),
    ]


def test_paths_start_at_the_files_folder(load, tmp_path):
    settings = load(tools="{document_retrieval: {path: ./handbook}, git: {mcp: {command: [x]}}}")

    assert settings.tool("document_retrieval").path == tmp_path / "handbook"
    assert settings.tool("git").mcp.cwd == tmp_path


def test_other_teams_use_the_main_files_tools(load, tmp_path):
    team = "supervisor: {model: big}\nagents: [{name: clerk, model: small, tools: [sales]}]"
    (tmp_path / "legal.yaml").write_text(team)
    more = "teams: {legal: legal.yaml}"

    assert load(tools=SALES, more=more).tool("sales").builtin == "sql_query"
    with pytest.raises(ConfigError, match=r"legal\.yaml, line 2.*sales is not built in"):
        load(more=more)
