"""The A2A dialect of the LAD-A2A demo, translated to and from A2A 1.0 as JSON. The front and the link both use it.

It has 1.0's method names but no version header. Roles and states are in lower case, a part has a `type`, a message has
no id, a task is named by `taskId`, and a result is the bare task, with the agent's reply in its status.
"""

import uuid

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.text import json_or_text

NAME = "LAD dialect"
CARD_FIELDS = {"protocolVersions": ["1.0"]}
"""With `url`, what its clients look for on a card."""


class Translating(httpx2.AsyncBaseTransport):
    """Lets the SDK's 1.0 client call an agent that speaks the dialect."""

    def __init__(self, inner: httpx2.AsyncBaseTransport) -> None:
        self._inner = inner

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        asked = json_or_text((await request.aread()).decode())
        headers = [each for each in request.headers.multi_items() if each[0] not in ("a2a-version", "content-length")]
        translated = httpx2.Request(request.method, request.url, headers=headers, json=write_request(asked))
        response = await self._inner.handle_async_request(translated)
        match json_or_text((await response.aread()).decode()):
            case {"result": dict()} as reply:
                return httpx2.Response(response.status_code, json=read_response(reply, asked["method"]))
        return response


def is_its_card(card: Json) -> bool:
    return "protocolVersions" in card and not card.keys() & {"supportedInterfaces", "protocolVersion"}


def read_request(request: Json) -> Json:
    """As a 1.0 request, or None if it is not in the dialect. What is wrong with it is left for the SDK to find."""
    match request:
        case {"method": "SendMessage", "params": {"message": {"role": "user" | "agent"} as message}}:
            return request | {"params": request["params"] | {"message": _read_message(message)}}
        case {"method": "GetTask" | "CancelTask", "params": {"taskId": task_id}}:
            return request | {"params": request["params"] | {"id": task_id}}
    return None


def write_request(request: Json) -> Json:
    params = request["params"]
    written = {"message": _write_message(params["message"])} if "message" in params else {"taskId": params["id"]}
    return request | {"params": written}


def read_response(response: Json, method: str) -> Json:
    task = response["result"]
    if "status" not in task:
        return response | {"result": {"message": _read_message(task)}}
    status = task["status"] | {"state": f"TASK_STATE_{task['status']['state'].upper().replace('-', '_')}"}
    if said := status.get("message"):
        status["message"] = _read_message(said)
    read = {
        "id": task["id"],
        "contextId": task.get("contextId"),
        "status": status,
        "history": [_read_message(each) for each in task.get("history") or ()],
        "artifacts": [{"parts": [*map(_read_part, each["parts"])]} for each in task.get("artifacts") or ()],
    }
    return response | {"result": {"task": read} if method == "SendMessage" else read}


def write_response(response: Json) -> Json:
    if "result" not in response:
        return response
    task = response["result"].get("task", response["result"])
    parts = [part for artifact in task.get("artifacts", ()) for part in artifact["parts"]]
    said = {"role": "ROLE_AGENT", "parts": parts} if parts else task["status"].get("message")
    replies = [_write_message(said)] if said else []
    status = {"state": task["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")}
    written = {
        "id": task["id"],
        "contextId": task.get("contextId"),
        "status": status | ({"message": replies[0]} if replies else {}),
        "history": [*map(_write_message, task.get("history", ())), *replies],
    }
    return response | {"result": written}


def _read_message(message: Json) -> Json:
    parts = message.get("parts")
    read = {
        "role": f"ROLE_{message.get('role', 'agent').upper()}",
        "parts": [*map(_read_part, parts)] if isinstance(parts, list) else parts,
    }
    return {"messageId": str(uuid.uuid4()), **message, **read}


def _read_part(part: Json) -> Json:
    return {key: value for key, value in part.items() if key != "type"} if isinstance(part, dict) else part


def _write_message(message: Json) -> Json:
    return {
        "role": message["role"].removeprefix("ROLE_").lower(),
        "parts": [{"type": _type_of(part), **part} for part in message.get("parts", ())],
        **{key: message[key] for key in ("taskId", "contextId", "metadata") if key in message},
    }


def _type_of(part: Json) -> str:
    return next((kind for kind in ("text", "data") if kind in part), "file")
