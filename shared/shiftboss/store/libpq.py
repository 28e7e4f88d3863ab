"""The two calls into libpq that a pipeline makes for every statement, made without letting go of
the GIL.

psycopg releases it for both, though neither waits. In a busy process each release wakes another
thread for nothing, and there were some 400 of them in a job.
"""

import sys
from collections.abc import Sequence
from ctypes import POINTER, PyDLL, c_char_p, c_int, c_void_p
from typing import Any

import psycopg
from psycopg.pq.abc import PGconn


def _load() -> Any:
    """None if psycopg has no compiled part, through which to reach the very libpq that it uses."""
    try:
        library = PyDLL(sys.modules[psycopg.pq.PGconn.__module__].__file__)
        library.PQisBusy.argtypes = [c_void_p]
        texts, nothing = POINTER(c_char_p), c_void_p
        arguments: list[Any] = [c_void_p, c_char_p, c_int, texts, nothing, nothing, c_int]
        library.PQsendQueryPrepared.argtypes = arguments
    except (OSError, AttributeError):
        return None
    return library


_library = _load()


def is_busy(conn: PGconn) -> bool:
    if _library is None:
        return bool(conn.is_busy())
    return bool(_library.PQisBusy(conn.pgconn_ptr))


def send_prepared(conn: PGconn, name: bytes, parameters: Sequence[bytes | None]) -> None:
    if _library is None:
        conn.send_query_prepared(name, parameters)
        return
    count, address = len(parameters), conn.pgconn_ptr
    texts = (c_char_p * count)(*parameters)
    if not _library.PQsendQueryPrepared(address, name, count, texts, None, None, 0):
        raise psycopg.OperationalError(conn.get_error_message())
