"""An HTTP API that counts its POSTs. It logs a lot, is unavailable at first, and notes a SIGTERM in a file."""

import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Counter(BaseHTTPRequestHandler):
    requests = posts = 0

    def answer(self):
        if self.path == "/exit":
            os._exit(7)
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
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Counter).serve_forever()
