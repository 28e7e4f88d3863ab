"""Random jobs with people, nested teams and small caps, driven in a random order.

RANDOM_JOBS="0 500" plays that range of seeds.
"""

import os
import random

import pytest

from shiftboss.states import StepState
from tests.support.attended import HUMAN, NO_RETRY, begin, bench_with, clear, nested, team
from tests.support.audit import audit
from tests.support.bench import agent, call, calling, score

EVERY_TRIGGER = HUMAN | {"trigger": ["budget_exceeded", "max_retries", "low_confidence"]}
SENDER, GUARDED = agent("sender", tools=["send"]), agent("guarded", approval=True)
PAIR = agent("pair", tools=["send"], candidates=2)
TEAMS = {
    "plain": team("clerk", SENDER),
    "careful": team(PAIR, GUARDED, approve_plan=True, escalation=EVERY_TRIGGER),
    "turns": team("clerk", SENDER, mode="stepwise", retry_policy=NO_RETRY, max_subtasks=3),
    "stubborn": team("clerk", GUARDED, max_replans=1, retry_policy=NO_RETRY, escalation=HUMAN),
    "middle": team(nested("plain"), nested("turns"), validation={"final": True}),
    "top": team(nested("careful"), nested("plain", approval=True), escalation=EVERY_TRIGGER),
    "deep": team(nested("middle"), nested("stubborn"), max_replans=1, escalation=HUMAN),
    "walk": team(nested("stubborn"), PAIR, mode="stepwise", approve_plan=True, escalation=HUMAN),
}
SEEDS = range(*map(int, os.environ.get("RANDOM_JOBS", "0 12").split()))
MOST_MOVES = 600


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with bench_with(tmp_path_factory, TEAMS) as bench:
        yield bench


def moody(dice):
    def script(asked):
        if asked.role == "verdict":
            return score(3 if dice.random() < 0.3 else 9)
        if "escalate" in asked.tools and dice.random() < 0.15:
            return calling(call("escalate", reason="No figures."))
        if "send" in asked.tools and not asked.tool_results and dice.random() < 0.6:
            return calling(
                *(call("send", line=str(dice.random())) for _ in range(dice.randint(1, 2)))
            )
        return "" if dice.random() < 0.05 else None

    return script


class Player:
    """Plays the fleet, the people and the job's owner."""

    def __init__(self, bench, dice):
        self.dice, self.cap = dice, dice.choice([0.02, 0.05, 0.1, 0.2, 2])
        self.resumes, self.allowed = 3, set()
        self.run = begin(
            bench,
            dice.choice([*TEAMS, "top", "deep"]),
            tags=f"fan={dice.choice([1, 2, 2])} shape={dice.choice(['parallel', 'chain'])}",
            script=moody(random.Random(dice.random())),
            greedy=dice.random() < 0.5,
            budget={"max_cost_usd": self.cap},
        )

    def move(self):
        """False once the job is over for good."""
        run, dice = self.run, self.dice
        ready, pending = run.ready(), run.pending
        if not ready:
            self.check_at_rest(pending)
        if not (ready or pending):
            return self.resume()
        if self.resumes and dice.random() < 0.04:
            run.cancel()
        elif pending and (not ready or dice.random() < 0.3):
            self.decide(dice.choice(pending))
        else:
            run.deliver(dice.choice(ready))
        return True

    def check_at_rest(self, pending):
        job = self.run.job
        assert job.status == "waiting" if pending else job.status.final, self.run.steps
        assert job.cost.usd <= self.cap
        self.run.assert_bill_is_true()
        if job.status.final:
            assert all(step.state == StepState.STOPPED for step in self.run.steps)
            assert (job.reason is None) == (job.status in ("succeeded", "cancelled"))

    def more_money(self):
        self.cap += self.dice.choice([0, 0.03, 0.3])
        return {"max_cost_usd": self.cap}

    def resume(self):
        if not self.resumes or self.run.job.status == "succeeded":
            return False
        self.resumes -= 1
        self.run.resume(**self.more_money())
        return True

    def decide(self, approval):
        dice, fields = self.dice, {"budget": self.more_money()}
        choice = dice.choice([*approval.choices, "approve", "approve"])
        if choice == "retry":
            fields["feedback"] = "Once more."
        elif choice == "approve" and approval.kind == "tool":
            self.allowed.add(approval.details["arguments"]["line"])
        elif choice == "approve" and approval.kind == "escalation":
            takes_best = approval.details["best_output"] and dice.random() < 0.5
            fields["output"] = None if takes_best else "A person's own words."
        self.run.decide(choice, approval, **fields)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_job_ends_or_waits_for_a_person_with_a_true_bill(bench, seed, caplog):
    clear(bench)
    player = Player(bench, random.Random(seed))
    ended = not all(player.move() for _ in range(MOST_MOVES))

    crashes = [record for record in caplog.records if record.exc_info]
    assert not crashes, crashes[0].exc_text
    assert ended, player.run.steps
    lines = player.run.lines
    assert len(lines) == len(set(lines))
    assert set(lines) <= player.allowed
    assert audit(bench.db, bench.services.settings.redis_url) == []
