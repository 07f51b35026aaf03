"""The link to a language model, on any of the APIs. It only posts bytes, so it needs no SDK."""

from collections.abc import Mapping

from multidict import CIMultiDict

from windtunnel.components.models.apis import APIS
from windtunnel.components.models.codec import ModelCodec
from windtunnel.components.models.failures import ModelFailure, is_context_full
from windtunnel.core.base import Json
from windtunnel.core.link import Address, Envelope, Link
from windtunnel.core.operation import Operation
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.flow import read_by
from windtunnel.core.wire.forwarding import forward
from windtunnel.core.wire.messages import Request
from windtunnel.core.wire.upstream import HttpUpstream

_HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "windtunnel"}


class ModelLink(Link):
    def __init__(self, address: Address, http: Http) -> None:
        self._api = APIS[address.transport.name]
        [credential] = address.headers.values()
        headers = _HEADERS | self._api.client_headers(credential.removeprefix("Bearer "))
        self._upstream = HttpUpstream(http, address.url, headers)
        self._has_answered = False
        self.version = self._api.title

    async def open(self) -> Mapping[str, Operation]:
        return {}

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        """Returns only what the API's methods can read."""
        request = self._api.outgoing(
            Request("POST", "", CIMultiDict({"X-Client-Request-Id": envelope.trial})), arguments
        )
        with read_by(ModelCodec(self._api)) as flow:
            await (await forward(flow, request, self._upstream)).read()
        if isinstance(flow.failure, ModelFailure) and is_context_full(flow.failure) and not self._has_answered:
            flow.failure.kind = "invalid"  # The prompt and the tools alone don't fit, which is no doing of the agent's.
        reply = flow.outcome()
        self._has_answered = True
        return reply

    async def close(self) -> None:
        pass
