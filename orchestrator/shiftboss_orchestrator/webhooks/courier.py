"""Drains the outbox. Each thread serves one receiver, so a slow one holds up only its own."""

import logging
import random
import threading
import time
from collections import Counter

from shiftboss.settings.schema import Webhooks
from shiftboss.store import outbox
from shiftboss.store.database import Database, DatabaseDown
from shiftboss_orchestrator.webhooks.post import post

log = logging.getLogger(__name__)

THREADS = 64  # the second half is kept for receivers that have no thread yet
THREADS_PER_RECEIVER = 8
TURN_SECONDS = 5.0  # then a thread gives up its place, in case another receiver waits for one
DEADLINE_SECONDS = 15.0
CLAIM_SECONDS = DEADLINE_SECONDS + 5
RETRY_SECONDS = tuple(min(2**n, 3600) for n in range(35))  # a day in all


class Courier:
    def __init__(self, db: Database, webhooks: Webhooks, only: str | None = None) -> None:
        """With `only`, send that one job's webhooks, and leave the others alone."""
        self._db = db
        self._webhooks = webhooks
        self._only = only
        self._threads: Counter[str] = Counter()  # by receiver
        self._lock = threading.Lock()

    def deliver_due(self) -> None:
        """Start on what is due, and wait for no receiver. For one caller at a time."""
        since = 0.0
        for _ in range(THREADS):
            with self._lock:
                threads = self._threads.copy()
            if threads.total() >= THREADS:
                return
            share = THREADS_PER_RECEIVER if threads.total() < THREADS / 2 else 1
            served = [receiver for receiver, count in threads.items() if count >= share]
            with self._db.read() as conn:
                due = outbox.first_due(conn, job_id=self._only, since=since, not_to=served)
            if due is None:
                return
            since = due.since
            if webhook := self._claim(due):
                self._start(due, webhook)

    def _claim(self, due: outbox.Due) -> outbox.Webhook | None:
        with self._db.write() as conn:
            return outbox.claim(conn, due.id, seconds=CLAIM_SECONDS)

    def _start(self, due: outbox.Due, webhook: outbox.Webhook) -> None:
        thread = threading.Thread(
            target=self._serve, args=(due, webhook), name="webhook", daemon=True
        )
        with self._lock:
            thread.start()
            self._threads[due.receiver] += 1

    def _serve(self, first: outbox.Due, webhook: outbox.Webhook) -> None:
        """Whatever goes wrong here, the claim runs out and the webhook is tried again."""
        until = time.monotonic() + TURN_SECONDS
        try:
            self._try(webhook)
            due: outbox.Due | None = first
            while due and time.monotonic() < until:
                due = self._next_after(due)
                if due and (claimed := self._claim(due)):
                    self._try(claimed)
        except DatabaseDown as error:
            log.debug("%s", error)
        except Exception:
            log.exception("A webhook could not be sent, and will be tried again.")
        finally:
            with self._lock:
                self._threads -= Counter([first.receiver])

    def _next_after(self, last: outbox.Due) -> outbox.Due | None:
        """Goes on from the last row, so as not to wade through another's backlog each time."""
        with self._db.read() as conn:
            return outbox.first_due(conn, job_id=self._only, since=last.since, to=last.receiver)

    def _try(self, webhook: outbox.Webhook) -> None:
        failure = post(webhook, self._webhooks, seconds=DEADLINE_SECONDS)
        again = failure and not failure.final and webhook.tries <= len(RETRY_SECONDS)
        with self._db.write() as conn:
            if again:
                delay = RETRY_SECONDS[webhook.tries - 1] * random.uniform(0.9, 1.1)
                outbox.retry(conn, webhook, seconds=delay)
            else:
                outbox.finish(conn, webhook.id)
        if failure and (webhook.tries == 1 or not again):
            subject = f"{webhook.id} of job {webhook.job_id}" if webhook.job_id else webhook.id
            fate = "will be tried for a day" if again else f"is given up at try {webhook.tries}"
            log.warning("Webhook %s %s: %s.", subject, fate, failure.cause)
