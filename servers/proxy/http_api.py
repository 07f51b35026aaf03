"""The proxy's front for a plain HTTP API, where every request is a call of the operation `METHOD /path`."""

import hashlib
import re
from urllib.parse import parse_qsl

from windtunnel.components.protocols.http.link import operation_named
from windtunnel.core.base import Json
from windtunnel.core.link import Address
from windtunnel.core.network import Network
from windtunnel.core.settings.tool_rules import ToolRules
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.forwarding import Reader, pass_on
from windtunnel.servers.proxy.messages import Request, Response
from windtunnel.servers.proxy.session import Call, ProxySession
from windtunnel.servers.proxy.upstream import HttpUpstream

MAX_RECORDED_BYTES = 2**20
"""A larger body is passed on whole, and recorded as a note."""


class HttpFront:
    def __init__(self, network: Network, address: Address) -> None:
        self._address = address
        self._rules = address.rules or ToolRules()
        self._upstream = HttpUpstream(network.http, address.url, address.headers)

    async def __call__(self, exchange: Exchange, session: ProxySession | None) -> None:
        request = exchange.request
        name = f"{request.method} {request.path.partition('?')[0] or '/'}"
        if not session:
            await pass_on(exchange, self._upstream)
        elif not self._rules.offers(name):
            await session.refuse(exchange, self._address.name, name, _arguments(request))
        else:
            operation = self._rules.applied_to(operation_named(self._address.name, name))
            await session.call(exchange, self._upstream, Call(self._address, operation, _arguments(request), _Reader()))

    def close(self) -> None:
        pass


class _Reader(Reader):
    max_bytes = MAX_RECORDED_BYTES

    def accepted(self, response: Response) -> bool:
        return response.status not in (301, 307, 308)  # These send the request elsewhere. 302 and 303 follow the work.


def _arguments(request: Request) -> Json:
    """The fields of the query and of the body, in one object."""
    query, body = _fields(request.path.partition("?")[2]), _body(request)
    if isinstance(body, dict) and not body.keys() & query.keys():
        return query | body
    return {"query": query, "body": body} if query else {"body": body}


def _body(request: Request) -> Json:
    body, content_type = request.body, request.headers.get("content-type", "")
    if boundary := re.search(r'boundary="?([^";]+)', content_type):
        body = body.replace(boundary[1].encode(), b"")  # It is random, so a repeat would not look like one.
    elif len(body) <= MAX_RECORDED_BYTES:
        if not isinstance(request.json, str):
            return request.json
        if not body or content_type.startswith("application/x-www-form-urlencoded"):
            return _fields(request.json)
        if request.json.encode(errors="replace") == body:
            return request.json
    return f"[{len(body):,} bytes, sha256 {hashlib.sha256(body).hexdigest()}]"


def _fields(encoded: str) -> dict[str, Json]:
    fields: dict[str, list[str]] = {}
    for name, value in parse_qsl(encoded, keep_blank_values=True):
        fields.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}
