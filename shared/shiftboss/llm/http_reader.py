"""Reading one HTTP/1.1 response. The parser is llhttp, at a fraction of h11's cost."""

from httpcore2 import NetworkStream, ReadError
from httptools import HttpResponseParser

LARGEST_RESPONSE = 32 * 2**20
_READ_BYTES = 64 * 2**10
_KEPT = (b"content-encoding", b"retry-after", b"retry-after-ms")


class ResponseReader:
    """What has arrived so far stays readable if the rest never comes."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body = bytearray()
        self.keeps_alive = False  # so the connection can take another request
        self._is_whole = self._is_framed = False

    def read(self, stream: NetworkStream, *, head_only: bool = False) -> None:
        self._parser = HttpResponseParser(self)
        # They guard servers against smuggled requests, and would only cost us a paid reply.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        try:
            self._feed(stream, head_only)
        finally:
            del self._parser  # which refers back to this

    def _feed(self, stream: NetworkStream, head_only: bool) -> None:
        size = 0
        while not (self._is_whole or (head_only and self.status)):
            if not (data := stream.read(_READ_BYTES)):
                if self.status and not self._is_framed:
                    return  # such a body ends with the connection
                raise ReadError("the server closed the connection")
            if (size := size + len(data)) > LARGEST_RESPONSE:
                raise ReadError(f"the response is over {LARGEST_RESPONSE} bytes")
            try:
                self._parser.feed_data(data)
            except Exception:
                if not self._is_whole:
                    raise
                self.keeps_alive = False

    def on_message_begin(self) -> None:
        if self._is_whole:
            raise ReadError("more follows the response")
        self.headers, self._is_framed = [], False  # an interim response may have had its own

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in _KEPT:
            self.headers.append((name, value))
        elif name == b"transfer-encoding":
            self._is_framed |= b"chunked" in value.lower()
        elif name == b"content-length":
            self._is_framed = True

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # others only say that it is coming
            self.status = status

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        if self.status:
            self._is_whole, self.keeps_alive = True, self._parser.should_keep_alive()
