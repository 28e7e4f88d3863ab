"""The kernel probes each quiet connection, which is how one that a firewall dropped is found."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from shiftboss.celery import Broker
from shiftboss.store.database import Database, now
from shiftboss.store.redis_client import connect
from shiftboss.util.http_client import HttpClient
from shiftboss.util.network import IDLE_SECONDS
from tests.support.relay import Relay
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's socket table.")
ESTABLISHED, KEEPALIVE_TIMER, TICKS_PER_SECOND = "01", "02", 100


def assert_probed_soon(relay):
    def is_due_soon(timer):
        kind, ticks = timer.split(":")
        return kind == KEEPALIVE_TIMER and int(ticks, 16) <= IDLE_SECONDS * TICKS_PER_SECOND

    def all_are():
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        ours = [f"0100007F:{relay.server_address[1]:04X}", ESTABLISHED]
        timers = [row[5] for row in rows if row[2:4] == ours]
        return timers and all(map(is_due_soon, timers))

    wait_for(all_are, "a keep-alive timer on every connection", 5)


def through(relay, url):
    return url.replace(f":{urlsplit(url).port}", f":{relay.server_address[1]}")


def test_connections_to_redis_are_probed_and_celerys_too(redis_server):
    with Relay(redis_server.url) as relay:
        url = through(relay, redis_server.url)
        with connect(url) as ours, Broker(url).app.connection_for_read() as celerys:
            assert ours.ping() and celerys.default_channel.client.ping()
            assert_probed_soon(relay)


def test_connections_to_postgresql_are_probed(postgres):
    url = postgres.new_database()
    with Relay(url) as relay, closing(Database(through(relay, url))) as db, db.read() as conn:
        now(conn)
        assert_probed_soon(relay)


def test_a_call_that_waits_for_its_reply_is_probed(meter):
    with closing(HttpClient()) as client, ThreadPoolExecutor() as pool, Relay(meter.url) as relay:
        relay.swallow = 1
        pool.submit(client.request, "GET", f"{relay.url}/v1/models", {}, seconds=30)
        assert_probed_soon(relay)
