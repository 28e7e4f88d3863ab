import sys
import threading

from shiftboss.core.states import StepKind
from shiftboss.store.steps import Step
from shiftboss.transport import Broker, list_key
from tests.support.waiting import wait_for


def test_many_threads_can_send_groups_of_chords_at_once(redis_server):
    broker, together = Broker(redis_server.url), threading.Barrier(100)
    steps = [Step("job", StepKind.ATTEMPT, "agent.a", 1, f"t{n}", 1) for n in range(3)]

    def send():
        together.wait()
        broker.send(steps, now=0)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that the threads are all inside Celery together
    try:
        for _ in range(100):
            threading.Thread(target=send, daemon=True).start()
        wait_for(lambda: redis_server.client.llen(list_key("agent.a", 1)) == 300, "every message")
    finally:
        sys.setswitchinterval(usual)
