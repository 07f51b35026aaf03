"""Stands in for an API that keeps each POST, and lists them on a GET. Usage: stand_in.py PORT

Like Stripe it honours Idempotency-Key, and like Zernio it refuses a post whose content it already has.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

kept: dict[object, dict] = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(200, list(kept.values()))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/v1/posts" and any(each["body"] == body for each in kept.values()):
            self.reply(409, {"error": "Duplicate content"})
        else:
            key = self.headers["Idempotency-Key"] or object()
            self.reply(200, kept.setdefault(key, {"id": str(len(kept) + 1), "body": body}))

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
