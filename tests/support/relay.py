"""A TCP relay on loopback, in front of a test's own server, that loses replies on request."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    """Use it in a `with` block, and dial its `url`."""

    def __init__(self, target_url):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = ("127.0.0.1", urlsplit(target_url).port)
        self.sent = b""  # all that clients have sent
        self.swallow = 0  # this many replies are kept back, and their connections left open
        self.cuts = []  # in turn, a connection is cut just after each of these is replied
        self.lose = []  # in turn, a connection is cut in place of a reply that has each of these
        self.closing = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.closing = True
        self.shutdown()
        self.server_close()


class _Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client, muted = self.server, self.request, False
        with suppress(OSError), socket.create_connection(relay.target) as server:
            while not relay.closing:
                for source in select.select([client, server], [], [], 0.05)[0]:
                    if not (data := source.recv(65536)):
                        return
                    if source is client:
                        relay.sent += data
                        server.sendall(data)
                    elif muted or relay.swallow:
                        relay.swallow -= not muted
                        muted = True
                    elif relay.lose and relay.lose[0] in data:
                        relay.lose.pop(0)
                        return
                    elif relay.cuts and relay.cuts[0] in data:
                        client.sendall(b"".join(data.partition(relay.cuts.pop(0))[:2]))
                        return
                    else:
                        client.sendall(data)
