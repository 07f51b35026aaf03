"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from windtunnel.components.models.api import (
    Completion,
    Tokens,
    Tool,
    ToolCall,
    ToolResult,
    ToolUse,
    object_with,
    text_of,
)
from windtunnel.components.models.openai_style import OpenAIStyle, data_url, must_call, tokens_under
from windtunnel.components.models.streams import Assembler, append_text, joined, pieces
from windtunnel.core.base import Json
from windtunnel.core.text import as_text, json_or_text
from windtunnel.core.wire.sse import as_event

_CUT_OFF = re.compile(
    "length|max_(output_)?tokens|context_window|filter|sensitive|safety|recitation|blocklist|prohibited|spii|refusal"
    "|guardrail|malformed|unexpected_tool_call|too_many_tool_calls|missing_thought_signature"
)
"""Found anywhere in `finish_reason`, since Gemini writes "function_call_filter: MALFORMED_FUNCTION_CALL"."""
_BROKE_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
"""Values of `finish_reason` by which a provider says that it failed."""

_NAMED = object_with("name", name={"type": "string"})
_CALL = {"anyOf": [object_with("function", function=_NAMED), object_with("custom", custom=_NAMED)]}
_MESSAGE = object_with(
    content={"type": ["string", "array", "null"]}, tool_calls={"type": ["array", "null"], "items": _CALL}
)
_SENT_WHOLE = frozenset({"role", "id", "type", "name"})
"""Some servers repeat these in every delta."""


