"""Gemini's own API, `generateContent`. A request's path names the model and says whether the reply is streamed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import parse_qs, quote, unquote

from pydantic.alias_generators import to_snake

from windtunnel.components.models.api import (
    Completion,
    ModelApi,
    Route,
    Tokens,
    Tool,
    ToolCall,
    ToolResult,
    ToolUse,
    count_at,
    object_with,
)
from windtunnel.components.models.streams import Assembler, append_text, joined, pieces
from windtunnel.core.base import Json
from windtunnel.core.text import as_text, json_or_text
from windtunnel.core.wire.messages import Request
from windtunnel.core.wire.sse import as_event

_KEY_HEADER = "x-goog-api-key"
_PATH = re.compile(r"/models/([^/:]+):(generateContent|streamGenerateContent|countTokens)$")
_VERSION = re.compile(r"/(v\d\w*)/models/")
_VERSION_IN_BASE = re.compile(r"/v1(beta)?(/openai)?/?(?=\?|$)")
_FINISHED = (None, "STOP", "FINISH_REASON_UNSPECIFIED")

_PART = object_with(functionCall=object_with("name", name={"type": "string"}))
_CANDIDATE = object_with(content=object_with(parts={"type": "array", "items": _PART}))
_BLOCKED = object_with("promptFeedback", promptFeedback=object_with("blockReason"))


class Gemini(ModelApi):
    name = "gemini"
    title = "Gemini generateContent"
    base_path = ""
    path = ""
    url_variables = ("GOOGLE_GEMINI_BASE_URL",)
    key_variable = "GEMINI_API_KEY"
    reply_schema = object_with(candidates={"type": "array", "minItems": 1, "items": _CANDIDATE}) | {
        "anyOf": [object_with("candidates"), _BLOCKED]
    }

    def url(self, base_url: str, written_for: ModelApi | None = None) -> str:
        """With no version, since each request has its own. Google's endpoint for Chat Completions is below it."""
        return super().url(_VERSION_IN_BASE.sub("", base_url), written_for)

    def route(self, target: str) -> Route | None:
        """Without `alt=sse` a stream is one JSON array, which is not read."""
        path, _, query = target.partition("?")
        if not (found := _PATH.search(unquote(path))):
            return None
        model, method = found.groups()
        if method == "streamGenerateContent":
            return Route(self, {"model": model, "stream": True}) if parse_qs(query).get("alt") == ["sse"] else None
        return Route(self, {"model": model}, is_counting=method == "countTokens")

    def outgoing(self, request: Request, body: Json, *, is_counting: bool = False) -> Request:
        """An agent keeps its version of the API. A key in the query moves to its header, to be replaced there."""
        body = dict(body)
        model = quote(body.pop("model").removeprefix("models/"), safe="")
        method = "streamGenerateContent?alt=sse" if body.pop("stream", False) else "generateContent"
        version = found[1] if (found := _VERSION.search(request.path)) else "v1beta"
        path = f"/{version}/models/{model}:{'countTokens' if is_counting else method}"
        sent = replace(request.with_json(body), path=path)
        for key in parse_qs(request.path.partition("?")[2]).get("key", ()):
            sent.headers.setdefault(_KEY_HEADER, quote(key))
        return sent

    def auth_headers(self, key: str) -> dict[str, str]:
        return {_KEY_HEADER: key}

    def client_headers(self, key: str) -> dict[str, str]:
        return self.auth_headers(key)

    def request(self, instructions: str, history: list[Json], tools: list[Json]) -> dict[str, Json]:
        body: dict[str, Json] = {"contents": [*map(_content, history)]}
        if instructions:
            body["systemInstruction"] = {"parts": [{"text": instructions}]}
        return body | ({"tools": [{"functionDeclarations": tools}]} if tools else {})

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "parametersJsonSchema": schema}

    def echo(self, reply: Json, calls: Sequence[ToolCall]) -> list[Json]:
        """Each part keeps its `thoughtSignature`. The API refuses a message with no parts."""
        tidied = ({"id": call.id, "args": json_or_text(as_text(call.arguments))} for call in calls)
        parts = [
            part | {"functionCall": part["functionCall"] | next(tidied)} if "functionCall" in part else part
            for part in _parts(_first(reply))
        ]
        return [{"role": "model", "parts": parts}] if parts else []

    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        return [{"role": "user", "parts": [{"functionResponse": _response(each)} for each in results]}]

    def read(self, reply: Json) -> Completion:
        parts = _parts(candidate := _first(reply))
        text = "".join(as_text(part.get("text") or "") for part in parts if not part.get("thought"))
        calls = [_tool_call(part["functionCall"]) for part in parts if "functionCall" in part]
        ending = candidate.get("finishReason") if "candidates" in reply else reply["promptFeedback"]["blockReason"]
        return Completion(text, calls, None if ending in _FINISHED else as_text(ending).lower())

    def tokens(self, reply: Json) -> Tokens | None:
        """A count of zero is left out of a reply."""
        match reply:
            case {"usageMetadata": {"promptTokenCount": int()} as usage}:
                tokens_in = count_at(usage, "promptTokenCount") + count_at(usage, "toolUsePromptTokenCount")
                tokens_out = count_at(usage, "candidatesTokenCount") + count_at(usage, "thoughtsTokenCount")
                return Tokens(tokens_in, tokens_out, min(tokens_in, count_at(usage, "cachedContentTokenCount")))
        return None

    def tier(self, reply: Json) -> dict[str, Json]:
        return {"service_tier": reply["usageMetadata"].get("serviceTier")}

    def read_request(self, request: Json) -> ToolUse:
        declared = [each for tool in _listed(request, "tools") for each in _listed(tool, "functionDeclarations")]
        mode = _field(_field(_field(request, "toolConfig"), "functionCallingConfig"), "mode")
        use = ToolUse([*map(_tool, declared)], must_call=str(mode).upper() == "ANY")
        for part in (part for content in _listed(request, "contents") for part in _listed(content, "parts")):
            if asked := _field(part, "functionCall"):
                call = _tool_call(asked)
                use.calls.append(replace(call, id=call.id or f"call_{len(use.calls) + 1}"))
            elif response := _field(part, "functionResponse"):
                use.results[_call_answered_by(response, use)] = as_text(response.get("response") or "")
        return use

    def write_reply(self, said: Completion, model: str) -> Json:
        calls: list[Json] = [
            {"functionCall": {"id": each.id, "name": each.name, "args": each.arguments}} for each in said.calls
        ]
        content = {"role": "model", "parts": calls or [{"text": said.text}]}
        return {
            "responseId": said.id,
            "modelVersion": model,
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
        }

    def stream(self, reply: Json) -> Iterator[bytes]:
        """Each event is a reply with a few parts. The last has the reason for finishing, and the usage."""
        head = {key: reply[key] for key in ("responseId", "modelVersion") if key in reply}
        endings: list[Json] = []
        for index, candidate in enumerate(reply.get("candidates", ())):
            parts = [piece for part in _parts(candidate) for piece in _split(part)]
            place: dict[str, Json] = {"index": index} if index else {}
            for part in parts[:-1]:
                yield as_event(head | {"candidates": [place | {"content": {"role": "model", "parts": [part]}}]})
            last = {"content": candidate["content"] | {"parts": parts[-1:]}} if parts else {}
            endings.append({**place, "finishReason": "STOP", **candidate, **last})
        yield as_event(reply | ({"candidates": endings} if endings else {}))

    def assembler(self) -> Assembler:
        return _Assembler()


