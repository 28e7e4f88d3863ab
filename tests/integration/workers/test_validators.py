"""Validators: a failure is the next attempt's feedback, and no judge is paid for it."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.bench import agent, open_bench
from tests.support.user_tools import MODULE

TESTS = "assert double(4) == 8, 'four doubled is eight'"
RIGHT_CODE = "Here it is:\n```python\ndef double(n):\n    return 2 * n\n```"
WRONG_CODE = "def double(n):\n    return n + 2"
QUERY = "```sql\nSELECT sum(crates) AS total FROM stock\n```"
VALIDATORS = {
    "words": [{"min_words": 3, "max_words": 4}],
    "chars": [{"min_chars": 3, "max_chars": 5}],
    "pattern": [{"pattern": r"Total: \d+$"}],
    "slow_pattern": [{"pattern": "^(a|a)*$"}],
    "json": [{"json_schema": {"type": "object", "required": ["total"]}}],
    "sql": [{"sql": "sql_query"}],
    "tests": [{"python_tests": TESTS}],
    "own_tests": [{"python_tests_from": "tests"}],
    "function": [f"{MODULE}:has_total"],
    "async_function": [{"function": f"{MODULE}:has_total_later"}],
    "raising": [f"{MODULE}:first_word_is_a_number"],
    "boolean": [f"{MODULE}:answers_yes_or_no"],
    "missing": [f"{MODULE}:no_such_check"],
    "both": [{"min_words": 2}, f"{MODULE}:has_total"],
}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    file = tmp_path_factory.mktemp("stock") / "stock.db"
    with closing(sqlite3.connect(file)) as db:
        db.executescript("CREATE TABLE stock (crates); INSERT INTO stock VALUES (1200), (34);")
    return file


@pytest.fixture(scope="module")
def bench(tmp_path_factory, stock):
    agents = [agent(name, validators=each) for name, each in VALIDATORS.items()]
    tools = {"sql_query": {"database_url": f"sqlite:///{stock}"}}
    with open_bench(tmp_path_factory, agents=agents, tools=tools) as bench:
        yield bench


@pytest.mark.parametrize(
    ("name", "bad", "feedback", "good"),
    [
        ("words", "Too few.", "has 2 words. Write at least 3.", "Just three words."),
        ("words", "One two three four five.", "Write at most 4.", "Exactly four words here."),
        ("words", "利马。", "has 2 words. Write at least 3.", "是利马。"),
        ("chars", " é \n", "has 1 characters. Write at least 3.", "ééé"),
        ("chars", "sixsix", "Write at most 5.", "fives"),
        ("pattern", "Total: many", r"Total: \d+$", "We counted.\nTotal: 12"),
        ("slow_pattern", "a" * 60 + "b", "must match", "aaa"),
        ("json", "Twelve.", "It is not JSON", '{"total": 12}'),
        ("json", '{"sum": 12}', "'total' is a required property", '```json\n{"total": 1}\n```'),
        ("json", "{total: 12,}", 'exact JSON: {"total": 12}', 'By [1], {"total": 12}.'),
        ("sql", "SELECT boxes FROM stock", "no such column: boxes", QUERY),
        ("sql", "I would count the crates.", "The SQL does not run", QUERY),
        ("tests", WRONG_CODE, "four doubled is eight", RIGHT_CODE),
        ("tests", "raise SystemExit(0)", "does not pass its tests", RIGHT_CODE),
        ("own_tests", WRONG_CODE, "four doubled is eight", RIGHT_CODE),
        ("function", "Twelve.", "Give the total.", "The total is 12."),
        ("async_function", "Twelve.", "Give the total.", "The total is 12."),
        ("raising", "Twelve crates.", "failed on the output with ValueError", "12 crates."),
        ("both", "Twelve.", "Write at least 2.", "The total is 12."),
        ("both", "Twelve crates.", "Give the total.", "The total is 12."),
    ],
)
def test_failure_becomes_the_feedback_and_no_judge_is_paid(bench, name, bad, feedback, good):
    run = bench.run(name, says=[bad, good], context={"tests": TESTS})

    assert (run.outcome, run.job.answer) == (("succeeded", None), good)
    assert run.roles == ["attempt", "attempt", "verdict"]
    rejected, _ = run.events("verdict")
    assert (rejected["accepted"], rejected["score"]) == (False, None)
    assert feedback in rejected["feedback"]
    assert f"<feedback>\n{rejected['feedback']}\n</feedback>" in run.calls()[1].prompt


def test_output_that_never_passes_fails_the_job_with_no_judge_paid(bench):
    run = bench.run("function", says=["Twelve."] * 4)

    assert run.outcome == ("failed", "max_retries")
    assert "Give the total." in run.job.reason.message
    assert [each.model for each in run.calls()] == [*["sim-worker"] * 3, "sim-strong"]


def test_judge_is_shown_what_the_query_returned(bench):
    [verdict] = bench.run("sql", says=[QUERY]).calls("verdict")

    assert "1234" in verdict.prompt


def test_write_is_rejected_and_changes_nothing(bench, stock):
    before = stock.read_bytes()
    run = bench.run("sql", says=["DELETE FROM stock", QUERY])

    assert [each["accepted"] for each in run.events("verdict")] == [False, True]
    assert stock.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "context", "says"),
    [
        ("missing", None, "has no no_such_check"),
        ("own_tests", None, "no text under 'tests'"),
        ("own_tests", "tests", "no text under 'tests'"),
        ("own_tests", {"tests": ["assert True"]}, "no text under 'tests'"),
    ],
)
def test_validator_that_cannot_run_fails_the_job_before_any_call(bench, name, context, says):
    run = bench.run(name, context=context)

    assert (run.job.status, run.calls()) == ("failed", [])
    assert says in run.job.reason.message


def test_validator_that_returns_a_boolean_accepts_nothing_and_says_what_to_return(bench):
    run = bench.run("boolean", says=["The total is 12."])

    assert (run.job.status, run.roles) == ("failed", ["attempt"])
    assert "returned a bool. Return None" in run.job.reason.message
    run.assert_bill_is_true()


def test_database_that_is_away_spends_no_attempt(bench, stock):
    bench.run("sql", says=[QUERY])
    run = bench.begin("sql", says=[QUERY])
    away = stock.rename(stock.with_suffix(".away"))
    try:
        run.finish()
    finally:
        away.rename(stock)

    assert run.outcome == ("failed", "provider_error")
    assert run.resume().finish().outcome == ("succeeded", None)
    assert run.roles == ["attempt", "verdict"]