class Chat(OpenAIStyle):
    name = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    reply_schema = object_with(
        "choices", choices={"type": "array", "minItems": 1, "items": object_with("message", message=_MESSAGE)}
    )
    takes_images = False
    resolves_refs = False  # Ollama drops them.

    def request(self, instructions: str, history: list[Json], tools: list[Json]) -> dict[str, Json]:
        system = [{"role": "system", "content": instructions}] if instructions else []
        return {"messages": [*system, *history]} | ({"tools": tools} if tools else {})

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def echo(self, reply: Json, calls: Sequence[ToolCall]) -> list[Json]:
        """Each provider has its own fields for reasoning and signatures, and wants them back, so all are kept."""
        message = reply["choices"][0]["message"]
        echo = {key: value for key, value in message.items() if value not in (None, [])} | {"role": "assistant"}
        if calls:
            echo["tool_calls"] = [
                sent
                | {
                    "id": call.id,
                    "type": "function",
                    "function": (sent.get("function") or {"name": call.name}) | {"arguments": as_text(call.arguments)},
                }
                for sent, call in zip(message["tool_calls"], calls, strict=True)
            ]
        return [{"content": None if calls else ""} | echo]

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        """A tool's message takes only text, so images follow in a user's message."""
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": each.call_id, "content": each.text} for each in results
        ]
        images = [
            block
            for result in results
            for part in result.parts
            if part.data
            for block in (
                {"type": "text", "text": f"From the result of {result.call_id}: {part.text}"},
                {"type": "image_url", "image_url": {"url": data_url(part)}},
            )
        ]
        return messages + ([{"role": "user", "content": images}] if images else [])

    def read(self, reply: Json) -> Completion:
        choice = reply["choices"][0]
        message, finish = choice["message"], _finish_reason(choice)
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            parts = (part for part in content if isinstance(part, dict) and part.get("type", "text") == "text")
            content = "".join(as_text(part.get("text", "")) for part in parts)
        calls = [*map(_tool_call, message.get("tool_calls") or ())]
        return Completion(as_text(content), calls, finish if _CUT_OFF.search(finish) else None)

    def tokens(self, reply: Json) -> Tokens | None:
        return tokens_under(reply, "prompt_tokens", "completion_tokens")

    def error_in(self, reply: Json) -> Json:
        match reply:
            case {"choices": [{"error": error}, *_]} if error:
                return error
            case {"choices": [dict(choice), *_]} if (finish := _finish_reason(choice)) in _BROKE_OFF:
                return super().error_in(reply) or f"the reply ended with finish_reason '{finish}'"
        return super().error_in(reply)

    def read_request(self, request: Json) -> ToolUse:
        tools = [Tool.of(tool["function"], "parameters") for tool in request.get("tools") or () if "function" in tool]
        use = ToolUse(tools, must_call=must_call(request.get("tool_choice")))
        for message in request["messages"]:
            for call in map(_tool_call, message.get("tool_calls") or ()):
                use.calls.append(ToolCall(call.id, call.name, json_or_text(as_text(call.arguments))))
            if message["role"] == "tool":
                use.results[message["tool_call_id"]] = text_of(message.get("content"))
        return use

    def write_reply(self, said: Completion, model: str) -> Json:
        written: Json = {"role": "assistant", "content": None if said.calls else said.text}
        for call in said.calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            written.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
        return {
            "id": said.id,
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": written, "finish_reason": "tool_calls" if said.calls else "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def stream(self, reply: Json) -> Iterator[bytes]:
        head = {key: value for key, value in reply.items() if key != "usage"} | {"object": "chat.completion.chunk"}

        def chunk(**fields: Json) -> bytes:
            return as_event(head | fields)

        for index, choice in enumerate(reply["choices"]):
            for delta in _deltas(choice["message"]):
                yield chunk(choices=[{"index": index, "delta": delta, "finish_reason": None}])
            yield chunk(choices=[{"index": index, "delta": {}, "finish_reason": choice.get("finish_reason", "stop")}])
        if "usage" in reply:
            yield chunk(choices=[], usage=reply["usage"])
        yield b"data: [DONE]\n\n"

    def assembler(self) -> Assembler:
        return _Assembler()

    def usage_fields(self, request: Json) -> dict[str, Json]:
        match request:
            case {"stream_options": {"include_usage": True}}:
                return {}
            case {"stream": True}:
                return {"stream_options": (request.get("stream_options") or {}) | {"include_usage": True}}
        return {}

    def is_only_usage(self, event: Json) -> bool:
        return isinstance(event, dict) and bool(event.get("usage")) and not event.get("choices")


def _kind_of(call: Json) -> tuple[str, str]:
    """The keys of a call's body and of its arguments. A custom tool takes free text."""
    return ("function", "arguments") if call.get("function") else ("custom", "input")


def _tool_call(call: Json) -> ToolCall:
    kind, key = _kind_of(call)
    return ToolCall(as_text(call.get("id") or ""), call[kind]["name"], call[kind].get(key))


def _finish_reason(choice: Json) -> str:
    """OpenRouter says `error` for a tool call that the model botched, and keeps the real reason apart."""
    native = str(choice.get("native_finish_reason")).lower()
    return native if _CUT_OFF.search(native) else str(choice.get("finish_reason")).lower()


def _deltas(message: Json) -> Iterator[Json]:
    text = message.get("content")
    opening = {key: value for key, value in message.items() if key != "tool_calls"}
    if isinstance(text, str):
        yield opening | {"content": ""}
        yield from ({"content": piece} for piece in pieces(text))
    else:
        yield opening
    for index, call in enumerate(message.get("tool_calls") or ()):
        kind, key = _kind_of(call)
        yield {"tool_calls": [call | {"index": index, kind: call[kind] | {key: ""}}]}
        for piece in pieces(as_text(call[kind].get(key, ""))):
            yield {"tool_calls": [{"index": index, kind: {key: piece}}]}


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._head: dict[str, Json] = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, list[tuple[Json, Json]]] = defaultdict(list)
        """By choice, each call with the index that it came under."""

    def add(self, event: Json) -> None:
        if event == "[DONE]":
            self.is_complete = self.is_over = True
            return
        self.is_over = bool(event.get("error"))
        self._head |= {key: value for key, value in event.items() if value is not None}
        for part in event.get("choices") or ():
            index, delta = part.get("index", 0), dict(part.get("delta") or {})
            choice = self._choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
            for call in delta.pop("tool_calls", None) or ():
                fields = {key: value for key, value in call.items() if key != "index"}
                _merge(_call_for(call, self._calls[index]), fields)
            _merge(choice["message"], delta)
            if reason := part.get("finish_reason"):
                choice["finish_reason"], self.is_complete = reason, True

    def reply(self) -> Json:
        for index, calls in self._calls.items():
            self._choices[index]["message"]["tool_calls"] = [call for _, call in calls]
        return joined(self._head | {"object": "chat.completion", "choices": list(self._choices.values())})


def _call_for(delta: Json, calls: list[tuple[Json, Json]]) -> Json:
    """Gemini gives every call the index 0, and others give none, so a new id with a name begins a new call."""
    position, call_id = delta.get("index"), delta.get("id")
    is_named = bool((delta.get("function") or delta.get("custom") or {}).get("name"))
    same_place = [call for index, call in calls if position in (index, None)]
    same_id = [call for call in same_place if call.get("id") in (call_id, None)]
    if known := same_id or (same_place if not (call_id and is_named) else []):
        return known[-1]
    calls.append((position, {}))
    return calls[-1][1]


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    for key, value in delta.items():
        if whole.get(key) is None:
            whole[key] = value
        elif key in _SENT_WHOLE:
            whole[key] = whole[key] or value
        elif isinstance(value, str):
            append_text(whole, key, value)
        elif isinstance(value, dict):
            _merge(whole[key], value)
        elif isinstance(value, list):
            whole[key] += value


API = Chat()
