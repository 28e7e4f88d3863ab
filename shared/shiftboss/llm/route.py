"""The way to a provider's host: direct, or through the proxy that the environment names."""

import urllib.request
from base64 import b64encode
from collections.abc import Iterable
from functools import cache

import httpx2
from httpcore2 import NetworkStream, ProxyError

from shiftboss.dialer import Dialer
from shiftboss.llm.http_reader import ResponseReader

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PORTS = {"http": 80, "https": 443}
Headers = Iterable[tuple[bytes, bytes]]


class Route:
    def __init__(self, address: str) -> None:
        self._url = httpx2.URL(address)
        self._proxy = _proxy_for(self._url)
        self._tls = cache(httpx2.create_ssl_context)  # slow to make, and often not needed
        login = self._proxy and self._proxy.raw_auth
        basic = b"Basic " + b64encode(b":".join(login)) if login else None
        self._for_proxy = [(b"Proxy-Authorization", basic)] if basic else []

    def open(self, dialer: Dialer) -> NetworkStream:
        first = self._proxy.url if self._proxy else self._url
        if first.scheme not in _PORTS:
            raise ProxyError(f"only http and https proxies can be used, not {first.scheme}")
        stream = dialer.connect_tcp(first.raw_host.decode(), first.port or _PORTS[first.scheme])
        try:
            if first.scheme == "https":
                stream = stream.start_tls(self._tls(), first.raw_host.decode())
            if self._proxy and self._url.scheme == "https":
                self._dig_tunnel(stream)
                stream = stream.start_tls(self._tls(), self._url.raw_host.decode())
        except BaseException:
            stream.close()
            raise
        return stream

    def head(self, request: httpx2.Request) -> bytes:
        url, target, headers = request.url, request.url.raw_path, request.headers.raw
        if self._proxy and url.scheme == "http":  # the proxy passes the request on by itself
            target, headers = b"http://" + url.netloc + target, [*headers, *self._for_proxy]
        return _head(request.method.encode(), target, headers)

    def _dig_tunnel(self, stream: NetworkStream) -> None:
        place = self._url.netloc if self._url.port else self._url.netloc + b":443"
        stream.write(_head(b"CONNECT", place, [(b"Host", place), *self._for_proxy]))
        response = ResponseReader()
        response.read(stream, head_only=True)
        if response.status >= 300:
            raise ProxyError(f"the proxy answered {response.status}")


def _head(method: bytes, target: bytes, headers: Headers) -> bytes:
    lines = [b"%s %s HTTP/1.1" % (method, target), *map(b": ".join, headers)]
    if len(b"".join([*lines, b"."]).splitlines()) > 1:
        raise ValueError("a header holds a line break")
    return b"\r\n".join([*lines, b"", b""])


def _proxy_for(url: httpx2.URL) -> httpx2.Proxy | None:
    """The proxy that HTTPS_PROXY, NO_PROXY and their kin choose."""
    proxies = urllib.request.getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or url.host in _LOOPBACK or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return httpx2.Proxy(chosen if "://" in chosen else f"http://{chosen}")
