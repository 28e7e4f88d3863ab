"""The two routes of Hugging Face that a download uses, on loopback."""

import hashlib
import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

REPO = "tests/Tiny-Model"


class Hub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {
            "README.md": b"Not needed to run the model.",
            "config.json": b"{}",
            "model.safetensors": random.Random(0).randbytes(2_000_000),
        }
        self.ranges = True  # whether a Range header is honoured
        self.cut_after = None  # hang up after this many bytes of a file
        self.sent = []  # (name, first byte) for each file served


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name = self.path.removeprefix(f"/{REPO}/resolve/main/")
        if self.path == f"/api/models/{REPO}/tree/main":
            listing = [
                {"path": path, "size": len(data), "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
                for path, data in hub.files.items()
            ]
            self._reply(200, json.dumps(listing).encode())
        elif name in hub.files:
            asked = self.headers.get("Range", "bytes=0-")
            start = int(asked.removeprefix("bytes=").rstrip("-")) if hub.ranges else 0
            hub.sent.append((name, start))
            self._reply(206 if start else 200, hub.files[name][start:])
        else:
            self._reply(404, b"")

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_after])

    def log_message(self, *_):
        """Keep requests off standard error, which the tests read."""


@contextmanager
def model_hub():
    with Hub() as hub:
        thread = threading.Thread(target=hub.serve_forever, args=[0.02])
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()
