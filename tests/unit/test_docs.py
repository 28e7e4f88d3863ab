"""The docs against the code: settings, commands, links, and the examples that need no fleet."""

import json
import re
from datetime import UTC, datetime
from itertools import takewhile
from typing import get_args

from ruamel.yaml import YAML
from standardwebhooks import Webhook
from typer.main import get_command

from shiftboss.api_types import JobRequest
from shiftboss.settings.loader import load_settings
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import Section, Validator
from shiftboss_ops.cli import app
from tests.support.fleet import merged
from tests.support.pages import DOCS, PAGES, ROOT, blocks_in, commands_in, prose_of

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
LINK = re.compile(r"\]\((?!https?:)([^)]+)\)")
COMMON_OPTIONS = {"--config", "--json", "--url", "--help"}
TOLD_ELSEWHERE = {"agents.validation", "agents.validators", "budget.hour", "budget.month", "teams"}
VARIABLES = {
    "STOCK_URL": "sqlite:///stock.db",
    "TICKETS_URL": "https://tickets.invalid/mcp",
    "TICKETS_KEY": "none",
    "WEBHOOK_SECRET": "whsec_" + "c2VjcmV0" * 4,
}
LEAST = {
    "supervisor": {"model": "gpt-6-luna"},
    "agents": [{"name": "writer", "model": "gpt-6-luna"}],
}


def rows_in(text, heading):
    """The rows of the tables whose first column has this heading."""
    for table in re.findall(rf"^\| {heading} \|.*\n(?:\|.*\n)+", text, re.MULTILINE):
        head, _, *rows = (re.split(r" *(?<!\\)\| *", line)[1:-1] for line in table.splitlines())
        yield from (dict(zip(head, row, strict=True)) for row in rows)


def code_in(text):
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", text)]


def section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def defaults_of(section, prefix=""):
    for name, field in section.model_fields.items():
        inner = section_in(field.annotation)
        if inner and prefix + name not in TOLD_ELSEWHERE:
            yield from defaults_of(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, field.default


def documented_defaults():
    for section in prose_of(DOCS / "settings.md").split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        if heading == "teams":
            yield heading, None
        for row in rows_in(section, "Key"):
            yield from ((f"{heading}.{key}", row["Default"]) for key in code_in(row["Key"]))


def test_settings_page_has_every_key_and_no_other():
    keys = {key for key, _ in defaults_of(Settings)} - {"folder"}  # the loader fills that in

    assert {key for key, _ in documented_defaults()} - {"budget.day"} == keys


def test_settings_page_has_the_default_of_every_number_and_switch():
    defaults = {key: each for key, each in defaults_of(Settings) if isinstance(each, int | float)}
    documented = dict(documented_defaults())

    assert {key: json.loads(documented[key]) for key in defaults} == defaults


def test_checks_page_has_every_validator_and_no_other():
    keys = {
        key for row in rows_in(prose_of(DOCS / "checks.md"), "Key") for key in code_in(row["Key"])
    }

    assert keys - {"module:function"} == set(Validator.model_fields)


def options_of(command, words=()):
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        yield words, {name for each in command.params for name in each.opts if OPTION.match(name)}
    for name, child in children.items():
        yield from options_of(child, (*words, name))


COMMANDS = dict(options_of(get_command(app)))


def command_in(words):
    """Options and arguments in capitals are left out."""
    return tuple(takewhile(lambda word: word.isalpha() and word.islower(), words))


def test_commands_page_has_every_command_with_its_options_and_no_other():
    text = prose_of(DOCS / "commands.md")
    shorthands = dict(re.findall(r"^`([A-Z ]+)` are (.*?)\n\n", text, re.MULTILINE | re.DOTALL))
    documented = {}
    for usage in (each for row in rows_in(text, "Command") for each in code_in(row["Command"])):
        spelled = " ".join([usage, *(each for name, each in shorthands.items() if name in usage)])
        documented.setdefault(command_in(usage.split()), set()).update(OPTION.findall(spelled))

    assert documented == {words: each - COMMON_OPTIONS for words, each in COMMANDS.items()}
    assert set(OPTION.findall(text)) <= COMMON_OPTIONS.union(*COMMANDS.values())


def commands_shown(page):
    shown = [each.split() for each in code_in(prose_of(page))]
    shown += [
        each for block in blocks_in(page) if block.language == "sh" for each in commands_in(block)
    ]
    return [words for program, *words in shown if program == "shiftboss" and command_in(words)]


def test_every_shiftboss_command_that_a_page_shows_exists():
    shown = [(page.name, words) for page in PAGES for words in commands_shown(page)]
    assert len(shown) > len(COMMANDS)
    for page, words in shown:
        named = command_in(words)
        options = COMMANDS.get(named[:2], COMMANDS.get(named[:1]))
        assert options is not None, (page, words)
        assert set(filter(OPTION.match, words)) <= options | {"--help"}, (page, words)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_within_the_project_leads_somewhere():
    def is_broken(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    links = [(page, link) for page in PAGES for link in LINK.findall(prose_of(page))]
    assert len(links) > len(PAGES)
    assert [each for each in links if is_broken(*each)] == []


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", prose_of(ROOT / "README.md"), re.MULTILINE)

    assert {page for page in PAGES if page != ROOT / "README.md"} <= {ROOT / p for p in listed}


def test_every_settings_example_loads(tmp_path, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "teams").mkdir()
    for team in "legal.yaml", "teams/legal.yaml":
        (tmp_path / team).write_text(json.dumps(LEAST))

    examples = [(page, b.text) for page in PAGES for b in blocks_in(page) if b.language == "yaml"]
    assert examples
    for page, text in examples:
        file = tmp_path / f"{page.stem}.yaml"  # so that an error names the page
        file.write_text(json.dumps(merged(LEAST, YAML(typ="safe").load(text))))
        load_settings(file)


def only(language, page):
    [text] = [block.text for block in blocks_in(DOCS / page) if block.language == language]
    return text


def run(page, **names):
    exec(only("python", page), names)
    return names


def test_example_requests_are_valid():
    [curl] = [commands_in(each)[0] for each in blocks_in(DOCS / "http.md")]

    for body in curl[-1], only("json", "checks.md"):
        JobRequest.model_validate_json(body)


def test_example_validator_passes_a_total_and_asks_for_a_missing_one():
    has_total = run("checks.md")["has_total"]

    assert has_total("Total: $5") is None
    assert "Total:" in has_total("$5")


def test_example_tool_sends_its_invoice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("tools.md")
    context = names["ToolContext"](job_id="j", tenant="acme", metadata={}, key="k")

    assert names["send_invoice"]("Shop", 5, context) == "Sent."
    assert (tmp_path / "outbox.txt").read_text() == "k acme Shop 5\n"


def test_example_receiver_reads_a_signed_webhook(monkeypatch):
    secret, body, now = VARIABLES["WEBHOOK_SECRET"], '{"type": "job.finished"}', datetime.now(UTC)
    monkeypatch.setenv("WEBHOOK_SECRET", secret)
    headers = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("1", now, body),
    }

    assert run("webhooks.md", raw_body=body, headers=headers)["event"] == json.loads(body)
