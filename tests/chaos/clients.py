"""The API's two users: one submits jobs, and one decides approvals, both through every fault."""

import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import httpx2

TRIES, SECONDS_PER_TRY, SECONDS_BETWEEN_TRIES = 400, 1.5, 0.2
SECONDS_BETWEEN_LOOKS = 0.4


class Persistent:
    """A thread that sends each request until the API acknowledges it."""

    def __init__(self, url):
        self.resent = 0
        self.refusals = []
        self._http = httpx2.Client(base_url=url, timeout=SECONDS_PER_TRY, trust_env=False)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._http.close()

    def _try(self, what, method, path, body=None):
        with suppress(httpx2.TransportError):
            response = self._http.request(method, path, json=body)
            if response.is_success:
                return response.json()
            if response.status_code != 503:
                self.refusals.append(f"{what} got {response.status_code}.")
        return None

    def _post(self, what, path, body):
        for _ in range(TRIES):
            if answer := self._try(what, "POST", path, body):
                return answer
            self.resent += 1
            if self._stopped.wait(SECONDS_BETWEEN_TRIES):
                break
        return None


class Submitter(Persistent):
    def __init__(self, url, orders):
        super().__init__(url)
        self.ids = {}  # of acknowledged jobs, by name
        self.ordered = {}  # their orders, by id
        self._orders = orders
        self.allowed = 0

    def allow(self, count):
        """Let the first `count` orders through."""
        self.allowed = count

    def _run(self):
        for number, order in enumerate(self._orders):
            while not self._stopped.wait(0.02) and number >= self.allowed:
                pass
            if self._stopped.is_set():
                return
            if not (receipt := self._post(order.name, "/v1/jobs", order.request)):
                return
            self.ids[order.name], self.ordered[receipt["id"]] = receipt["id"], order


@dataclass(frozen=True)
class Said:
    approval: dict  # as the person saw it
    body: dict
    calls_before: int  # how many of the job's calls were on the bill by then

    @property
    def approves(self):
        return self.body["decision"] == "approve"


class Person(Persistent):
    """Makes the choices that each order names, and denies whatever else is asked."""

    def __init__(self, url, ordered, meter):
        super().__init__(url)
        self.said = []
        self.busy = False  # with a decision that is not yet acknowledged
        self._ordered, self._meter = ordered, meter
        self._asked = Counter()

    def _run(self):
        """What has been seen is decided when its time comes, whether the API is up or not."""
        seen = {}
        while not self._stopped.wait(SECONDS_BETWEEN_LOOKS):
            listed = self._try("The list of approvals", "GET", "/v1/approvals")
            for approval in listed["approvals"] if listed else ():
                seen.setdefault(approval["id"], (approval, time.monotonic()))
            for approval, since in list(seen.values()):
                order = self._ordered.get(approval["job_id"])
                if order and time.monotonic() - since >= order.ponder:
                    self._decide(order, approval)
                    del seen[approval["id"]]

    def _decide(self, order, approval):
        subtask = approval["subtask"]
        left = order.approval_requests.get(subtask, ())[self._asked[order.name, subtask] :]
        self._asked[order.name, subtask] += 1
        body = _body(left[0] if left else "deny", subtask)
        self.busy = True
        self.said.append(Said(approval, body, len(self._meter.calls(job=order.name))))
        self._post(f"A decision for {order.name}", f"/v1/approvals/{approval['id']}", body)
        self.busy = False


def _body(choice, subtask):
    if choice == "write":
        return {"decision": "approve", "output": f"<<result {subtask} try=0 ok=0>> My own."}
    return {"decision": choice} | ({} if choice == "approve" else {"feedback": "Not like this."})
