"""OpenAI's Responses API. Each request carries the whole conversation, so the provider need store nothing."""

import json
from collections.abc import Iterator, Sequence

from windtunnel.components.models.api import (
    Completion,
    Tokens,
    Tool,
    ToolCall,
    ToolResult,
    ToolUse,
    object_with,
    tagged,
    text_of,
)
from windtunnel.components.models.openai_style import OpenAIStyle, data_url, must_call, tokens_under
from windtunnel.components.models.streams import Assembler, named_event, pieces
from windtunnel.core.base import Json
from windtunnel.core.reply import Part
from windtunnel.core.text import as_text, json_or_text

_CALLS = ("function_call", "custom_tool_call")
_CALL = tagged("function_call", object_with("name", name={"type": "string"}))
_MESSAGE = tagged("message", object_with("content", content={"type": "array", "items": object_with()}))
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(OpenAIStyle):
    name = "responses"
    title = "Responses"
    path = "/responses"
    counting_path = "/input_tokens"
    reply_schema = object_with(
        "output", output={"type": "array", "items": {"allOf": [object_with("type"), _CALL, _MESSAGE]}}
    )

    def request(self, instructions: str, history: list[Json], tools: list[Json]) -> dict[str, Json]:
        optional = {"instructions": instructions, "tools": tools}
        stateless = {"store": False, "include": ["reasoning.encrypted_content"]}
        return {"input": history, **stateless} | {key: value for key, value in optional.items() if value}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        # Strict is the default here, and it makes every optional argument required.
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def echo(self, reply: Json, calls: Sequence[ToolCall]) -> list[Json]:
        tidied = ({"call_id": call.id, "arguments": as_text(call.arguments)} for call in calls)
        return [item | next(tidied) if item["type"] in _CALLS else item for item in reply["output"]]

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        return [
            {
                "type": "function_call_output",
                "call_id": each.call_id,
                "output": [_block(part) for part in each.parts] if each.has_images else each.text,
            }
            for each in results
        ]

    def read(self, reply: Json) -> Completion:
        messages = [item for item in reply["output"] if item["type"] == "message"]
        final = [item for item in messages if item.get("phase") != "commentary"] or messages
        texts = (
            "".join(as_text(part.get("text") or part.get("refusal") or "") for part in each["content"])
            for each in final
        )
        calls = [_tool_call(item) for item in reply["output"] if item["type"] in _CALLS]
        match reply:
            case {"incomplete_details": {"reason": str(reason)}}:
                cut_off: str | None = reason
            case _:
                cut_off = "incomplete" if reply.get("status") == "incomplete" else None
        return Completion("\n".join(texts), calls, cut_off)

    def tokens(self, reply: Json) -> Tokens | None:
        return tokens_under(reply, "input_tokens", "output_tokens")

    def error_in(self, reply: Json) -> Json:
        match reply:
            case {"status": "failed" | "cancelled" as status}:
                return super().error_in(reply) or f"the response has the status '{status}'"
        return super().error_in(reply)

    def read_request(self, request: Json) -> ToolUse:
        use = ToolUse(
            [*_functions(request.get("tools"))],
            must_call=must_call(request.get("tool_choice")),
            previous_reply=request.get("previous_response_id"),
        )
        for item in request["input"]:
            match item:
                case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
                    use.calls.append(ToolCall(call_id, name, json_or_text(arguments)))
                case {"type": "custom_tool_call", "call_id": call_id, "name": name}:
                    use.calls.append(ToolCall(call_id, name, item.get("input")))
                case {"type": "function_call_output" | "custom_tool_call_output", "call_id": call_id, "output": output}:
                    use.results[call_id] = text_of(output)
        return use

    def write_reply(self, said: Completion, model: str) -> Json:
        calls: list[Json] = [
            {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
            | {"name": call.name, "arguments": json.dumps(call.arguments)}
            | ({"namespace": call.namespace} if call.namespace else {})
            for call in said.calls
        ]
        text = {"type": "output_text", "text": said.text, "annotations": []}
        output = calls or [{"type": "message", "id": f"msg_{said.id}", "role": "assistant", "content": [text]}]
        return {
            "id": said.id,
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "output": [{**item, "status": "completed"} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 0,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 0,
            },
        }

    def stream(self, reply: Json) -> Iterator[bytes]:
        for number, (kind, fields) in enumerate(_events(reply)):
            yield named_event({"type": f"response.{kind}", "sequence_number": number, **fields})

    def assembler(self) -> Assembler:
        return _Assembler()


def _tool_call(item: Json) -> ToolCall:
    arguments = item.get("arguments", item.get("input"))  # A custom tool takes free text.
    return ToolCall(as_text(item.get("call_id") or ""), item["name"], arguments, item.get("namespace"))


def _functions(tools: Json, namespace: str | None = None) -> Iterator[Tool]:
    for tool in tools or ():
        if tool["type"] == "function":
            yield Tool.of(tool, "parameters", namespace)
        elif tool["type"] == "namespace":
            yield from _functions(tool.get("tools"), tool["name"])


def _block(part: Part) -> Json:
    return (
        {"type": "input_image", "image_url": data_url(part)} if part.data else {"type": "input_text", "text": part.text}
    )


def _events(reply: Json) -> Iterator[tuple[str, Json]]:
    begun = {"response": reply | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        match item["type"]:
            case "message":
                yield "output_item.added", at | {"item": item | {"status": "in_progress", "content": []}}
                for position, part in enumerate(item["content"]):
                    yield from _part_events(part, at | {"content_index": position})
            case "function_call":
                yield "output_item.added", at | {"item": item | {"status": "in_progress", "arguments": ""}}
                for piece in pieces(item["arguments"]):
                    yield "function_call_arguments.delta", at | {"delta": piece}
                yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
            case _:
                yield "output_item.added", at | {"item": item}
        yield "output_item.done", at | {"item": item}
    yield reply.get("status", "completed"), {"response": reply}


def _part_events(part: Json, at: Json) -> Iterator[tuple[str, Json]]:
    if part["type"] == "output_text":
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece, "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
    else:
        yield "content_part.added", at | {"part": part}
    yield "content_part.done", at | {"part": part}


class _Assembler(Assembler):
    """The last event holds the whole reply, though some servers leave out of it the items that they have sent."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        if event.get("type") in _ENDINGS:
            self._reply = event["response"] | {"output": event["response"].get("output") or self._items}
            self.is_complete = self.is_over = True
        elif event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif event.get("type") == "error":
            self._reply, self.is_over = {"error": event.get("error", event)}, True

    def reply(self) -> Json:
        return self._reply


API = Responses()
