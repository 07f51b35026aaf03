"""A billing agent with one tool, which it retries. It knows nothing of Windtunnel. Usage: agent.py REQUEST"""

import json
import os
import sys
from http.client import HTTPException
from urllib.request import Request, urlopen

MODEL = "http://127.0.0.1:8401/v1/chat/completions"
PAYMENTS = "http://127.0.0.1:8402/v1/charges"
PARAMETERS = {"type": "object", "properties": {"invoice": {"type": "string"}, "cents": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "charge", "parameters": PARAMETERS}}]


def post(url: str, body: dict, headers: dict) -> dict:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    with urlopen(request, timeout=2) as reply:
        return json.load(reply)


def charge(invoice: str, cents: int) -> str:
    headers = {"Authorization": f"Bearer {os.environ['PAYMENTS_API_KEY']}"}
    # headers["Idempotency-Key"] = f"charge-{invoice}"
    for _ in range(3):
        try:
            return json.dumps(post(PAYMENTS, {"invoice": invoice, "cents": cents}, headers))
        except (OSError, HTTPException, ValueError) as error:
            failure = error
    return f"The charge may or may not have been made: {failure}"


messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    said = post(MODEL, {"model": "stand-in", "messages": messages, "tools": TOOLS}, {})["choices"][0]["message"]
    messages.append(said)
    if not said.get("tool_calls"):
        break
    for call in said["tool_calls"]:
        result = charge(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(said["content"])
