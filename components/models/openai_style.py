"""What OpenAI's two APIs share."""

import os
from abc import ABC

from windtunnel.components.models.api import ModelApi, Tokens, count_at
from windtunnel.core.base import Json
from windtunnel.core.reply import Part


class OpenAIStyle(ModelApi, ABC):
    base_path = "/v1"
    url_variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    key_variable = "OPENAI_API_KEY"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def client_headers(self, key: str) -> dict[str, str]:
        billed_to = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        billing = {header: os.environ[variable] for header, variable in billed_to.items() if os.environ.get(variable)}
        return super().client_headers(key) | billing


def must_call(tool_choice: Json) -> bool:
    match tool_choice:
        case {"type": "allowed_tools", "mode": mode} | {"type": "allowed_tools", "allowed_tools": {"mode": mode}}:
            return bool(mode == "required")
    return tool_choice not in (None, "auto", "none")


def tokens_under(reply: Json, read: str, written: str) -> Tokens | None:
    """`read` and `written` are the API's keys for the tokens in and out."""
    usage = reply.get("usage") if isinstance(reply, dict) else None
    if not (isinstance(usage, dict) and all(isinstance(usage.get(key), int | float) for key in (read, written))):
        return None
    tokens_in, tokens_out = count_at(usage, read), count_at(usage, written)
    # Thinking is billed as output, but some routes count it only in the total, or only in the details.
    thinking = count_at(usage, f"{written}_details", "reasoning_tokens")
    if thinking > tokens_out:
        tokens_out += thinking
    tokens_out = max(tokens_out, count_at(usage, "total_tokens") - tokens_in)
    cached = min(tokens_in, count_at(usage, f"{read}_details", "cached_tokens"))
    stored = count_at(usage, f"{read}_details", "cache_write_tokens") or count_at(usage, "cache_creation_input_tokens")
    return Tokens(tokens_in, tokens_out, cached, min(stored, tokens_in - cached))


def data_url(image: Part) -> str:
    return f"data:{image.media_type};base64,{image.data}"
