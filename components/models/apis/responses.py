"""OpenAI's Responses API. Each request carries the whole conversation, so the provider need store nothing."""

from collections.abc import Sequence

from windtunnel.components.models.api import Completion, Tokens, ToolCall, ToolResult, object_with, tagged
from windtunnel.components.models.openai_style import OpenAIStyle, data_url, tokens_under
from windtunnel.core.base import Json
from windtunnel.core.reply import Part
from windtunnel.core.text import as_text

_CALL = tagged("function_call", object_with("name", name={"type": "string"}))
_MESSAGE = tagged("message", object_with("content", content={"type": "array", "items": object_with()}))


class Responses(OpenAIStyle):
    name = "responses"
    title = "Responses"
    path = "/responses"
    proxy_format = "responses:ResponsesFormat"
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
        return [item | next(tidied) if item["type"] == "function_call" else item for item in reply["output"]]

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
        calls = [
            ToolCall(as_text(item.get("call_id") or ""), item["name"], item.get("arguments"))
            for item in reply["output"]
            if item["type"] == "function_call"
        ]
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


def _block(part: Part) -> Json:
    return (
        {"type": "input_image", "image_url": data_url(part)} if part.data else {"type": "input_text", "text": part.text}
    )


API = Responses()
