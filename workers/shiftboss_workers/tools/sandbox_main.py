"""The script that the sandbox starts with. It can import only the standard library."""

import ast
import json
import linecache
import os
import resource
import site
import sys
import traceback
from types import ModuleType
from typing import Any

CODE, TESTS = "code.py", "tests.py"


def main() -> None:
    request = json.load(sys.stdin)
    empty, unused = os.pipe()
    os.close(unused)
    os.dup2(empty, 0)
    os.environ.clear()
    site.setquit()
    sys.argv = [CODE]
    os.write(request["reports"], b".")
    set_limits(request["memory_mb"], request["seconds"], request["threads"], request["file_bytes"])
    try:
        if request["tests"] is None:
            run_script(request["code"])
        else:
            run_tests(request["code"], request["tests"])
            os.write(request["reports"], request["proof"].encode())
    except SystemExit:
        raise
    except BaseException as error:
        if isinstance(error, MemoryError):
            os.write(2, b"Stopped at the memory limit of %d MB.\n" % request["memory_mb"])
        show(error)
        os._exit(1)


def set_limits(memory_mb: int, seconds: float, threads: int, file_bytes: int) -> None:
    limits = {
        resource.RLIMIT_AS: memory_mb * 2**20,
        resource.RLIMIT_CPU: int(seconds + 1) * (os.cpu_count() or 1),  # if the watcher is frozen
        resource.RLIMIT_NPROC: threads + 1,
        resource.RLIMIT_FSIZE: file_bytes,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }
    for kind, most in limits.items():
        _, given = resource.getrlimit(kind)
        most = most if given == resource.RLIM_INFINITY else min(most, given)
        resource.setrlimit(kind, (most, most))


def run_script(code: str) -> None:
    names = vars(new_module("__main__"))
    tree = parse(code, CODE)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, CODE, "exec"), names)
    if last:
        exec(compile(ast.Interactive([last]), CODE, "single"), names)


def run_tests(code: str, tests: str) -> None:
    module = new_module("solution")
    tree = parse(tests, TESTS)
    checks = compile(tree, TESTS, "exec")
    exec(compile(parse(code, CODE), CODE, "exec"), vars(module))
    sys.modules["__main__"], module.__name__ = module, "__main__"
    try:
        exec(checks, vars(module))
        run_defined(tree, vars(module))
    except SystemExit as leaving:
        frames = [frame for frame, _ in traceback.walk_tb(leaving.__traceback__)]
        by_unittest = frames[-1].f_globals.get("__name__") == "unittest.main"
        if leaving.code or not by_unittest or any(f.f_code.co_filename == CODE for f in frames):
            raise


def run_defined(tests: ast.Module, names: dict[str, Any]) -> None:
    """Tests that are only defined, as for pytest or unittest, would otherwise pass anything."""
    import asyncio
    import unittest

    def run(test: Any) -> None:
        if asyncio.iscoroutine(started := test()):
            asyncio.run(started)

    for node in tests.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith(
            "test"
        ):
            if node.name not in called_in(tests):
                run(names[node.name])
        elif isinstance(node, ast.ClassDef):
            kind = names[node.name]
            if issubclass(kind, unittest.TestCase):
                unittest.defaultTestLoader.loadTestsFromTestCase(kind).debug()
            elif node.name.startswith("Test"):
                for name in (each for each in vars(kind) if each.startswith("test")):
                    run(getattr(kind(), name))


def called_in(tests: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tests) if isinstance(node, ast.Name)}


def new_module(name: str) -> ModuleType:
    sys.modules[name] = ModuleType(name)
    return sys.modules[name]


def parse(source: str, name: str) -> ast.Module:
    lines = [f"{line}\n" for line in source.split("\n")]
    linecache.cache[name] = (len(source), None, lines, name)  # so that tracebacks quote it
    return ast.parse(source, name)


def show(error: BaseException) -> None:
    """Print the last few lines of the code and the tests that led to the error."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in (CODE, TESTS)]
    lines = [f"  {f.filename}, line {f.lineno}, in {f.name}: {f.line}\n" for f in frames[-5:]]
    heading = ["Traceback (most recent call last):\n"] if lines else []
    text = "".join(heading + lines + traceback.format_exception_only(error))
    os.write(2, text.encode(errors="replace"))


if __name__ == "__main__":
    main()
