"""A Redis as people have it: behind TLS, with options in its URL, as a cluster, or shared."""

import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest
from kombu.exceptions import OperationalError

from shiftboss.budget.ledger import Ledger
from shiftboss.celery import Broker
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.store.database import Database
from shiftboss.store.redis_client import check_redis, check_suitable
from shiftboss_ops import redis_claim
from shiftboss_ops.doctor import run_checks
from shiftboss_ops.startup import prepared_database, storage
from tests.support.fleet import Fleet, team_settings
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_for

NEW_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
    "-keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """Its `tls_url` is for the product, and its `client` does without TLS."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    subprocess.run(NEW_CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    tls = f"--tls-port {port} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    with RedisServer(folder, *tls.split()) as server:
        server.tls_port, server.tls_url = port, f"rediss://127.0.0.1:{port}"
        server.trust = f"ssl_ca_certs={folder / 'cert.pem'}"
        yield server


def test_certificate_and_host_are_checked_by_celery_too(secure):
    misnamed = f"rediss://localhost:{secure.tls_port}?{secure.trust}"
    for url in secure.tls_url, misnamed:
        with pytest.raises(Unavailable, match="ssl_ca_certs"):
            check_redis(url)
        with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
            Broker(url).command("ping")
    for url in f"{secure.tls_url}?ssl_cert_reqs=CERT_NONE", f"{misnamed}&ssl_check_hostname=false":
        check_redis(url)
        Broker(url).command("ping")


def test_options_in_the_url_reach_every_connection_of_every_role(new_fleet, secure):
    secure.client.execute_command("ACL", "SETUSER", "boss", "on", ">p;s/+", "~*", "&*", "+@all")
    options = "db=2&client_name=ours&username=boss&password=p%3Bs%2F%2B&socket_timeout=5&protocol=3"
    more = "health_check_interval=30&retry_on_timeout=true"
    fleet = new_fleet(fleet={"redis_url": f"{secure.tls_url}?{secure.trust}&{options}&{more}"})
    fleet.spawn("flower", "--port", free_port())
    fleet.start()

    def clients():
        every = secure.client.client_list()
        ours = [each for each in every if each["laddr"].endswith(f":{secure.tls_port}")]
        return [each for each in ours if each["cmd"] in ("psubscribe", "brpop", "evalsha", "ping")]

    assert fleet.run("Compare. [[job=a]]")["status"] == "succeeded"
    wait_for(lambda: sum(each["psub"] != "0" for each in clients()) >= 3, "Flower to listen", 60)
    assert {(c["name"], c["db"], c["user"]) for c in clients()} == {("ours", "2", "boss")}


@pytest.mark.parametrize(
    ("query", "remedy"),
    [
        ("hunter2=1", "Use only: db, "),
        ("socket_timeout=hunter2", "Use a number of seconds"),
        ("ssl_cert_reqs=none", "Start it with rediss://"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_with_the_remedy(new_fleet, query, remedy):
    with pytest.raises(ConfigError, match=remedy) as caught:
        new_fleet(fleet={"redis_url": f"redis://127.0.0.1/0?{query}"})
    assert "hunter2" not in str(caught.value)


def test_no_script_asks_for_info(redis_server):
    with redis_server.client.monitor() as monitor:
        with closing(Ledger(redis_server.url, "a")) as ledger:
            ledger.load(1, {}, [])
        with closing(Ledger(redis_server.url, "a")) as ledger:
            assert ledger.epoch() == 1
        redis_server.client.echo("end")
        seen = []
        while (each := monitor.next_command())["command"] != "ECHO end":
            seen += each["command"].split()[:1] if each["client_type"] == "lua" else []
    assert "HSET" in seen and "INFO" not in seen


def redis_finding(fleet):
    return next(each for each in run_checks(fleet.config, offline=False) if each.subject == "Redis")


def test_a_cluster_is_refused_by_doctor_and_at_the_start(new_fleet, tmp_path):
    options = "--cluster-enabled", "yes", "--cluster-port", free_port()
    with RedisServer(tmp_path / "cluster", *options) as cluster:
        fleet = new_fleet(fleet={"redis_url": cluster.url})
        finding, started = redis_finding(fleet), fleet.command("up", "--port", fleet.port)
        with pytest.raises(ConfigError, match="is a cluster"):
            check_suitable(cluster.url.removesuffix("0") + "1")

    assert (finding.exit_status, started.returncode) == (2, 2)
    assert "is a cluster" in finding.message and "is a cluster" in started.stderr


def test_a_second_fleet_is_refused_only_while_the_first_runs(
    new_fleet, meter, redis_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(redis_claim, "KEPT_SECONDS", 1)
    monkeypatch.setattr(redis_claim, "RENEW_SECONDS", 0.05)
    first = new_fleet()
    with ExitStack() as stack:
        settings = team_settings(meter.url, fleet={"redis_url": redis_server.url})
        second = stack.enter_context(Fleet(tmp_path / "second", settings))
        with storage(first.settings, create=True), storage(first.settings, create=True):
            assert "another number" in redis_finding(second).message
            assert redis_finding(first).exit_status == 0
            with pytest.raises(ConfigError, match="another number"):
                stack.enter_context(storage(second.settings, create=True))
        stack.enter_context(storage(second.settings, create=True))


def test_a_copy_of_a_database_is_another_fleet(new_fleet, tmp_path):
    with closing(prepared_database(new_fleet().settings, create=True)) as db:
        original = redis_claim.identity_of(db)
    with closing(Database(f"sqlite:///{shutil.copy(db.file, tmp_path)}")) as copy:
        assert redis_claim.identity_of(copy) != original
