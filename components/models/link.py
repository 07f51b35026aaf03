"""The link to a language model, on any of the APIs, through that API's own SDK."""

from collections.abc import Mapping

import httpx2
from pydantic_core import to_json

from windtunnel.components.models.apis import APIS
from windtunnel.components.models.failures import ModelFailure, failure_in, is_context_full
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, describe
from windtunnel.core.faults.wire import current
from windtunnel.core.http import Http
from windtunnel.core.link import Address, Envelope
from windtunnel.core.operation import Operation
from windtunnel.core.text import json_or_text


class ModelLink:
    keeps_ledger = False
    instructions = ""

    def __init__(self, address: Address, http: Http) -> None:
        self._api = APIS[address.transport.name]
        self._url = address.url
        [credential] = address.headers.values()
        self._sdk = self._api.sdk(address.url, credential.removeprefix("Bearer "), http.client())
        self._completion = Operation("model", "", "", None, self._api.reply_schema)
        self._has_answered = False
        self.version = self._api.title

    async def open(self) -> Mapping[str, Operation]:
        return {}

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        """Returns only what the API's methods can read."""
        try:
            reply = await self._post(arguments, envelope)
        except ModelFailure as failure:
            if is_context_full(failure) and not self._has_answered:
                failure.kind = "invalid"  # The prompt and the tools alone don't fit, which is no doing of the agent's.
            raise
        self._completion.check_result(reply)
        self._has_answered = True
        return reply

    async def _post(self, request: Json, envelope: Envelope) -> Json:
        # Posted as bytes, because the SDK would otherwise walk the whole conversation, twice, on every turn.
        options = {"headers": {"X-Client-Request-Id": envelope.trial}}
        try:
            response = await self._sdk.client.post(
                self._url, content=to_json(request), cast_to=httpx2.Response, options=options
            )
        except self._sdk.status_error as error:
            response = error.response
        except self._sdk.error as error:
            raise current().failure() or Failure("malformed", describe(error)) from None
        body = json_or_text(response.content.decode(errors="replace"))
        if failure := failure_in(self._api, response.status_code, body, current().retry_after):
            raise failure
        return body

    async def close(self) -> None:
        await self._sdk.client.close()
