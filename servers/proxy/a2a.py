"""The proxy's A2A front. Every request passes through, and each message that is sent is a call of the trial."""

import re

import httpx2

from windtunnel.components.protocols import labels
from windtunnel.components.protocols.a2a.card import ANY_SKILL, CARD_PATHS, reachable
from windtunnel.components.protocols.a2a.content import value_of
from windtunnel.components.protocols.acceptance import of_a2a
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import Address
from windtunnel.core.network import Network
from windtunnel.core.operation import Operation
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.text import as_text
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.forwarding import Reader, pass_on
from windtunnel.servers.proxy.messages import Request, Response, encode
from windtunnel.servers.proxy.session import Call, ProxySession
from windtunnel.servers.proxy.upstream import HttpUpstream

_SENDS = re.compile(r"(message|tasks)/(send|stream|sendSubscribe)|Send(Streaming)?Message")
_UNDER_WAY = ("", "submitted", "working")


class A2aFront:
    """It stands for the agent's whole origin, since a card may name any path there."""

    def __init__(self, network: Network, address: Address) -> None:
        self._address = address
        self._rules = address.rules or ToolRules()
        self._http = network.http
        self._keeps_ledger = network.link(address).keeps_ledger
        self._url = httpx2.URL(address.url)
        self._origin = self._upstream_at(self._url)
        self._endpoints: dict[str, HttpUpstream] = {}
        """By path, those that the card puts on another origin."""

    def _upstream_at(self, url: httpx2.URL) -> HttpUpstream:
        return HttpUpstream(self._http, str(url.copy_with(raw_path=b"/")), self._address.headers)

    async def __call__(self, exchange: Exchange, session: ProxySession | None) -> None:
        if not session or (message := _message_in(exchange.request)) is None:
            await pass_on(exchange, self._forward)
            return
        peer = session.peers[self._address.name]
        named = _object(message.get("metadata")).get(labels.SKILL)
        only = next(iter(peer.operations)) if len(peer.operations) == 1 else ANY_SKILL
        name, arguments = named if isinstance(named, str) else only, _arguments(message)
        if not self._rules.offers(name):
            await session.refuse(exchange, peer.name, name, arguments)
            return
        operation = peer.operations.get(name) or self._rules.applied_to(Operation(peer.name, name, "", {}))
        await session.call(exchange, self._forward, Call(self._address, operation, arguments, TaskReader(operation)))

    def close(self) -> None:
        pass

    async def _forward(self, request: Request) -> Response:
        path = request.path.partition("?")[0]
        if self._keeps_ledger and request.envelope and (message := _message_in(request)):
            envelope = request.envelope.model_dump_json(exclude_defaults=True)
            message["metadata"] = _object(message.get("metadata")) | {labels.ENVELOPE: envelope}
            request.body = encode(request.json)
        is_card = path.endswith((*CARD_PATHS, "/card", "/extendedAgentCard")) or (
            request.method == "GET" and path == self._url.path
        )
        elsewhere = (upstream for prefix, upstream in self._endpoints.items() if path.startswith(prefix))
        response = await (self._origin if is_card else next(elsewhere, self._origin))(request)
        if is_card or str(_object(request.json).get("method")).endswith("Card"):
            return await response.edited(lambda card: self._with_our_addresses(card, request.base_url))
        return response

    def _with_our_addresses(self, card: Json, base_url: str) -> Json:
        """An agent would follow the card past the proxy. gRPC is not served, and signatures no longer hold."""
        match card:
            case {"result": dict(inner)}:
                return card | {"result": self._with_our_addresses(inner, base_url)}
            case {"name": _}:
                card = {key: value for key, value in card.items() if key != "signatures"}
                for key in card.keys() & {"supportedInterfaces", "additionalInterfaces"}:
                    over_http = (each for each in card[key] or () if "GRPC" not in _object(each).values())
                    card[key] = [self._moved(each, base_url) for each in over_http]
                return self._moved(card, base_url)
        return card

    def _moved(self, interface: Json, base_url: str) -> Json:
        if not isinstance(named := _object(interface).get("url"), str):
            return interface
        url = httpx2.URL(reachable(named, self._address.url))
        if (url.scheme, url.netloc) != (self._url.scheme, self._url.netloc):
            self._endpoints[url.path] = self._upstream_at(url)
        return interface | {"url": base_url + url.raw_path.decode()}


def _object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _message_in(request: Request) -> Json:
    """The message that a request sends, in any version, over JSON-RPC or REST."""
    match request.json:
        case {"method": str(method), "params": {"message": dict(message)}} if _SENDS.fullmatch(method):
            return message
        case {"message": dict(message)} if re.search(r"message(:|%3[Aa])(send|stream)", request.path):
            return message
    return None


def _arguments(message: Json) -> Json:
    """What the message says, without the id that is new in each retry."""
    parts = message.get("parts") or message.get("content") or []
    task = {"task": message["taskId"]} if message.get("taskId") else {}
    match parts:
        case [{"data": dict(data)}]:
            return data | task
        case list() if all(isinstance(_object(part).get("text"), str) for part in parts):
            return {"message": "\n".join(part["text"] for part in parts)} | task
    return {"parts": parts} | task


class TaskReader(Reader):
    """Puts a task together from a reply or from a stream of updates, in any version."""

    def __init__(self, operation: Operation) -> None:
        super().__init__()
        self._schema = operation.output_schema
        self._state = ""
        self._said: Json = {}
        self._artifacts: list[Json] = []
        self._accepted: bool | None = None

    def read(self, message: Json) -> None:
        self.message = message
        self._accepted = self._accepted if (verdict := of_a2a(message)) is None else verdict
        self._take(message)

    def _take(self, update: Json) -> None:
        match update:
            case {"error": dict()}:
                self.is_done = True
            case {"status": {"state": str(state)} as status}:
                self._state = state.lower().removeprefix("task_state_").replace("_", "-")
                self._said = _object(status.get("message"))
                self._artifacts = update.get("artifacts") or self._artifacts
                self.is_done = self._state not in _UNDER_WAY
            case {"artifact": dict(artifact)}:
                self._artifacts.append(artifact)
            case {"parts": list()} | {"content": list()}:
                self._said, self.is_done = update, not self._state
            case dict():
                for key in update.keys() & {"result", "task", "message", "msg", "statusUpdate", "artifactUpdate"}:
                    self._take(update[key])

    def outcome(self, response: Response) -> Json:
        match super().outcome(response):
            case {"error": dict(error)}:
                raise Failure("internal" if error.get("code") == -32603 else "invalid", as_text(error.get("message")))
        if not (self._state or self._said):
            raise Failure("malformed", "the reply holds no task and no message")
        if response.has_events and not self.is_done:
            raise Failure("disconnected", "the stream ended before the task did")
        value = value_of(self._said.get("parts") or self._said.get("content") or [], self._artifacts, self._schema)
        if self._state in (*_UNDER_WAY, "completed"):
            self.has_result = self.is_done
            return value
        label = _object(self._said.get("metadata")).get(labels.FAILURE)
        said = f"the task is {self._state}: {as_text(value)}".removesuffix(": ")
        raise Failure.from_label(label, said, "denied" if self._state == "auth-required" else "refused")

    def accepted(self, response: Response) -> bool | None:
        return self._accepted
