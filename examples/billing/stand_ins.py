"""Stand-ins for a model and a payment API, to try `record` and `--live` on. `test` does not need them.

The model is no language model: it asks for one charge, and reports the result.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

charges: dict[object, dict] = {}


def complete(request: dict) -> dict:
    last = request["messages"][-1]
    if last["role"] == "tool" and "succeeded" in last["content"]:
        message = {"role": "assistant", "content": "I charged $5.00 for invoice 1042."}
    else:
        function = {"name": "charge", "arguments": json.dumps({"invoice": "1042", "cents": 500})}
        call = {"id": f"call_{len(request['messages'])}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"choices": [{"index": 0, "message": message}]}


def charge(request: dict, key: object) -> dict:
    if key not in charges:
        charges[key] = {"id": f"ch_{len(charges) + 1:04}", "status": "succeeded", **request}
        print("charged", charges[key], flush=True)
    return charges[key]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Idempotency-Key"] or object()
        body = json.dumps(charge(request, key) if self.path == "/v1/charges" else complete(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


model, payments = (ThreadingHTTPServer(("127.0.0.1", port), Handler) for port in (8401, 8402))
threading.Thread(target=model.serve_forever, daemon=True).start()
print("The model is at port 8401, and the payment API at 8402.", flush=True)
payments.serve_forever()
