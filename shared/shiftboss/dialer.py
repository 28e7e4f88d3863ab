"""Connections under a wall-clock deadline.

A socket's timeout starts afresh at each read, so a trickling reply would never end. Here each
socket operation gets only the time that is left. Looking up the host's name is the one step that
can't be cut short: the system's resolver bounds it.
"""

import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import httpcore2

CONNECT_SECONDS = 10.0  # for each of the host's addresses
_WRITE_BYTES = 16 * 2**10


class AddressRefused(Exception):
    """The host has no address that may be dialled."""


class Dialer(httpcore2.SyncBackend):
    """For one request at a time. A name is resolved once, so what is checked is dialled."""

    def __init__(self, may_dial: Callable[[str, str], bool] = lambda host, address: True) -> None:
        self._may_dial = may_dial
        self._deadline = 0.0

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise httpcore2.TimeoutException("timed out")
        return left

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore2.NetworkStream:
        problem: Exception = AddressRefused(f"{host} has no address that may be dialled")
        for *_kind, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            if not self._may_dial(host, str(address[0])):
                continue
            seconds = min(self.time_left(), CONNECT_SECONDS)
            try:
                return _Stream(super().connect_tcp(str(address[0]), port, seconds), self)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
                problem = error
        raise problem


class _Stream(httpcore2.NetworkStream):
    def __init__(self, inner: httpcore2.NetworkStream, dialer: Dialer) -> None:
        self._inner = inner
        self._dialer = dialer

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._inner.read(max_bytes, self._dialer.time_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            self._inner.write(buffer[start : start + _WRITE_BYTES], self._dialer.time_left())

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore2.NetworkStream:
        secured = self._inner.start_tls(ssl_context, server_hostname, self._dialer.time_left())
        return _Stream(secured, self._dialer)

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)

    def close(self) -> None:
        self._inner.close()
