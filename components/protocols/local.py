"""The link with no wire, which is the baseline. Each fault is the failure that the caller would see over HTTP."""

import asyncio
from collections.abc import Mapping

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import Address, Envelope
from windtunnel.core.operation import Operation
from windtunnel.core.text import json_or_text
from windtunnel.core.wire.codec import Codec
from windtunnel.core.wire.flow import read_by
from windtunnel.core.wire.forwarding import forward_message


class LocalLink:
    instructions = session_id = ""

    def __init__(self, address: Address, _: object) -> None:
        assert address.local
        self._service = address.local()
        self.version = self._service.version
        self.keeps_ledger = self._service.keeps_ledger

    async def open(self) -> Mapping[str, Operation]:
        return await self._service.open()

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        async def send() -> Json:
            try:
                return await self._service.call(operation, arguments, envelope)
            except Failure as failure:
                return failure  # A refusal is a reply too, and can be lost like one.

        await asyncio.sleep(0)  # or one trial would hold the event loop from start to end
        with read_by(_LocalCodec()) as flow:
            return await forward_message(flow, send)

    async def close(self) -> None:
        await self._service.close()


class _LocalCodec(Codec):
    """A reply is the service's own value, or its `Failure`."""

    def read(self, message: Json) -> None:
        self.message, self.accepted = message, not isinstance(message, Failure)

    def outcome(self) -> Json:
        if isinstance(self.message, Failure):
            raise self.message
        return json_or_text(self.message) if isinstance(self.message, str) else self.message
