"""A shop that takes orders over REST, GraphQL, JSON-RPC and MCP, and keeps its own count of them.

An agent says in headers which trial and which order a request is for. Windtunnel compares no such header.
"""

import json
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

SLOW_SECONDS = 0.5
TOOLS = [
    {"name": "order", "inputSchema": {"type": "object"}},
    {"name": "orders", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


@contextmanager
def serving(handle):
    """`handle(method, path, headers, body)` returns a status and JSON, or None to close the connection."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length") or 0))
            if (reply := handle(self.command, self.path, self.headers, json.loads(body or "null"))) is None:
                self.close_connection = True
                return
            self.send_response_only(reply[0])
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data := json.dumps(reply[1]).encode())))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Shop:
    def __init__(self):
        self.trouble = None
        """What goes wrong with each trial's first order, with no fault injected."""
        self.made = defaultdict(Counter)
        """By trial, how many times each order was made."""
        self._rows = defaultdict(list)
        self._replies = {}
        self._troubled = set()
        self._ids = count(1)
        self._lock = threading.Lock()

    def __call__(self, method, path, headers, body):
        rows = self._rows[headers["x-trial"]]
        if path == "/mcp":
            return self._mcp(method, headers, body)
        if path == "/cart":
            return 200, {"id": next(self._ids)}
        if method == "GET":
            return 200, rows
        if path == "/graphql":
            if body["query"].startswith("query"):
                return 200, {"data": {"orders": rows}}
            refusal = {"data": {"order": None}, "errors": [{"message": "Try later"}]}
            return self._order(headers, body["variables"], lambda row: {"data": {"order": row}}, refusal)
        if path == "/rpc":
            head = {"jsonrpc": "2.0", "id": body["id"]}
            if body["method"] == "listOrders":
                return 200, head | {"result": rows}
            refusal = head | {"error": {"code": -32005, "message": "Try later"}}
            return self._order(headers, body["params"], lambda row: head | {"result": row}, refusal)
        return self._order(headers, body, lambda row: row, {"ok": False, "error": "try_later"})

    def _mcp(self, method, headers, message):
        if method != "POST" or "id" not in message:
            return 202 if method == "POST" else 405, None
        head = {"jsonrpc": "2.0", "id": message["id"]}

        def text(value):
            return head | {"result": {"content": [{"type": "text", "text": json.dumps(value).strip('"')}]}}

        match message:
            case {"method": "initialize"}:
                about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "shop", "version": "1"}}
                return 200, head | {"result": about | {"capabilities": {"tools": {}}}}
            case {"method": "tools/list"}:
                return 200, head | {"result": {"tools": TOOLS}}
            case {"params": {"name": "orders"}}:
                return 200, text(self._rows[headers["x-trial"]])
            case {"params": {"name": "order", "arguments": fields}}:
                return self._order(headers, fields, text, text("Error: try later"))
        return 200, head | {"error": {"code": -32601, "message": "Method not found"}}

    def _order(self, headers, fields, wrap, refusal):
        trial = headers["x-trial"]
        key = headers["idempotency-key"] or fields.get("idempotency_key")
        with self._lock:
            trouble = None if trial in self._troubled else self.trouble
            self._troubled.add(trial)
            if trouble in ("refuses in a 200", "500 before the work"):
                return (200, refusal) if trouble == "refuses in a 200" else (500, "Oops")
            if not (key in self._replies and key and headers["x-keys"] == "honoured"):
                self.made[trial][headers["x-order"]] += 1
                self._replies[key] = {"id": f"ord_{next(self._ids)}", "item": fields["item"]}
                self._rows[trial].append(self._replies[key])
            row = self._replies[key] | {"request_id": f"req_{next(self._ids)}"}
        if trouble == "slow":
            time.sleep(SLOW_SECONDS)
        return {"500 after the work": (500, "Oops"), "closes after the work": None}.get(trouble, (200, wrap(row)))
