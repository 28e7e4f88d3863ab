"""`candidates: N`: attempts side by side in one chord, of which the callback keeps the best."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from shiftboss.testing import ScriptedReply
from tests.support.bench import agent, call, calling, in_turn, open_bench, score
from tests.support.user_tools import entry
from tests.support.waiting import wait_for

DONE = ("succeeded", None)
FIRST, SECOND, THIRD = STEPS = [f"attempt:t1:1:{n}" for n in (1, 2, 3)]
CALLBACK = "validate:t1:1"
REFUSED = ScriptedReply(status=400, error_code="invalid_request_error")
AGENTS = [
    agent("trio", candidates=3),
    agent("voters", candidates=3, validators=[{"pattern": r"Total: (\d+)"}]),
    agent("clerks", candidates=3, tools=["append", "send"]),
]
TOOLS = {
    "append": entry("append", side_effects=True),
    "send": entry("append_and_wait", side_effects=True),
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory, agents=AGENTS, tools=TOOLS) as bench:
        yield bench


def scripted(outputs, scores=()):
    return in_turn(attempt=outputs, verdict=map(score, scores))


def kept(run):
    return [each["candidate"] for each in run.events("verdict") if each["kept"]]


def queued(bench, run, queue):
    """The job's messages in a queue, each as its step, its group and its chord's body."""
    found = []
    for key in bench.redis.keys(f"{queue}*"):
        for message in map(json.loads, bench.redis.lrange(key, 0, -1)):
            (job_id, step), _, canvas = json.loads(base64.b64decode(message["body"]))
            if job_id == run.id:
                found.append((step, message["headers"]["group"], canvas["chord"]["args"][1]))
    return sorted(found)


def test_candidates_are_one_chord_and_only_the_last_to_end_calls_back(bench):
    run = bench.begin("trio")

    steps, groups, bodies = zip(*queued(bench, run, "agent.trio"), strict=True)
    assert (list(steps), len(set(groups)), set(bodies)) == (STEPS, 1, {CALLBACK})
    assert [run.deliver(step) for step in (THIRD, FIRST, SECOND)] == [False, False, True]
    assert [bench.deliver(run.id, step) for step in STEPS] == [False] * 3
    assert list(bench.ready(run.id)) == [CALLBACK]
    assert (run.finish().outcome, len(run.calls("attempt"))) == (DONE, 3)


def test_best_score_is_kept(bench):
    run = bench.run("trio", script=scripted(["Fair.", "Best.", "Poor."], [7, 9, 3]))

    [subtask] = run.job.subtasks
    assert (run.job.answer, subtask.score, subtask.attempts, kept(run)) == ("Best.", 9, 1, [2])
    assert [each["score"] for each in run.events("verdict")] == [7, 9, 3]
    run.assert_bill_is_true()


@pytest.mark.parametrize(("scores", "winner"), [([8, 8, 8], 2), ([9, 8, 8], 1), ([8, 8, 3], 1)])
def test_agreement_among_those_that_pass_breaks_a_tie(bench, scores, winner):
    outputs = ["Total: 11", "Total: 12", "I counted twice. Total: 12"]
    run = bench.run("voters", script=scripted(outputs, scores))

    assert (kept(run), run.job.answer) == ([winner], outputs[winner - 1])


def test_twins_are_judged_once_and_vote_twice(bench):
    run = bench.run("trio", script=scripted(["Eleven.", "Twelve.", "Twelve."], [8, 8]))

    assert (run.job.answer, len(run.calls("verdict"))) == ("Twelve.", 2)
    assert len(run.events("verdict")) == 3


def test_candidate_that_fails_a_validator_is_not_judged(bench):
    run = bench.run("voters", says=["Many.", "Total: 12", "Lots."])

    assert (run.job.answer, len(run.calls("verdict"))) == ("Total: 12", 1)


def test_all_try_again_from_the_best_of_the_rejected(bench):
    run = bench.run("trio", script=scripted(["Poor.", "Nearly.", "Bad."], [2, 6, 1]))

    assert (run.outcome, run.job.subtasks[0].attempts) == (DONE, 2)
    retries = [each.prompt for each in run.calls("attempt")[3:]]
    assert len(retries) == 3
    assert all("Nearly." in each and "worth 6" in each and "Poor." not in each for each in retries)


@pytest.mark.parametrize("failing", [1, 3])
def test_one_candidate_that_fails_leaves_the_others(bench, failing):
    outputs = ["Fair.", "Best."]
    outputs.insert(failing - 1, REFUSED)
    run = bench.run("trio", script=scripted(outputs, [7, 9]))

    assert (run.outcome, run.job.answer) == (DONE, "Best.")
    [failed] = run.events("candidate_failed")
    assert (failed["candidate"], failed["reason"]["code"]) == (failing, "provider_error")


def test_subtask_fails_once_all_its_candidates_have_and_can_be_resumed(bench):
    run = bench.run("trio", says=[REFUSED] * 3)
    assert (run.outcome, len(run.events("subtask_failed"))) == (("failed", "provider_error"), 1)

    assert run.resume().finish().outcome == DONE
    assert len(run.calls("attempt")) == 3


def test_cancel_and_resume_halfway_pays_for_no_candidate_twice(bench):
    run = bench.begin("trio", script=scripted(["Best.", "Fair.", "Poor."], [9, 7, 3]))
    run.deliver(FIRST)
    with ThreadPoolExecutor() as pool, bench.meter.hold(job=run.name) as reply:
        pool.submit(run.deliver, SECOND)
        reply.wait()
        run.cancel()
    assert (run.outcome, bench.ready(run.id)) == (("cancelled", None), {})

    run.resume().finish()
    assert (run.outcome, run.job.answer) == (DONE, "Best.")
    assert run.roles == [*["attempt"] * 3, *["verdict"] * 3]
    assert [each["output"] for each in run.events("attempt")] == ["Best.", "Fair.", "Poor."]
    run.assert_bill_is_true()


def test_resume_while_a_candidate_is_still_at_work_loses_none(bench):
    run = bench.begin("trio", script=scripted(["Poor.", "Best.", "Fair."], [3, 9, 7]))
    run.deliver(FIRST)
    with ThreadPoolExecutor() as pool, bench.meter.hold(1, job=run.name) as reply:
        pool.submit(run.deliver, SECOND)
        reply.wait()
        run.cancel()
        run.resume().finish()

    if run.job.status == "queued":
        run.resume()
    assert (run.finish().outcome, run.job.answer) == (DONE, "Best.")
    assert run.roles == [*["attempt"] * 3, *["verdict"] * 3]


def test_cancel_and_resume_among_the_verdicts_pays_for_none_twice(bench):
    run = bench.begin("trio", script=scripted(["Best.", "Fair.", "Poor."], [9, 7, 3]))
    with ThreadPoolExecutor() as pool, bench.meter.hold(job=run.name, role="verdict") as reply:
        pool.submit(run.finish)
        reply.wait()
        run.cancel()
    assert len(run.calls("verdict")) == 1

    assert run.resume().finish().job.answer == "Best."
    assert run.roles == [*["attempt"] * 3, *["verdict"] * 3]


@pytest.mark.parametrize("cap", [0.03, 0.045, 0.055, 0.06, 0.07, 0.09])
def test_tight_budget_holds_and_buys_no_candidate_unless_there_is_an_answer(bench, cap):
    says = ["One.", "Two.", "Three."]
    run = bench.run("trio", says=says, greedy=True, budget={"max_cost_usd": cap})

    assert run.outcome == (DONE if run.calls() else ("failed", "budget_exceeded"))
    assert run.calls() or cap < 0.06
    assert bench.meter.bill(job=run.name) <= cap * 1_000_000


def test_side_effect_is_made_once_among_candidates(bench):
    run = bench.run("clerks", tags="tool=append")

    assert (run.outcome, len(run.lines)) == (DONE, 1)
    told = [(e["candidate"], e["result"], e.get("repeat", False)) for e in run.events("tool")]
    assert told == [(n, "Wrote line 1.", n > 1) for n in (1, 2, 3)]


def test_candidate_waits_for_the_result_of_a_side_effect_that_another_is_making(bench):
    run = bench.begin("clerks", says=[calling(call("send", line="invoice"))] * 2)
    with ThreadPoolExecutor() as pool:
        pool.submit(run.deliver, FIRST)
        wait_for(lambda: run.lines, "the tool to start")
        run.deliver(SECOND)
        told_early = run.events("tool")
        run.release()

    assert (told_early, run.skip_the_wait().finish().outcome) == ([], DONE)
    assert [(each["status"], each["result"]) for each in run.events("tool")] == [
        ("ok", "Wrote line 1.")
    ] * 2
    assert (run.lines, len(run.calls("tool"))) == (["invoice"], 2)
