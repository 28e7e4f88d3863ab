"""The other end of forks.py: imports once, then forks a command for each request on stdin."""

import gc
import importlib.util
import json
import os
import runpy
import signal
import socket
import sys
import threading
from importlib import import_module

# None of these may read the environment, open a connection or start a thread on import.
PRELOADED = """
    shiftboss.client shiftboss.settings.loader typer
    shiftboss_ops.roles shiftboss_ops.startup shiftboss_orchestrator.api.app
    shiftboss_orchestrator.supervisor shiftboss_workers.attempt shiftboss_ops.celery_worker
    celery.backends.redis celery.worker.consumer celery.worker.components kombu.transport.redis
    psycopg rich.console rich.live rich.table sqlalchemy.dialects.sqlite
"""


def serve():
    """Returns only in a new process, with the arguments of its command."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return fork_and_report(*descriptors)
        for each in descriptors:
            os.close(each)
    os._exit(0)


def fork_and_report(line, *streams):
    """Stay behind as the command's parent, to send the test its pid and then its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with open(line, "rb", closefd=False) as reader:
        order = json.loads(reader.readline())
    if (pid := os.fork()) == 0:
        os.setsid()
        os.write(line, b"%8d" % os.getpid())
        os.close(line)
        become(order["cwd"], order["env"], streams)
        return order["arguments"]
    try:
        for each in streams:
            os.close(each)
        os.write(line, b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def become(cwd, env, streams):
    """Do what a new interpreter would have done with these."""
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if paths := env.get("PYTHONPATH"):
        sys.path[:0] = map(os.path.abspath, paths.split(os.pathsep))
        sys.modules.pop("sitecustomize", None)
        if importlib.util.find_spec("sitecustomize"):
            import_module("sitecustomize")


if __name__ == "__main__":
    gc.disable()
    for name in PRELOADED.split():
        import_module(name)
    assert threading.active_count() == 1, "A fork would lose the threads that an import started."
    assert "shiftboss_ops.terminal" not in sys.modules, "It looks at the streams on import."
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    gc.enable()
    sys.argv[1:] = serve()
    runpy.run_module("shiftboss_ops", run_name="__main__", alter_sys=True)
