"""The interface of a model API: where requests go, and how its requests and replies are written and read.

Our own loop writes requests and reads replies. The proxy also reads requests, and writes replies for a script.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple
from urllib.parse import urlsplit

from windtunnel.components.models.streams import Assembler
from windtunnel.core.base import Json
from windtunnel.core.link import Transport
from windtunnel.core.reply import Part
from windtunnel.core.text import as_text
from windtunnel.core.wire.messages import Request


class Tokens(NamedTuple):
    """Under the names that genai-prices has for them."""

    input_tokens: int
    """All of them, those read from the cache and written to it included."""
    output_tokens: int
    """Thinking included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of the cache writes that Anthropic keeps for an hour, at a higher price."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    """Empty if the endpoint gave none."""
    name: str
    arguments: Json
    """As they came: JSON text, or a value."""
    namespace: str | None = None


@dataclass(frozen=True)
class Completion:
    """What a model said in one reply. Reasoning that came in a field of its own is no part of it."""

    text: str
    calls: list[ToolCall]
    cut_off: str | None = None
    """The provider's word for why the reply ended before the model had finished, such as `length`."""
    id: str = ""
    """It is set only in a reply that we write."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    parts: Sequence[Part]
    """Text, and images that the model can take: those have `data`."""
    is_error: bool = False
    tool: str = ""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)

    @property
    def has_images(self) -> bool:
        return any(part.data for part in self.parts)


@dataclass(frozen=True)
class Tool:
    """One that an agent offers the model."""

    name: str
    description: str
    parameters: frozenset[str]
    namespace: str | None = None

    @classmethod
    def of(cls, definition: Json, schema_key: str, namespace: str | None = None) -> "Tool":
        properties = (definition.get(schema_key) or {}).get("properties") or {}
        return cls(definition["name"], definition.get("description") or "", frozenset(properties), namespace)


@dataclass
class ToolUse:
    """What a request says about tools."""

    tools: list[Tool]
    must_call: bool
    """`tool_choice` rules out an answer in text."""
    calls: list[ToolCall] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    """What the model is told of each call, by its id."""
    previous_reply: str | None = None
    """The id of the reply that it continues, if the provider keeps the earlier messages."""


class Route(NamedTuple):
    """What a request's path says."""

    api: "ModelApi"
    fields: dict[str, Json]
    """`model` and `stream`, where the path has them. With these added, a body has them on every API."""
    is_counting: bool = False
    """It asks only how many tokens the request has."""


class ModelApi(ABC):
    name: ClassVar[str]
    """Its module's name."""
    title: ClassVar[str]
    base_path: ClassVar[str]
    """What a `base_url` for this API ends with, by convention."""
    path: ClassVar[str]
    """Where its SDK posts, below `base_url`."""
    url_variables: ClassVar[tuple[str, ...]]
    key_variable: ClassVar[str]
    """The environment variables in which its SDKs look for the base URL and the key."""
    reply_schema: ClassVar[Json]
    """The methods that read a reply can rely on it. Its properties are those that hold what the model said."""
    counting_path: ClassVar[str | None] = None
    """Below `path`, where a request's tokens are counted for free."""
    takes_images: ClassVar[bool] = True
    """Whether its endpoints can be assumed to."""
    resolves_refs: ClassVar[bool] = True
    """Whether its endpoints can be assumed to follow `$ref` in a tool's schema."""

    @property
    def transport(self) -> Transport:
        return Transport(self.name, link="windtunnel.components.models.link:ModelLink")

    def url(self, base_url: str, written_for: "ModelApi | None" = None) -> str:
        """Where requests go. `base_url` may be written for another API of the same server."""
        parts = urlsplit(base_url)
        base = parts.path.rstrip("/")
        if written_for and written_for.base_path != self.base_path:
            base = base.removesuffix(written_for.base_path) + self.base_path
        return parts._replace(path=base + self.path).geturl()

    def route(self, target: str) -> Route | None:
        """None unless a POST to this path and query asks this API for a reply, or for a count of tokens."""
        path = target.partition("?")[0]
        if self.counting_path and path.endswith(self.path + self.counting_path):
            return Route(self, {}, is_counting=True)
        return Route(self, {}) if path.endswith(self.path) else None

    def outgoing(self, request: Request, body: Json, *, is_counting: bool = False) -> Request:
        """The request with this body, as it is sent to `url`. This undoes the adding of `Route.fields`."""
        _, mark, query = request.path.partition("?")
        below = (self.counting_path or "") if is_counting else ""
        return replace(request.with_json(body), path=below + mark + query)

    @abstractmethod
    def auth_headers(self, key: str) -> dict[str, str]: ...

    def client_headers(self, key: str) -> dict[str, str]:
        """What the provider's own SDK sends."""
        return {"Authorization": f"Bearer {key}"}

    @abstractmethod
    def request(self, instructions: str, history: list[Json], tools: list[Json]) -> dict[str, Json]:
        """A request's body, but for `model` and `model.params`."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json: ...

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    @abstractmethod
    def echo(self, reply: Json, calls: Sequence[ToolCall]) -> list[Json]:
        """The reply as it joins the history: as it came, but with the ids and the arguments of these calls."""

    @abstractmethod
    def results(self, results: Sequence[ToolResult]) -> list[Json]:
        """The results of one reply's calls, as they join the history."""

    @abstractmethod
    def read(self, reply: Json) -> Completion: ...

    @abstractmethod
    def tokens(self, reply: Json) -> Tokens | None:
        """None if the reply, which may be any value, reports no usage."""

    def tier(self, reply: Json) -> dict[str, Json]:
        """How a reply that reports usage was served, under the names by which genai-prices chooses a price."""
        return {"service_tier": reply.get("service_tier")}

    def error_in(self, reply: Json) -> Json:
        """The error that a body holds in place of a completion, if it does. It may be any value."""
        return reply.get("error") if isinstance(reply, dict) else None

    @abstractmethod
    def read_request(self, request: Json) -> ToolUse: ...

    @abstractmethod
    def write_reply(self, said: Completion, model: str) -> Json:
        """A whole reply, which used no tokens."""

    @abstractmethod
    def stream(self, reply: Json) -> Iterator[bytes]:
        """A whole reply as server-sent events."""

    @abstractmethod
    def assembler(self) -> Assembler: ...

    def usage_fields(self, request: Json) -> dict[str, Json]:
        """What the request lacks, if its reply is to report tokens."""
        return {}

    def is_only_usage(self, event: Json) -> bool:
        """Whether `usage_fields` brought this event, which the agent then does not expect."""
        return False


def text_of(content: Json) -> str:
    """A message's content is a text or a list of parts."""
    if isinstance(content, list):
        return "".join(as_text(part.get("text", part)) for part in content)
    return as_text(content or "")


def object_with(*required: str, **properties: Json) -> Json:
    """A schema for `reply_schema`."""
    return {"type": "object", "required": list(required), "properties": properties}


def tagged(kind: str, schema: Json) -> Json:
    """A schema for a list's items, of which those with this `type` must match `schema`."""
    return {"if": object_with("type", type={"const": kind}), "then": schema}


def count_at(usage: Json, *path: str) -> int:
    """A count of tokens that an endpoint may leave out or send as null."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return max(0, int(usage)) if isinstance(usage, int | float) else 0
