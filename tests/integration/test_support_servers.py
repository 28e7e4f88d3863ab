"""The crash tests prove nothing unless these servers really fail in the ways that they claim."""

from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from tests.support.servers import PostgresServer, RedisServer


def test_redis_comes_back_empty_or_as_it_was_at_a_snapshot(tmp_path):
    with RedisServer(tmp_path) as server:
        server.client.set("spent", 1)
        snapshot = server.save_snapshot()
        server.client.set("spent", 2)
        server.restart(snapshot)
        assert server.client.get("spent") == "1"
        server.restart()
        assert server.client.get("spent") is None
    assert not psutil.pid_exists(server.process.pid)


def test_frozen_redis_answers_nothing_until_thawed(tmp_path):
    with RedisServer(tmp_path) as server:
        server.freeze()
        with pytest.raises(redis.TimeoutError):
            redis.Redis.from_url(server.url, socket_timeout=0.1).ping()
        server.thaw()
        assert server.client.ping()


def test_postgres_keeps_commits_over_a_crash_and_leaves_nothing_behind(tmp_path):
    with PostgresServer(tmp_path) as server:
        url = server.new_database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
            (cluster,) = connection.execute("SHOW data_directory").fetchone()
        server.crash()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(url)
        server.restart()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT n FROM kept").fetchall() == [(7,)]
        postmaster = psutil.Process(server.process.pid)
        processes = [postmaster, *postmaster.children()]
    assert [process for process in processes if process.is_running()] == []
    assert not Path(cluster).exists()
