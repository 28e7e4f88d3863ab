"""Real Redis, PostgreSQL and PgBouncer servers that a test owns, and so may crash."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import redis
from platformdirs import site_cache_path
from redis.backoff import NoBackoff
from redis.retry import Retry

from shiftboss.util.programs import fetch_package
from shiftboss_ops.embedded.redis_server import redis_program
from tests.support.waiting import wait_for

POSTGRES_FOLDERS = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
]


def free_port():
    """A loopback port below those that the kernel hands out, so it stays free over a restart."""
    for port in random.SystemRandom().sample(range(15_000, 32_000), 100):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("Found no free port on 127.0.0.1.")


class RedisServer:
    """A Redis on a port of its own, which keeps nothing unless told to `save_snapshot()`."""

    def __init__(self, folder, *options):
        self.folder = Path(folder)
        self._options = [str(option) for option in options]
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(
            self.url, decode_responses=True, socket_timeout=10, retry=Retry(NoBackoff(), 1)
        )
        self.process = None
        self._dump = self.folder / "dump.rdb"
        self._log = self.folder / "redis.log"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, snapshot=None):
        """Start empty, or with the contents of an earlier `save_snapshot()`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._dump.unlink(missing_ok=True)
        if snapshot is not None:
            self._dump.write_bytes(snapshot)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [
                    redis_program(),
                    "--bind",
                    "127.0.0.1",
                    "--port",
                    str(self.port),
                    "--save",
                    "",
                    *self._options,
                ],
                cwd=self.folder,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self._ready, "Redis to start")

    def kill(self):
        """End the server as a crash would, even if it is frozen."""
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.client.connection_pool.disconnect()

    def stop(self):
        self.kill()
        self._dump.unlink(missing_ok=True)

    def restart(self, snapshot=None):
        """Kill the server if it runs, and start it on the same port."""
        self.kill()
        self.start(snapshot)

    def save_snapshot(self):
        """The server's contents now, for a later `restart(snapshot)` to go back to."""
        self.client.save()
        return self._dump.read_bytes()

    def freeze(self):
        """Keep connections open but answer nothing, until `thaw()`."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _ready(self):
        assert self.process.poll() is None, f"Redis ended:\n{self._log.read_text()}"
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False


class PostgresServer:
    """A PostgreSQL cluster on a port of its own. Its data lasts until `stop()`.

    With `fsync`, a commit waits for the disk, as it does by default outside tests.
    """

    def __init__(self, folder, *, fsync=False):
        self.folder = Path(folder)
        self.port = free_port()
        self.process = None
        self._fsync = fsync
        self._cluster = None
        self._log = self.folder / "postgres.log"
        self._programs = postgres_programs()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self._cluster is None:
            self._create_cluster()
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if self._fsync else "off",
        }
        self.process = self._run("postgres", *(f"--{k}={v}" for k, v in settings.items()))
        wait_for(self._ready, "PostgreSQL to start", seconds=60)

    def crash(self):
        """Stop at once, with no checkpoint, so that the next start has to recover."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def restart(self):
        """Crash the server if it runs, and start it on the same port and data."""
        self.crash()
        self.start()

    def stop(self):
        """End the server and delete its data."""
        self.crash()
        if self._cluster is not None:
            shutil.rmtree(self._cluster, ignore_errors=True)
            self._cluster = None

    def new_database(self, options=""):
        """Create an empty database and return its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self._administer(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    @contextmanager
    def read_only(self):
        """Refuse every write, as in a failover.

        A connection that is opened meanwhile stays read-only afterwards, as one to the old
        primary would, so a client has to drop it.
        """
        self._configure("ALTER SYSTEM SET default_transaction_read_only = on", "on")
        self._administer("ALTER ROLE ALL SET default_transaction_read_only = on")
        try:
            yield
        finally:
            self._administer("ALTER ROLE ALL RESET default_transaction_read_only")
            self._configure("ALTER SYSTEM RESET default_transaction_read_only", "off")

    def _configure(self, statement, read_only):
        def took_effect():
            with psycopg.connect(self._url("postgres")) as connection:
                return connection.execute("SHOW transaction_read_only").fetchone() == (read_only,)

        self._administer(statement, "SELECT pg_reload_conf()")
        wait_for(took_effect, "PostgreSQL to read its settings again")

    def _administer(self, *statements):
        writable = "-c default_transaction_read_only=off"
        with psycopg.connect(self._url("postgres"), autocommit=True, options=writable) as admin:
            for statement in statements:
                admin.execute(statement)

    def _url(self, database):
        return f"postgresql://shiftboss@127.0.0.1:{self.port}/{database}"

    def _create_cluster(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self._cluster = _servers_folder("postgres", self.folder)
        options = ["--username=shiftboss", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        assert self._run("initdb", *options).wait() == 0, f"initdb failed:\n{self._log.read_text()}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._cluster, *arguments]
        return _run_unprivileged(command, self._cluster, self._log)

    def _ready(self):
        assert self.process.poll() is None, f"PostgreSQL ended:\n{self._log.read_text()}"
        return _answers(self._url("postgres"))


class PgBouncer:
    """In transaction mode, before the database at `database_url`. Clients dial its `url`."""

    def __init__(self, folder, database_url, *, connections):
        self._folder, self._server = Path(folder), urlsplit(database_url)
        self._connections, self._port = connections, free_port()
        self._log = self._folder / "pgbouncer.log"
        self.url = database_url.replace(f":{self._server.port}/", f":{self._port}/")

    def __enter__(self):
        self._home = _servers_folder("pgbouncer", self._folder)
        settings = self._home / "pgbouncer.ini"
        settings.write_text(
            "[databases]\n"
            f"* = host=127.0.0.1 port={self._server.port} user={self._server.username}\n"
            "[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self._port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {self._connections}\n"
        )
        settings.chmod(0o644)
        self.process = _run_unprivileged([pgbouncer_program(), settings], self._home, self._log)
        try:
            wait_for(self._ready, "PgBouncer to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def _ready(self):
        assert self.process.poll() is None, f"PgBouncer ended:\n{self._log.read_text()}"
        return _answers(self.url)


def _answers(database_url):
    with suppress(psycopg.OperationalError):
        psycopg.connect(database_url, connect_timeout=5).close()
        return True
    return False


def _account():
    """PostgreSQL and PgBouncer refuse to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _servers_folder(name, parent):
    """Another account cannot reach into pytest's folders, which are private to root."""
    account = _account()
    folder = tempfile.mkdtemp(prefix=f"shiftboss-{name}-", dir="/tmp" if account else parent)
    if account:
        os.chown(folder, account.pw_uid, account.pw_gid)
    return Path(folder).resolve()


def _run_unprivileged(command, folder, log_file):
    identity = {}
    if account := _account():
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    with log_file.open("a") as log:
        return subprocess.Popen(
            command,
            cwd=folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **identity,
        )


def pgbouncer_program():
    """None if it is not installed. Debian puts it where only root's PATH looks."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def postgres_programs():
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    installed = [f for pattern in POSTGRES_FOLDERS for f in sorted(Path("/").glob(pattern))[::-1]]
    for folder in on_path + installed:
        if (folder / "initdb").exists() and (folder / "postgres").exists():
            return folder
    # Root's own cache is closed to the account that will run the server.
    cache = site_cache_path("shiftboss") if os.geteuid() == 0 else None
    return fetch_package("postgresql", cache=cache)
