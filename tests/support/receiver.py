"""A webhook receiver on loopback, which keeps what it is sent."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from standardwebhooks import Webhook

from tests.support.stand_in import StandIn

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


class Receiver(StandIn):
    """Gives its `replies` in turn, then 200. A reply is a status, or a function of the handler."""

    def __init__(self, *replies, tls=None):
        super().__init__(_Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.replies = list(replies)
        self.deliveries = []
        self.connections = 0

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
