"""Asking the person at the terminal. It never blocks, so `run` goes on tending its fleet."""

import getpass
import os
import select
import sys
import termios
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any

from shiftboss.documents import Approval, Job
from shiftboss.errors import Conflict, InvalidRequest, Unavailable
from shiftboss.faults import checked
from shiftboss.inputs import Decision
from shiftboss_ops.cli.approval_text import choices_of, in_full, out_of_money
from shiftboss_ops.cli.options import given
from shiftboss_ops.cli.progress import Progress
from shiftboss_ops.cli.terminal import err, plain, say
from shiftboss_ops.task_files.numbers import read_number

STDIN = 0
LONGEST_LINE = 4095  # bytes; the terminal drops the rest without a word
LATER = "leave it for `shiftboss approvals`"

# Yields each prompt, is sent the line that was typed, and returns a decision's fields, if any.
Dialogue = Generator[str, str, dict[str, Any] | None]


class Asker:
    """One approval at a time, oldest first. The display holds still while a question is open."""

    def __init__(self, progress: Progress, decide: Callable[[str, Decision, str], None]) -> None:
        self._progress, self._decide = progress, decide
        self._present = os.isatty(STDIN) and os.isatty(sys.stderr.fileno())
        self._passed: set[str] = set()
        self._open: tuple[Approval, Dialogue] | None = None

    def attend(self, job: Job, pending: Sequence[Approval]) -> bool:
        """False if there is nothing that this person will decide."""
        if self._open and all(each.id != self._open[0].id for each in pending):
            self._close("\nIt no longer waits: someone else has decided, or the job has ended.")
        elif self._open:
            self._listen(*self._open)
        elif fresh := [each for each in pending if each.id not in self._passed]:
            if not (self._present and _in_the_foreground()):
                return False
            self._progress.hold()
            say(f"\n{in_full(fresh[0], job)}\n")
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
            self._conclude(approval, end.value)
        except InvalidRequest as error:
            self._ask_again(approval, error)
        except (EOFError, OSError):
            self._present = False
            self._close("\nThe input has ended, so nothing more is asked here.")

    def _conclude(self, approval: Approval, fields: dict[str, Any] | None) -> None:
        try:
            if fields:
                self._decide(approval.id, checked(Decision, fields), f"{_user()} at the terminal")
        except (InvalidRequest, Unavailable) as error:
            self._ask_again(approval, error)
        except Conflict as error:
            self._close(str(error))
        else:
            self._passed.add(approval.id)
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
        usd = _number((yield "The job's new cap in dollars (Enter keeps it): "), money=True)
        tokens = _number((yield "And in tokens (Enter keeps it): "), money=False)
        whole = None if tokens is None else int(tokens)
        fields["budget"] = given(max_cost_usd=usd, max_total_tokens=whole) or None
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
