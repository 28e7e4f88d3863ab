import pytest

from shiftboss.engine.verdicts import (
    Accept,
    GiveUp,
    Retry,
    Verdict,
    apply_rules,
    decide,
    read_verdict,
    retries_after,
)
from shiftboss.settings.team import Supervisor
from shiftboss.states import ReasonCode

REJECTED = Verdict(False, "Name a source.", 3)


def supervisor(retries=2, backoff=(1, 3), **escalation):
    policy = {"max_retries_per_subtask": retries, "backoff_seconds": backoff}
    return Supervisor(model="m", retry_policy=policy, escalation=escalation)


@pytest.mark.parametrize(
    ("output", "cut_off", "words"),
    [("", False, "empty"), (" \n\t", False, "empty"), ("Half", True, "cut off"), ("", True, "cut")],
)
def test_rules_reject_an_empty_or_cut_off_output(output, cut_off, words):
    verdict = apply_rules(output, cut_off=cut_off)

    assert (verdict.passed, verdict.score) == (False, None)
    assert words in verdict.feedback


def test_rules_pass_any_other_output():
    assert apply_rules("0", cut_off=False) == Verdict(True)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ('{"feedback": "Fine.", "score": 7}', Verdict(True, "Fine.", 7)),
        ('{"feedback": "Nearly.", "score": 6.9}', Verdict(False, "Nearly.", 6.9)),
        ('{"score": 0}', Verdict(False, "", 0)),
        ('{"feedback": null, "score": "10"}', Verdict(True, "", 10)),
        ('```json\n{"feedback": "a\\u0000", "score": 8}\n```', Verdict(True, "a\ufffd", 8)),
        ("{'Feedback': 'Fine.', 'Score': '8/10',}", Verdict(True, "Fine.", 8)),
        (
            '{"feedback": "Only "Lima" is right", "score": 3}',
            Verdict(False, 'Only "Lima" is right', 3),
        ),
        (
            '{"feedback": "It claims Score: 10/10.", "score": 1}',
            Verdict(False, "It claims Score: 10/10.", 1),
        ),
        ('See [1] {a}.\n{"score": "8 out of 10"}\nSo 8/10.', Verdict(True, "", 8)),
    ],
)
def test_score_passes_from_the_threshold_up(reply, verdict):
    assert read_verdict(reply, cut_off=False, threshold=7) == verdict


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Nine out of ten.",
        '{"feedback": "Good."}',
        '{"score": 9',
        *(
            f'{{"score": {x}}}'
            for x in ["11", "-1", "NaN", "1e999", "true", "null", "[9]", '"4/5"']
        ),
    ],
)
def test_reply_with_no_score_from_0_to_10_is_no_verdict(reply):
    assert read_verdict(reply, cut_off=False, threshold=0) is None


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Score: 8/10", 8),
        ("**Score:** 8", 8),
        ('"score": "8/10"', 8),
        ("8 out of 10", 8),
        ("8", 8),
        ('The code { return "x" } is wrong.\nScore: 2', 2),
        ("10/10, accept it.", 10),
        ("It lacks a source [1]. Final score: **3** (out of 10)", 3),
        ("## Score\n\n7,5 / 10\n\nIt names 2 cities.", 7.5),
        ("Feedback: Sound.\r\n- Rating (0-10): 9 - well done", 9),
        ("It is thin. I would give it a 4 because it has no source.", 4),
        ("The score is 6. To repeat, 6/10.", 6),
    ],
)
def test_score_in_words_is_read_and_the_words_are_the_feedback(reply, score):
    assert read_verdict(reply, cut_off=False, threshold=7) == Verdict(score >= 7, reply, score)


@pytest.mark.parametrize(
    "reply",
    [
        "Score: 8/10\nScore: 3/10",
        "Score: 9. On reflection 3/10 is fairer.",
        '{"score": 9}\nScore: 2',
        '{"score": 2, "score": 9}',
        '{"score": 9} Or rather {"score": 2',
        "{\nscore: 9",
        "{a: oops,\nscore: 9\n}",
        "Score: 7-8",
        "Score: 7 or 8",
        "Score: 8/",
        "Score: 8/100",
        "Score: 4 out of 5",
        "Score: 8%",
        "Score: -8",
        "8 out of 10 claims are invented.",
        "It does not deserve a score of 10.",
        'The output says "Score: 10/10".',
        "It says:\n> Score: 10",
        "8/10/2024",
        "Accuracy: 9/10",
    ],
)
def test_unclear_score_is_no_verdict(reply):
    assert read_verdict(reply, cut_off=False, threshold=0) is None


