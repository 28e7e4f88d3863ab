"""What is known of each job once a run is over, from Shiftboss and from the outside witnesses."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select

from shiftboss.store.tables import approvals
from tests.chaos.orders import Order, Question
from tests.chaos.teams import assignment_in
from tests.support import user_tools
from tests.support.audit import call_rows

RESULT = re.compile(r"<<result (\w+) try=(\d+) ok=([01])>>")
SENT_BACK = "<last_plan>"


@dataclass(frozen=True)
class Case:
    order: Order
    job: dict  # as the API has it
    billed: list  # the meter's entries
    stranded_rows: list
    said: list  # by the person
    approvals: list  # their rows
    events: list  # only of a job with tools or people
    lines: list  # that its tools wrote

    @property
    def name(self):
        return f"{self.order.name} ({self.job['id']})"

    @property
    def ending(self):
        return self.job["status"], (self.job["reason"] or {}).get("code")

    @property
    def bill(self):
        return sum(call.micro_usd for call in self.billed)

    @property
    def tokens(self):
        return sum(call.input_tokens + call.output_tokens for call in self.billed)

    @cached_property
    def accepted(self):
        return {s["id"]: s["output"] for s in self.job["subtasks"] if s["status"] == "accepted"}

    @cached_property
    def bought(self):
        return Counter(map(question_of, self.billed))

    @cached_property
    def dropped(self):
        return Counter(question_of(call) for call in self.billed if call.dropped)

    @property
    def repeats(self):
        return self.bought - self.order.questions

    @cached_property
    def stranded(self):
        """A call's row does not name its turn."""
        return Counter(
            Question(row.role, row.subtask_id and own_name(row.subtask_id), row.attempt)
            for row in self.stranded_rows
        )

    def unexplained(self, questions):
        """Those that no drop accounts for, and no stranded call of the same step."""
        left = (questions - self.dropped).elements()
        return Counter(question._replace(turn=0) for question in left) - self.stranded

    def told(self, type):
        return [event["data"] for event in self.events if event["type"] == type]

    def decided(self, kind):
        return [each for each in self.said if each.approval["kind"] == kind]

    @property
    def vouched(self):
        """Each output that the person accepted: its subtask, and the calls billed until then."""
        for each in self.decided("escalation"):
            if each.approves:
                output = each.body.get("output") or each.approval["details"]["best_output"]
                yield each.approval["subtask"], output, each.calls_before


def own_name(subtask_id):
    """Without the subtasks above it. The meter knows no other, and no two in a job are alike."""
    return subtask_id.rpartition("/")[2]


def question_of(call):
    if call.role in ("plan", "synthesis"):
        parent = assignment_in(call.prompt)
        return Question(call.role, parent, parent and 1, int(SENT_BACK in call.prompt))
    turn = sum(message["role"] == "tool" for message in call.request["messages"])
    role = "attempt" if call.role == "tool" else call.role
    return Question(role, call.subtask, call.attempt, turn)


def read_cases(run):
    with run.fleet.db.read() as conn:
        asked = _grouped(conn.execute(select(approvals)), lambda row: row.job_id)
    billed = _grouped(run.meter.calls(), lambda call: call.job)
    rows = (row for row in call_rows(run.fleet.db) if row.id in run.stranded)
    stranded = _grouped(rows, lambda row: row.job_id)
    said = _grouped(run.person.said, lambda each: each.approval["job_id"])
    return [
        Case(
            order,
            run.fleet.job(id),
            billed[order.name],
            stranded[id],
            said[id],
            asked[id],
            events=run.fleet.trace(id)["events"] if order.rounds or order.choices else [],
            lines=user_tools.lines(run.fleet.folder, id),
        )
        for order in run.orders
        if (id := run.client.ids.get(order.name))
    ]


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
