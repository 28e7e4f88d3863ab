"""Following a job in the terminal, and asking the person there to decide its approvals."""

import getpass
import os
import select
import sys
import termios
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from shiftboss.api_types import Approval, Decision, Job, Trace, checked
from shiftboss.client import Client
from shiftboss.errors import Conflict, InvalidRequest, Unavailable
from shiftboss.states import Blocker, JobStatus
from shiftboss_ops.batch_files.requests import read_number
from shiftboss_ops.job_text import (
    choices_of,
    describe_approval,
    describe_event,
    is_notable,
    out_of_money,
    plan_table,
    status_of,
    unknown_outcomes,
    waiting_for,
)
from shiftboss_ops.terminal import err, plain, say, usd

IN_THE_TABLE = ("plan", "attempt")

STDIN = 0
LONGEST_LINE = 4095  # bytes; the terminal drops the rest without a word
LATER = "leave it for `shiftboss approvals`"

# Yields each prompt, is sent the line that was typed, and returns a decision's fields, if any.
Dialogue = Generator[str, str, dict[str, Any] | None]


class Progress:
    """A live table on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._last_event = 0
        self._spinner = Spinner("dots", "starting")
        self._picture: RenderableType = self._spinner
        self._live: Live | None = None
        self._held: list[tuple[str, str]] | None = None  # lines that came during a question
        self._writing = threading.RLock()

    def __enter__(self) -> Self:
        self.release()
        return self

    def __exit__(self, *_: object) -> None:
        if self._held is not None:
            say("")  # the cursor stands behind a prompt
            self.release()
        self._stop(erase=False)

    def say(self, line: str, style: str = "") -> None:
        """From any thread."""
        with self._writing:
            if self._held is None:
                say(line, style)
            else:
                self._held.append((line, style))

    def hold(self) -> None:
        """Leave the terminal to a question."""
        with self._writing:
            self._held = []
            self._stop(erase=True)

    def release(self) -> None:
        with self._writing:
            held, self._held = self._held, None
            for line in held or ():
                say(*line)
            if err.is_interactive:  # a new one, as the last would erase lines that it once had
                self._live = Live(self._picture, console=err)
                self._live.start()

    def _stop(self, *, erase: bool) -> None:
        if self._live:
            self._live.transient = erase
            self._live.stop()
            self._live = None

    def show(self, job: Job, trace: Trace) -> None:
        drawn = err.is_interactive
        for event in trace.events[self._last_event :]:
            in_table = event.type in IN_THE_TABLE or event.data.get("accepted")
            if (line := describe_event(event)) and (is_notable(event) or not (drawn and in_table)):
                routine = event.type == "tool" and event.data["status"] == "ok"
                self.say(line, "" if not drawn else "dim" if routine else "yellow")
        self._last_event = len(trace.events)
        if drawn:
            self._draw(job, trace)

    def _draw(self, job: Job, trace: Trace) -> None:
        self._spinner.update(text=Text.assemble(status_of(job), f", {usd(job.cost.usd)} so far"))
        parts: list[RenderableType] = ["", plan_table(job, trace.calls)] if job.subtasks else []
        self._picture = Group(*parts) if has_stopped(job) else Group(*parts, self._spinner)
        if self._live:
            self._live.update(self._picture)


def has_stopped(job: Job) -> bool:
    return job.status.final or job.status == JobStatus.WAITING


def follow(fleet: Client, job: Job) -> Job:
    """Show a job on a running fleet until it is over, or can only wait for a person."""
    say(f"Job {job.id}. Ctrl-C stops following it; the job goes on.")
    told: Blocker | None = None
    with Progress() as progress:
        while True:
            progress.show(job, trace := fleet.trace(job.id))
            if has_stopped(job):
                break
            job = fleet.get(job.id, wait=0.5)
            if job.blocked_on not in (None, told, Blocker.APPROVAL):
                say(f"The job waits on: {job.blocked_on}. `shiftboss status` says more.")
            told = job.blocked_on
    for line in unknown_outcomes(trace.events):
        say(line, "red")
    say_what_waits(fleet, job)
    return job


def say_what_waits(fleet: Client, job: Job) -> None:
    if job.status == JobStatus.WAITING:
        for line in waiting_for(fleet.approvals(job_id=job.id)):
            say(line)
        say(f"Once that is decided, `shiftboss watch {job.id}` follows the job again.")


class ApprovalPrompt:
    """One approval at a time, oldest first. The display holds still while a question is open.

    It never blocks, so `run` goes on restarting its processes.
    """

    def __init__(self, progress: Progress, decide: Callable[[str, Decision, str], None]) -> None:
        self._progress, self._decide = progress, decide
        self._present = os.isatty(STDIN) and os.isatty(sys.stderr.fileno())
        self._handled: set[str] = set()
        self._open: tuple[Approval, Dialogue] | None = None

    def poll(self, job: Job, pending: Sequence[Approval]) -> bool:
        """False if there is nothing that this person will decide."""
        if self._open and all(each.id != self._open[0].id for each in pending):
            self._close("\nIt no longer waits: someone else has decided, or the job has ended.")
        elif self._open:
            self._listen(*self._open)
        elif fresh := [each for each in pending if each.id not in self._handled]:
            if not (self._present and _in_the_foreground()):
                return False
            self._progress.hold()
            say(f"\n{describe_approval(fresh[0], job)}\n")
            self._ask(fresh[0])
        else:
            return False
        return True

    def _ask(self, approval: Approval) -> None:
        with suppress(termios.error):  # what was typed before the question is no answer to it
            termios.tcflush(STDIN, termios.TCIFLUSH)
        dialogue = _dialogue(approval)
        self._open = approval, dialogue
        _prompt(next(dialogue))

    def _listen(self, approval: Approval, dialogue: Dialogue) -> None:
        try:
            while _in_the_foreground() and select.select([STDIN], [], [], 0)[0]:
                _prompt(dialogue.send(_read_line()))
        except StopIteration as end:
            self._submit(approval, end.value)
        except InvalidRequest as error:
            self._ask_again(approval, error)
        except (EOFError, OSError):
            self._present = False
            self._close("\nThe input has ended, so nothing more is asked here.")

    def _submit(self, approval: Approval, fields: dict[str, Any] | None) -> None:
        try:
            if fields:
                self._decide(approval.id, checked(Decision, fields), f"{_user()} at the terminal")
        except (InvalidRequest, Unavailable) as error:
            self._ask_again(approval, error)
        except Conflict as error:
            self._close(str(error))
        else:
            self._handled.add(approval.id)
            self._close("")

    def _ask_again(self, approval: Approval, error: Exception) -> None:
        say(f"Nothing was decided. {error}", "yellow")
        self._ask(approval)

    def _close(self, words: str) -> None:
        say(words)
        self._open = None
        self._progress.release()


def _dialogue(approval: Approval) -> Dialogue:
    choices = choices_of(approval) | {"later": LATER}
    for name, meaning in choices.items():
        say(f"  {name:8} {meaning}")
    choice = None
    while choice is None:
        typed = (yield f"{', '.join(choices)}? ").strip().lower()
        choice = next((name for name in choices if typed and name.startswith(typed)), None)
    if choice == "later":
        return None
    fields: dict[str, Any] = {"decision": choice}
    if choice == "write":
        say("Type the output. End it with a line that holds only a dot.")
        lines = []
        while (line := (yield "")) != ".":
            lines.append(line)
        fields = {"decision": "approve", "output": "\n".join(lines)}
    elif choice != "approve":
        fields["feedback"] = (yield "Feedback (Enter for none): ").strip() or None
    if choice != "deny" and out_of_money(approval):
        cost = _number((yield "The job's new cap in dollars (Enter keeps it): "), money=True)
        tokens = _number((yield "And in tokens (Enter keeps it): "), money=False)
        whole = None if tokens is None else int(tokens)
        caps = {"max_cost_usd": cost, "max_total_tokens": whole}
        fields["budget"] = {name: cap for name, cap in caps.items() if cap is not None} or None
    return fields


def _number(typed: str, *, money: bool) -> float | None:
    try:
        return read_number(typed.strip(), money=money, separator=None) if typed.strip() else None
    except ValueError as error:
        raise InvalidRequest(f"The cap: {error}.") from None


def _prompt(text: str) -> None:
    err.print(plain(text, "bold"), end="", soft_wrap=True)


def _read_line() -> str:
    line = os.read(STDIN, 2 * LONGEST_LINE)
    if not line.endswith(b"\n"):
        raise EOFError
    if len(line) > LONGEST_LINE:
        raise InvalidRequest("The terminal may have cut that line short. Type shorter ones.")
    return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n")


def _in_the_foreground() -> bool:
    """A command in the background would be stopped for reading its terminal."""
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:  # a terminal that does not control this process
        return True


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
