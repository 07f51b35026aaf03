"""What stands between the SDK's client and its transport, whichever that is."""

import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakValueDictionary

from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse, RequestId

from windtunnel.components.protocols.mcp.content import unvalidated
from windtunnel.components.protocols.mcp.pipes import line_of
from windtunnel.core.wire.flow import Flow, current


@dataclass
class Tap:
    """Both of the client's streams. The SDK's middleware could take results past its validation too, at more cost."""

    incoming: Any
    outgoing: Any
    on_end: Callable[[], None]
    counts_bytes: bool
    """For each attempt. On streamable HTTP, forwarding does that."""
    _methods: dict[RequestId | None, str] = field(default_factory=dict)
    _flows: WeakValueDictionary[RequestId | None, Flow] = field(default_factory=WeakValueDictionary)

    async def send(self, item: SessionMessage, /) -> None:
        match message := item.message:
            case JSONRPCRequest():
                self._methods[message.id] = message.method
                if self.counts_bytes:
                    flow = self._flows[message.id] = current()
                    flow.count(len(line_of(message)), messages=0)
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": abandoned}):
                self._methods.pop(abandoned, None)
        await self.outgoing.send(item)

    async def __aiter__(self) -> AsyncIterator[SessionMessage | Exception]:
        async for item in self.incoming:
            if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCResponse | JSONRPCError):
                self._receive(item.message)
            yield item
        self.on_end()

    def _receive(self, reply: JSONRPCResponse | JSONRPCError) -> None:
        asked = reply.id and coerce_request_id(reply.id)  # A number may come back in quotes.
        method = self._methods.pop(asked, None)
        if self.counts_bytes and (flow := self._flows.pop(asked, None)):
            flow.count(len(line := line_of(reply)), messages=0)
            if flow.late is not None:
                flow.hear_late(json.loads(line))
        if isinstance(reply, JSONRPCResponse):
            reply.result = unvalidated(method, reply.result)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """The streams underneath are closed by whoever opened them."""
