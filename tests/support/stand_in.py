"""An HTTP server on loopback that stands in for someone else's, within a `with` block."""

import threading
from http.server import ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    """A handler that should hang waits for `released`, which is set when the block ends."""

    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
