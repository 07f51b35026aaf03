"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence

from windtunnel.components.models.api import (
    Completion,
    ModelApi,
    Tokens,
    Tool,
    ToolCall,
    ToolResult,
    ToolUse,
    count_at,
    object_with,
    tagged,
    text_of,
)
from windtunnel.components.models.streams import Assembler, append_text, joined, named_event, pieces
from windtunnel.core.base import Json
from windtunnel.core.reply import Part
from windtunnel.core.text import as_text, json_or_text

MAX_TOKENS = 16_000
"""The API has no default, and thinking counts against it. `model.params` can set another."""

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn", "schema_enforcement_failed")
_BILLED_APART = ("compaction", "advisor_message")
"""The kinds of `usage.iterations` that the totals beside them leave out."""
_CALL = tagged("tool_use", object_with("name", name={"type": "string"}))


class Anthropic(ModelApi):
    name = "anthropic"
    title = "Anthropic Messages"
    base_path = ""
    path = "/v1/messages"
    url_variables = ("ANTHROPIC_BASE_URL",)
    key_variable = "ANTHROPIC_API_KEY"
    counting_path = "/count_tokens"
    reply_schema = object_with("content", content={"type": "array", "items": object_with("type") | _CALL})

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def client_headers(self, key: str) -> dict[str, str]:
        return super().client_headers(key) | {"anthropic-version": "2023-06-01"}

    def request(self, instructions: str, history: list[Json], tools: list[Json]) -> dict[str, Json]:
        optional = {"system": instructions, "tools": tools}
        return {"messages": history, "max_tokens": MAX_TOKENS} | {
            key: value for key, value in optional.items() if value
        }

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def echo(self, reply: Json, calls: Sequence[ToolCall]) -> list[Json]:
        """The API sends empty text and empty replies, and refuses to be sent either."""
        tidied = ({"id": call.id, "input": json_or_text(as_text(call.arguments))} for call in calls)
        blocks = [
            block | next(tidied) if block["type"] == "tool_use" else block
            for block in reply["content"]
            if block["type"] != "text" or as_text(block.get("text") or "").strip()
        ]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": each.call_id,
                "content": [_block(part) for part in each.parts if part.text.strip()] if each.has_images else each.text,
                **({"is_error": True} if each.is_error else {}),
            }
            for each in results
        ]
        return [{"role": "user", "content": blocks}]

    def read(self, reply: Json) -> Completion:
        blocks, stop = reply["content"], reply.get("stop_reason")
        text = "".join(as_text(block.get("text") or "") for block in blocks if block["type"] == "text")
        calls = [
            ToolCall(as_text(block.get("id") or ""), block["name"], block.get("input"))
            for block in blocks
            if block["type"] == "tool_use"
        ]
        return Completion(text, calls, stop if stop in _CUT_OFF else None)

    def tokens(self, reply: Json) -> Tokens | None:
        match reply:
            case {"usage": {"input_tokens": int(), "output_tokens": int()} as usage}:
                steps = usage["iterations"] if isinstance(usage.get("iterations"), list) else []
                apart = [step for step in steps if isinstance(step, dict) and step.get("type") in _BILLED_APART]
                return Tokens(*map(sum, zip(*map(_tokens, [usage, *apart]), strict=True)))
        return None

    def tier(self, reply: Json) -> dict[str, Json]:
        return {key: reply["usage"].get(key) for key in ("service_tier", "speed")}

    def read_request(self, request: Json) -> ToolUse:
        use = ToolUse(
            [Tool.of(tool, "input_schema") for tool in request.get("tools") or () if "input_schema" in tool],
            must_call=(request.get("tool_choice") or {}).get("type") in ("any", "tool"),
        )
        for block in (block for message in request["messages"] for block in message["content"]):
            match block:
                case {"type": "tool_use", "id": call_id, "name": name, "input": arguments}:
                    use.calls.append(ToolCall(call_id, name, arguments))
                case {"type": "tool_result", "tool_use_id": call_id}:
                    flag = "[is_error] " if block.get("is_error") else ""
                    use.results[call_id] = flag + text_of(block.get("content"))
        return use

    def write_reply(self, said: Completion, model: str) -> Json:
        calls = [{"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments} for each in said.calls]
        return {
            "id": said.id,
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": calls or [{"type": "text", "text": said.text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def stream(self, reply: Json) -> Iterator[bytes]:
        ending = {key: value for key, value in reply.items() if key.startswith("stop_")}
        yield named_event({"type": "message_start", "message": reply | {"content": []} | dict.fromkeys(ending)})
        for index, block in enumerate(reply["content"]):
            empty, deltas = _split(block)
            yield named_event({"type": "content_block_start", "index": index, "content_block": block | empty})
            for delta in deltas:
                yield named_event({"type": "content_block_delta", "index": index, "delta": delta})
            yield named_event({"type": "content_block_stop", "index": index})
        yield named_event({"type": "message_delta", "delta": ending, "usage": reply.get("usage")})
        yield named_event({"type": "message_stop"})

    def assembler(self) -> Assembler:
        return _Assembler()


def _tokens(usage: Json) -> Tokens:
    cached, stored = count_at(usage, "cache_read_input_tokens"), count_at(usage, "cache_creation_input_tokens")
    for_an_hour = min(stored, count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    tokens_in = count_at(usage, "input_tokens") + cached + stored  # Here, `input_tokens` leaves those out.
    return Tokens(tokens_in, count_at(usage, "output_tokens"), cached, stored, for_an_hour)


def _block(part: Part) -> Json:
    if part.data:
        return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
    return {"type": "text", "text": part.text}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    match block:
        case {"type": "text", "text": text}:
            return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(text)]
        case {"type": "thinking", "thinking": thinking, "signature": signature}:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(thinking)]
            return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": signature}]
        case {"input": arguments}:
            text = json.dumps(arguments)
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]
    return {}, []


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._message: dict[str, Json] = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self._message = message
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": {"citation": citation}}:
                self._blocks[index]["citations"] = [*(self._blocks[index].get("citations") or ()), citation]
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                for key, piece in delta.items():
                    if key == "signature":  # It comes whole, and a later one replaces it.
                        self._blocks[index][key] = piece
                    elif key != "type" and isinstance(piece, str):
                        append_text(self._blocks[index], key, piece)
            case {"type": "message_delta", "delta": delta}:
                totals = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                self._message |= delta | {"usage": (self._message.get("usage") or {}) | totals}
            case {"type": "message_stop"}:
                self.is_complete = self.is_over = True
            case {"type": "error"}:
                self._message, self.is_over = self._message | event, True

    def reply(self) -> Json:
        blocks = joined(list(self._blocks.values()))
        for block in blocks:
            if arguments := block.pop("partial_json", None):
                block["input"] = json_or_text(arguments)
        return self._message | {"content": blocks}


API = Anthropic()
