"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

from collections.abc import Sequence

from windtunnel.components.models.api import Completion, Tokens, ToolCall, ToolResult, object_with
from windtunnel.components.models.openai_style import OpenAIStyle, data_url, tokens_under
from windtunnel.core.base import Json
from windtunnel.core.text import as_text

_CUT_OFF = ("length", "model_length", "max_tokens", "content_filter", "sensitive", "malformed_function_call")
_BROKE_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
"""Values of `finish_reason` by which a provider says that it failed."""

_CALL = object_with("function", function=object_with("name", name={"type": "string"}))
_MESSAGE = object_with(
    content={"type": ["string", "array", "null"]}, tool_calls={"type": ["array", "null"], "items": _CALL}
)


class Chat(OpenAIStyle):
    name = "chat"
    title = "Chat Completions"
    path = "/chat/completions"
    proxy_format = "chat:ChatFormat"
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
                    "function": sent["function"] | {"arguments": as_text(call.arguments)},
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
        calls = [
            ToolCall(as_text(call.get("id") or ""), call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or []
        ]
        return Completion(as_text(content), calls, finish if finish in _CUT_OFF else None)

    def tokens(self, reply: Json) -> Tokens | None:
        return tokens_under(reply, "prompt_tokens", "completion_tokens")

    def error_in(self, reply: Json) -> Json:
        match reply:
            case {"choices": [{"error": error}, *_]} if error:
                return error
            case {"choices": [dict(choice), *_]} if (finish := _finish_reason(choice)) in _BROKE_OFF:
                return super().error_in(reply) or f"the reply ended with finish_reason '{finish}'"
        return super().error_in(reply)


def _finish_reason(choice: Json) -> str:
    """OpenRouter says `error` for a tool call that the model botched, and keeps the real reason apart."""
    native = str(choice.get("native_finish_reason")).lower()
    return native if native in _CUT_OFF else str(choice.get("finish_reason")).lower()


API = Chat()
