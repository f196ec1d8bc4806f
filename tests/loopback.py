"""Serves an ASGI app on a free port of this machine."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def served(app, port=0):
    """Yields its URL. The socket listens at once, so nobody has to wait for the server."""
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=0)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
