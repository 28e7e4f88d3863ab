"""An HTTP transport whose timeout is a wall-clock deadline, and that knows what it has sent."""

import ssl
import urllib.request
from collections import deque
from collections.abc import Iterator

import httpcore2
import httpx2

from shiftboss.dialer import Dialer

# Servers close idle connections after as little as 2 s. A request that crossed such a close could
# not be told from one that was dropped after billing, so we let go first.
IDLE_SECONDS = 1.5
LARGEST_BODY = 32 * 2**20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS_READ = (b"content-encoding", b"retry-after", b"retry-after-ms")


class NoResponse(Exception):
    """A request ended without a whole response or an error status."""

    def __init__(self, reason: str, *, sent: bool, timed_out: bool) -> None:
        super().__init__(reason)
        self.sent = sent
        self.timed_out = timed_out


class Wire(httpx2.BaseTransport):
    """Serves one host, for any number of threads. The read timeout is taken as the deadline."""

    def __init__(self, address: str) -> None:
        url = httpx2.URL(address)
        self._tls = httpx2.create_ssl_context() if url.scheme == "https" else None
        self._proxy = _proxy_for(url)
        # A stack, where a shared pool would scan all its connections, under a lock, twice a call.
        self._idle: deque[_Line] = deque()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            line = self._idle.pop()
        except IndexError:
            line = _Line(self._tls, self._proxy)
        try:
            return line.exchange(request)
        finally:
            self._idle.append(line)

    def close(self) -> None:
        for line in self._idle.copy():
            line.pool.close()


class _Line:
    """One connection, reopened as needed, and the deadline of the request that is using it."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: httpcore2.Proxy | None) -> None:
        self._dialer = Dialer()
        self.pool = httpcore2.ConnectionPool(
            ssl_context=tls,
            proxy=proxy,
            keepalive_expiry=IDLE_SECONDS,
            network_backend=self._dialer,
        )
        self._sent = False

    def exchange(self, request: httpx2.Request) -> httpx2.Response:
        self._dialer.allow(request.extensions["timeout"]["read"])
        content = request.read()
        self._sent = False
        status, headers, body = 0, [], bytearray()
        try:
            with self.pool.stream(
                request.method,
                str(request.url),
                headers=request.headers.raw,
                content=self._noting_when_sent(content) if content else None,
            ) as response:
                status = response.status
                headers = [pair for pair in response.headers if pair[0].lower() in _HEADERS_READ]
                for chunk in response.iter_stream():
                    body += chunk
                    if len(body) > LARGEST_BODY:
                        raise httpcore2.ReadError(f"the response is over {LARGEST_BODY} bytes")
        except Exception as error:
            if status < 300:  # an error status is a refusal, even if its body never ends
                late = isinstance(error, httpcore2.TimeoutException)
                reason = str(error) or type(error).__name__
                raise NoResponse(reason, sent=self._sent or status > 0, timed_out=late) from None
        return httpx2.Response(status, headers=headers, content=bytes(body))

    def _noting_when_sent(self, content: bytes) -> Iterator[bytes]:
        yield content
        self._sent = True  # reached only once the last byte is written


def _proxy_for(url: httpx2.URL) -> httpcore2.Proxy | None:
    """The proxy that HTTPS_PROXY, NO_PROXY and their kin choose."""
    proxies = urllib.request.getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or url.host in _LOOPBACK or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxy = httpx2.Proxy(chosen if "://" in chosen else f"http://{chosen}")
    return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)
