"""A model on loopback that plays one round for each request, in whichever API is asked."""

import gc
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.sources import wire

# Only turns a hang into a failure.
PATIENCE = 30
_APIS = {
    "/chat/completions": wire.chat,
    "/responses": wire.responses,
    "/messages": wire.anthropic,
    ":streamGenerateContent": wire.gemini,
    "/interactions": wire.interactions,
}


class ModelServer(ThreadingHTTPServer):
    """It has threads of its own, because a sync SDK's call blocks the test's event loop."""

    def __init__(self, *rounds):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rounds, self.requests = list(rounds), []
        # The client has closed a request whose round does not end.
        self.hung_up = threading.Event()
        self.closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


@contextmanager
def no_collections():
    """Or one that happens to run would close a request that was left open."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 2 * PATIENCE

    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        api = next(api for path, api in _APIS.items() if path in self.path)
        round = server.rounds.pop(0)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        with suppress(ConnectionError):
            for event in api(round, f"{server.server_port}_{len(server.requests)}"):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self._send(f"{name}data: {json.dumps(event)}\n\n")
            while round.end == "endless" and not server.closed.wait(0.01):
                self._send(f"data: {json.dumps(event)}\n\n")
            if round.end == "hang":
                self.rfile.read(1)
            else:
                if api is wire.chat and not round.unfinished:
                    self._send("data: [DONE]\n\n")
                self._send("")
        if round.end in ("hang", "endless"):
            server.hung_up.set()

    def _send(self, text):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(text.encode()), text.encode()))

    def log_message(self, *_):
        pass
