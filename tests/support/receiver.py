"""A webhook receiver on loopback, which keeps what it is sent."""

import base64
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a key that only the tests use...").decode()


@dataclass(frozen=True)
class Delivery:
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Gives its `replies` in turn, then 200. A reply is a status, or a function of the handler."""

    request_queue_size = 128

    def __init__(self, *replies, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = list(replies)
        self.deliveries = []
        self.connections = 0
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def verify_request(self, *_):
        self.connections += 1
        return True


def hang(handler):
    handler.server.released.wait()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            reply = self.server.replies.pop(0)
        except IndexError:
            reply = 200
        self.server.deliveries.append(Delivery(self.path, headers, body))
        with suppress(OSError):
            if callable(reply):
                reply(self)
            else:
                self.send_response(reply)
                self.send_header("location", "/elsewhere")
                self.end_headers()

    def log_message(self, *_):
        pass
