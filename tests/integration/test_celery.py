"""What `Broker.send` puts in Redis."""

import base64
import json
from contextlib import closing

import pytest

from shiftboss.celery import PRIORITY_STEPS, Broker, list_key
from shiftboss.engine.job import Step
from shiftboss.states import StepKind

PLAN = Step("job", StepKind.PLAN, "supervisor", 0)


@pytest.fixture
def broker(redis_server):
    with closing(Broker(redis_server.url)) as broker:
        yield broker


@pytest.fixture
def take(redis_server):
    def take(queue, priority):
        """The messages that wait, oldest first: each one's headers, arguments and canvas."""
        found = []
        while text := redis_server.client.rpop(list_key(queue, priority)):
            message = json.loads(text)
            arguments, keywords, canvas = json.loads(base64.b64decode(message["body"]))
            more = {
                "args": arguments,
                "kwargs": keywords,
                "sent_at": message["properties"]["sent_at"],
            }
            found.append(message["headers"] | canvas | more)
        return found

    return take


def attempt(subtask, priority=1, job="job", **input):
    return Step(job, StepKind.ATTEMPT, "agent.a", priority, subtask, 1, input)


@pytest.mark.parametrize("is_root", [True, False])
def test_first_task_bears_its_jobs_id_and_any_other_hangs_from_it(broker, take, is_root):
    broker.send([PLAN], now=5, as_roots=is_root)

    [sent] = take("supervisor", 0)
    assert (sent["task"], sent["args"], sent["kwargs"]) == ("shiftboss.plan", ["job", "plan"], {})
    assert (sent["id"] == "job", sent["root_id"]) == (is_root, "job")
    assert sent["parent_id"] == (None if is_root else "job")
    assert (sent["sent_at"], sent["group"], sent["chord"]) == (5, None, None)


def test_each_subtasks_attempts_are_a_chord_whose_callback_validates_them(broker, take):
    steps = [attempt("t1", candidate=1), attempt("t1", candidate=2), attempt("t2")]

    broker.send([*steps, attempt("t2", job="other")], now=5)

    sent = take("agent.a", 1)
    assert [(each["args"], each["chord"]["args"]) for each in sent] == [
        (["job", "attempt:t1:1:1"], ["job", "validate:t1:1"]),
        (["job", "attempt:t1:1:2"], ["job", "validate:t1:1"]),
        (["job", "attempt:t2:1"], ["job", "validate:t2:1"]),
        (["other", "attempt:t2:1"], ["other", "validate:t2:1"]),
    ]
    groups = [each["group"] for each in sent]
    assert all(groups) and groups[0] == groups[1] and len(set(groups)) == 3
    assert len({each["id"] for each in sent}) == 4
    for each in sent:
        callback, job = each["chord"], each["args"][0]
        assert (each["task"], callback["task"]) == ("shiftboss.attempt", "shiftboss.validate")
        assert (each["root_id"], each["parent_id"]) == (job, job)
    assert take("supervisor", 1) == []


def test_callback_is_sent_only_by_the_attempt_that_made_its_step_ready(broker, take):
    broker.send([attempt("t1")], now=5)
    [sent] = take("agent.a", 1)
    request = type("Request", (), {"id": sent["id"], "chord": sent["chord"]})

    for result in False, RuntimeError("It crashed."), True:
        assert take("supervisor", 1) == []
        broker.app.backend.on_chord_part_return(request, "SUCCESS", result)

    [callback] = take("supervisor", 1)
    assert (callback["args"], callback["root_id"]) == (["job", "validate:t1:1"], "job")
    assert callback["parent_id"] == sent["id"]


def test_each_priority_has_a_list_of_its_own_and_a_queues_length_counts_all(broker, take):
    priorities = range(len(PRIORITY_STEPS))

    broker.send([attempt(f"t{n}", n) for n in priorities], now=5)

    assert broker.lengths(["agent.a", "supervisor"]) == {"agent.a": 4, "supervisor": 0}
    for n in priorities:
        assert [each["args"][1] for each in take("agent.a", n)] == [f"attempt:t{n}:1"]


def test_deferred_attempt_waits_last_but_its_callback_keeps_the_jobs_priority(broker, take):
    broker.send([attempt("t1", 1).deferred()], now=5)

    [sent] = take("agent.a", 3)
    options = sent["chord"]["options"]
    assert (options["queue"], options["priority"]) == ("supervisor", PRIORITY_STEPS[1])


def test_sending_leaves_nothing_in_redis_but_the_messages(broker, redis_server):
    broker.send([PLAN, attempt("t1")], now=5)

    assert set(redis_server.client.keys()) == {list_key("supervisor", 0), list_key("agent.a", 1)}


@pytest.mark.parametrize("step", [PLAN, attempt("t1")], ids=["task", "chord"])
def test_sending_goes_on_after_redis_has_restarted(broker, redis_server, step):
    lane = step.queue, step.priority
    broker.send([step], now=0)
    redis_server.kill()
    for _ in range(12):  # more than Celery's pool has connections
        broker.send([step], now=1)
    redis_server.start()
    broker.send([step], now=2)

    assert broker.oldest_messages([lane]) == {lane: 2}