def _field(message: Json, name: str) -> Json:
    """A request may spell a field in either of protobuf's ways, and Google's own SDK mixes them."""
    return (message or {}).get(name) or (message or {}).get(to_snake(name))


def _listed(message: Json, name: str) -> list[Json]:
    """A request may also give one item in place of a list."""
    value = _field(message, name) or []
    return value if isinstance(value, list) else [value]


def _first(reply: Json) -> Json:
    return reply["candidates"][0] if "candidates" in reply else {}


def _parts(candidate: Json) -> list[Json]:
    return list(candidate.get("content", {}).get("parts", ()))


def _content(message: Json) -> Json:
    """A plain message has the same form on every other API."""
    if "parts" in message:
        return message
    return {"role": "user" if message["role"] == "user" else "model", "parts": [{"text": message["content"]}]}


def _tool(declaration: Json) -> Tool:
    schema = _field(declaration, "parametersJsonSchema") or declaration.get("parameters")
    return Tool.of(declaration | {"parameters": schema}, "parameters")


def _tool_call(call: Json) -> ToolCall:
    return ToolCall(as_text(call.get("id") or ""), call["name"], call.get("args") or {})


def _response(result: ToolResult) -> Json:
    images = [{"inlineData": {"mimeType": part.media_type, "data": part.data}} for part in result.parts if part.data]
    response = {"error" if result.is_error else "output": result.text}
    return {"id": result.call_id, "name": result.tool, "response": response} | ({"parts": images} if images else {})


def _call_answered_by(response: Json, use: ToolUse) -> str:
    """Return the call's id. A call or its result may have none, and then results come in the order of the calls."""
    waiting = [call.id for call in use.calls if call.name == response["name"] and call.id not in use.results]
    own = as_text(response.get("id") or "")
    return own if own in waiting or not waiting else waiting[0]


def _is_plain_text(part: Json) -> bool:
    """A part with a signature must go back as it came, so it is neither split nor joined to another."""
    return "text" in part and part.keys() <= {"text", "thought"}


def _split(part: Json) -> list[Json]:
    return [part | {"text": piece} for piece in pieces(part["text"]) or [""]] if _is_plain_text(part) else [part]


class _Assembler(Assembler):
    """No event marks the end of a stream, and the usage may follow the reason for finishing."""

    def __init__(self) -> None:
        self._head: dict[str, Json] = {}
        self._candidates: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        self._head |= {key: value for key, value in event.items() if key != "candidates"}
        for piece in event.get("candidates") or ():
            candidate = self._candidates.setdefault(piece.get("index", 0), {})
            parts = _parts(candidate)
            for part in _parts(piece):
                _append(parts, part)
            candidate |= piece | ({"content": {"role": "model", "parts": parts}} if parts else {})
        endings = [each.get("finishReason") for each in self._candidates.values()]
        self.is_complete = all(endings or [self._head.get("promptFeedback", {}).get("blockReason")])
        self.is_over = "error" in event

    def reply(self) -> Json:
        return joined(self._head | ({"candidates": list(self._candidates.values())} if self._candidates else {}))


def _append(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    if _is_plain_text(part) and _is_plain_text(last) and part.get("thought") == last.get("thought"):
        append_text(last, "text", part["text"])
    else:
        parts.append(dict(part))


API = Gemini()
