"""The way to a provider's host: direct, or through the proxy that the environment names."""

import ssl
import threading
import urllib.request
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import httpx2
from httpcore2 import ConnectError, NetworkStream, ProxyError

from shiftboss.dialer import Dialer
from shiftboss.llm.http_reader import ResponseReader

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PORTS = {"http": 80, "https": 443}
Headers = Iterable[tuple[bytes, bytes]]


class Route:
    def __init__(self, address: str) -> None:
        self._url = httpx2.URL(address)
        self._named_proxy = _proxy_for(self._url)
        self._proxy = _usable(self._named_proxy) if self._named_proxy else None
        self._context: ssl.SSLContext | None = None
        self._lock = threading.Lock()
        login = self._proxy and self._proxy.raw_auth
        basic = b"Basic " + b64encode(b":".join(login)) if login else None
        self._for_proxy = [(b"Proxy-Authorization", basic)] if basic else []

    def open(self, dialer: Dialer) -> NetworkStream:
        if not self._named_proxy:
            return self._dial(dialer, self._url)
        if not self._proxy:  # its address may hold a password, so it is not shown
            variables = f"{self._url.scheme.upper()}_PROXY or ALL_PROXY"
            raise ProxyError(f"the proxy in {variables} is not an http or https URL")
        try:
            stream = self._dial(dialer, self._proxy.url)
        except Exception as error:
            raise ProxyError(f"no connection to the proxy: {error}") from None
        if self._url.scheme == "http":
            return stream
        with _closed_on_error(stream):
            self._dig_tunnel(stream)
            return stream.start_tls(self._tls(), self._url.raw_host.decode())

    def head(self, request: httpx2.Request) -> bytes:
        url, target, headers = request.url, request.url.raw_path, request.headers.raw
        if self._proxy and url.scheme == "http":  # the proxy passes the request on by itself
            target, headers = b"http://" + url.netloc + target, [*headers, *self._for_proxy]
        return _head(request.method.encode(), target, headers)

    def _dial(self, dialer: Dialer, url: httpx2.URL) -> NetworkStream:
        host = url.raw_host.decode()
        stream = dialer.connect_tcp(host, url.port or _PORTS[url.scheme])
        with _closed_on_error(stream):
            return stream.start_tls(self._tls(), host) if url.scheme == "https" else stream

    def _tls(self) -> ssl.SSLContext:
        """Slow to make, and often not needed. Calls that start together wait for the same one."""
        with self._lock:
            try:
                self._context = self._context or httpx2.create_ssl_context()
            except OSError as error:
                raise ConnectError(f"SSL_CERT_FILE cannot be read: {error}") from None
            return self._context

    def _dig_tunnel(self, stream: NetworkStream) -> None:
        place = _host_and_port(self._url)
        stream.write(_head(b"CONNECT", place, [(b"Host", place), *self._for_proxy]))
        response = ResponseReader()
        response.read(stream, head_only=True)
        if response.status >= 300:
            raise ProxyError(f"the proxy answered {response.status}")


@contextmanager
def _closed_on_error(stream: NetworkStream) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stream.close()
        raise


def _host_and_port(url: httpx2.URL) -> bytes:
    return url.netloc if url.port else b"%s:%d" % (url.netloc, _PORTS[url.scheme])


def _head(method: bytes, target: bytes, headers: Headers) -> bytes:
    lines = [b"%s %s HTTP/1.1" % (method, target), *map(b": ".join, headers)]
    if len(b"".join([*lines, b"."]).splitlines()) > 1:
        raise ValueError("a header holds a line break")
    return b"\r\n".join([*lines, b"", b""])


def _proxy_for(url: httpx2.URL) -> str | None:
    """The proxy that HTTPS_PROXY, NO_PROXY and their kin choose."""
    proxies = urllib.request.getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or url.host in _LOOPBACK:
        return None
    return None if urllib.request.proxy_bypass(_host_and_port(url).decode()) else chosen


def _usable(address: str) -> httpx2.Proxy | None:
    with suppress(ValueError, httpx2.InvalidURL):
        proxy = httpx2.Proxy(address if "://" in address else f"http://{address}")
        if proxy.url.scheme in _PORTS and proxy.url.host:
            return proxy
    return None