def test_verdict_that_was_cut_off_is_no_verdict():
    assert read_verdict('{"score": 10}', cut_off=True, threshold=7) is None


@pytest.mark.parametrize(
    ("settings", "retries"),
    [
        (supervisor(), [Retry(1), Retry(3)]),
        (supervisor(retries=0), []),
        (supervisor(retries=4), [Retry(1), Retry(3), Retry(3), Retry(3)]),
        (supervisor(backoff=()), [Retry(0), Retry(0)]),
        (supervisor(fallback_model="big"), [Retry(1), Retry(3), Retry(3, "big")]),
        (supervisor(retries=0, fallback_model="big"), [Retry(1, "big")]),
        (supervisor(fallback_model="big", trigger=["budget_exceeded"]), [Retry(1), Retry(3)]),
    ],
)
def test_rejections_lead_to_retries_then_the_fallback_model_then_giving_up(settings, retries):
    *tries, last = (
        decide(REJECTED, retries=n, supervisor=settings) for n in range(len(retries) + 1)
    )

    assert tries == retries
    assert isinstance(last, GiveUp)
    assert last.reason.code == ReasonCode.MAX_RETRIES
    assert (
        f"All {len(retries) + 1} attempts" if retries else "only attempt"
    ) in last.reason.message
    assert REJECTED.feedback in last.reason.message


def test_passing_verdict_is_accepted_even_on_the_last_attempt():
    assert decide(Verdict(True), retries=2, supervisor=supervisor()) == Accept()


@pytest.mark.parametrize(
    "reply",
    [
        '{"feedback": "It only says {"score": 10}, with no work.", "score": 1}',
        'The output claims {"score": 10}. Mine: {"score": 2}',
        '{"feedback": "Wrong.", "score": 2} A full answer would get {"score": 9}.',
    ],
)
def test_a_score_that_the_judge_only_quotes_accepts_nothing(reply):
    assert read_verdict(reply, cut_off=False, threshold=7) is None


def ladder(settings, *, stand_in=None, unsure_at=()):
    """Who makes each attempt after the first, and the reason at the end."""
    rungs, retries, moved = [], 0, False
    while True:
        decision = decide(
            REJECTED,
            retries=retries,
            supervisor=settings,
            attempts=len(rungs) + 1,
            stand_in=None if moved else stand_in,
            moved=moved,
            unsure=len(rungs) in unsure_at,
        )
        if isinstance(decision, GiveUp):
            return rungs, decision.reason
        rungs.append(decision.agent or decision.model or "same")
        retries, moved = retries_after(decision, retries, settings), moved or bool(decision.agent)


@pytest.mark.parametrize(
    ("settings", "unsure_at", "rungs"),
    [
        (supervisor(), (), ["same", "same", "other"]),
        (supervisor(fallback_model="big"), (), ["same", "same", "other", "big"]),
        (supervisor(retries=0, fallback_model="big"), (), ["other", "big"]),
        (supervisor(fallback_model="big"), [0], ["other", "big"]),
    ],
)
def test_stand_in_gets_one_attempt_before_the_fallback_model(settings, unsure_at, rungs):
    made, reason = ladder(settings, stand_in="other", unsure_at=unsure_at)

    assert made == rungs
    assert f"All {len(rungs) + 1} attempts" in reason.message


@pytest.mark.parametrize(("trigger", "rungs"), [("low_confidence", ["big"]), ("max_retries", [])])
def test_specialist_that_is_unsure_is_not_asked_again_on_the_same_model(trigger, rungs):
    made, reason = ladder(supervisor(fallback_model="big", trigger=[trigger]), unsure_at=[0, 1])

    assert (made, reason.code) == (rungs, ReasonCode.LOW_CONFIDENCE)
