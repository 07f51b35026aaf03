"""An HTTP API that counts its POSTs. It logs a lot, is unavailable at first, and notes a SIGTERM in a file."""

import os
import signal
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

TROUBLES = {
    "/drop": lambda: None,
    "/pause": lambda: time.sleep(0.3),
    "/stall": lambda: time.sleep(4),
    "/hang": lambda: time.sleep(3600),
    "/exit": lambda: os._exit(7),
    "/exit-slowly": lambda: (time.sleep(0.3), os._exit(7)),
    "/close-slowly": lambda: (time.sleep(0.3), server.server_close(), time.sleep(3600)),
}
"""What it does once it has dropped the connection of a request for this path."""


class Counter(BaseHTTPRequestHandler):
    requests = posts = 0

    def answer(self):
        if self.path in TROUBLES:
            self.connection.shutdown(socket.SHUT_RDWR)
            TROUBLES[self.path]()
            return
        print("x" * 100_000, flush=True)
        Counter.requests += 1
        Counter.posts += self.command == "POST"
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(503 if Counter.requests < 3 else 200)
        self.end_headers()
        self.wfile.write(b'{"posts": %d}' % Counter.posts)

    do_OPTIONS = do_POST = answer


signal.signal(signal.SIGTERM, lambda *_: sys.exit(Path(f"stopped-{os.getpid()}").touch()))
Path(f"started-{os.getpid()}").touch()
server = HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Counter)
server.serve_forever()
