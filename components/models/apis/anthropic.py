"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from windtunnel.components.models.api import (
    Completion,
    ModelApi,
    Sdk,
    Tokens,
    ToolCall,
    ToolResult,
    count_at,
    object_with,
    tagged,
)
from windtunnel.core.base import Json
from windtunnel.core.reply import Part
from windtunnel.core.text import as_text, json_or_text

if TYPE_CHECKING:
    import httpx2

MAX_TOKENS = 16_000
"""The API has no default, and thinking counts against it. `model.params` can set another."""

_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal", "pause_turn", "schema_enforcement_failed")
_CALL = tagged("tool_use", object_with("name", name={"type": "string"}))


class Anthropic(ModelApi):
    name = "anthropic"
    title = "Anthropic Messages"
    base_path = ""
    path = "/v1/messages"
    url_variables = ("ANTHROPIC_BASE_URL",)
    key_variable = "ANTHROPIC_API_KEY"
    proxy_format = "anthropic:AnthropicFormat"
    reply_schema = object_with("content", content={"type": "array", "items": object_with("type") | _CALL})

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def sdk(self, url: str, key: str, http: "httpx2.AsyncClient") -> Sdk:
        import anthropic

        client = anthropic.AsyncAnthropic(base_url=url, api_key=key, http_client=http, timeout=None, max_retries=0)
        return Sdk(client, anthropic.APIStatusError, anthropic.AnthropicError)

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
                cached, stored = (
                    count_at(usage, "cache_read_input_tokens"),
                    count_at(usage, "cache_creation_input_tokens"),
                )
                for_an_hour = min(stored, count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"))
                tokens_in = count_at(usage, "input_tokens") + cached + stored  # Here, `input_tokens` leaves those out.
                return Tokens(tokens_in, count_at(usage, "output_tokens"), cached, stored, for_an_hour)
        return None


def _block(part: Part) -> Json:
    if part.data:
        return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.data}}
    return {"type": "text", "text": part.text}


API = Anthropic()
