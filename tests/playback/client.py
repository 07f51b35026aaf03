"""What the tests' agents import: a request, and an agent loop on any model API. It needs only the standard library."""

import json
import os
from urllib.request import Request, urlopen


def call(method, path, body=None, host="SHOP", **headers):
    """The reply's text, or the error's."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ[host + '_KEY']}"} | headers
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(os.environ[host + "_URL"] + path, data, headers, method=method), timeout=5) as reply:
            return reply.read().decode()
    except OSError as error:
        return f"Error: {error}"


def chat(tool, prompt="Charge Ada."):
    messages = [{"role": "user", "content": prompt}]
    while True:
        reply = call("POST", "/v1/chat/completions", {"model": "m", "messages": messages}, "MODEL")
        messages.append(said := json.loads(reply)["choices"][0]["message"])
        if not said.get("tool_calls"):
            return said["content"]
        messages += [{"role": "tool", "tool_call_id": each["id"], "content": tool()} for each in said["tool_calls"]]
