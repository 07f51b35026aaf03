"""The proxy's front for a plain HTTP API, where every request is a call."""

from windtunnel.components.protocols.http.codec import MAX_RECORDED_BYTES, HttpCodec, call_in
from windtunnel.core.link import Address
from windtunnel.core.network import Network
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.core.trial.calls import operation_called
from windtunnel.core.wire.upstream import HttpUpstream
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.session import Call, ProxySession, pass_on


class HttpFront:
    def __init__(self, network: Network, address: Address) -> None:
        self._address = address
        self._rules = address.rules or ToolRules()
        self._upstream = HttpUpstream(network.http, address.url, address.headers)

    async def __call__(self, exchange: Exchange, session: ProxySession | None) -> None:
        if not session:
            return await pass_on(exchange, self._upstream)
        name, arguments = call_in(exchange.request)
        assert name
        operation, codec = operation_called(session.trial, self._address, name, arguments), HttpCodec()
        if not self._rules.offers(*operation.names):
            return await session.refuse(exchange, self._address.name, name, arguments)
        codec.max_bytes = MAX_RECORDED_BYTES
        return await session.call(exchange, self._upstream, Call(self._address, operation, arguments, codec))

    def close(self) -> None:
        pass
