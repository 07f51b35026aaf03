"""An MCP server made of plain functions, which answers calls side by side. Run with `-S`, it starts at once."""

import json
import os
import sys
import threading
import time

__all__ = ["IDEMPOTENT", "READS", "json", "os", "serve", "threading", "time", "tool"]

READS, IDEMPOTENT = {"readOnlyHint": True}, {"idempotentHint": True}
_TYPES = {str: "string", int: "integer"}
_tools = {}


def tool(hints):
    def add(function):
        names, defaults = function.__code__.co_varnames[: function.__code__.co_argcount], function.__defaults__ or ()
        properties = {name: {"type": _TYPES[function.__annotations__.get(name, str)]} for name in names}
        for name, default in zip(reversed(names), reversed(defaults), strict=False):
            properties[name]["default"] = default
        schema = {"type": "object", "properties": properties, "required": names[: len(names) - len(defaults)]}
        described = {"name": function.__name__, "description": function.__doc__ or "", "inputSchema": schema}
        _tools[function.__name__] = function, described | {"annotations": {} if callable(hints) else hints}

    return add(hints) if callable(hints) else add


def _result(method, params):
    if method == "initialize":
        about = {"name": "kit", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [described for _, described in _tools.values()]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    try:
        value, is_error = _tools[params["name"]][0](**params["arguments"]), False
    except Exception as error:
        value, is_error = str(error), True
    text = value if isinstance(value, str) else "ok" if value is None else json.dumps(value)
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def serve():
    def answer(message):
        reply = {"jsonrpc": "2.0", "id": message["id"], **_result(message["method"], message.get("params"))}
        os.write(1, json.dumps(reply).encode() + b"\n")

    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            threading.Thread(target=answer, args=[message], daemon=True).start()
