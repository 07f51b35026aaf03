"""The proxy's loopback ports. Each hands a request to the front that its path leads to."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import unquote

from httpx2 import Headers
from starlette.types import Receive, Scope, Send

from windtunnel.core.errors import describe
from windtunnel.core.events import ErrorEvent
from windtunnel.core.link import MAX_MESSAGE_BYTES
from windtunnel.servers.fronts.guard import from_a_web_page
from windtunnel.servers.hosting.listening import url_of
from windtunnel.servers.proxy.exchange import Exchange
from windtunnel.servers.proxy.messages import Request, Response
from windtunnel.servers.proxy.session import ProxySession

Front: TypeAlias = Callable[[Exchange, ProxySession | None], Awaitable[None]]


@dataclass(frozen=True)
class Route:
    name: str
    """The server's, or `model`."""
    prefix: str
    """The part of a request's path that is not passed on."""
    front: Front
    session: ProxySession | None
    """None between trials."""
    is_lasting: bool = False
    """The agent outlives the trial, so of its requests only the calls end with it."""

    def covers(self, path: str) -> bool:
        is_below = path.startswith("/") and f"{path}/".startswith(f"{self.prefix}/")
        return is_below and ".." not in unquote(path).split("/")


class Port:
    """An ASGI app. It serves `route` to any local program, or each of `secret_routes` to whoever knows its secret."""

    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        self.url = url_of(listener)
        self.route: Route | None = None
        self.secret_routes: dict[str, Route] = {}
        self.requests_between_trials = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (body := await _body(receive)) is None:
            return
        if self.route and (refusal := from_a_web_page(dict(scope["headers"]))):
            await refusal(scope, receive, send)  # The proxy adds keys, and any page can guess a port.
            return
        path, query = scope["raw_path"].decode(), scope["query_string"].decode(errors="replace")
        exchange = Exchange(Request(scope["method"], path, Headers(scope["headers"]), body), receive, send)
        route = self.route or self.secret_routes.get(path[1:].partition("/")[0])
        if route is None or (route.session and route.session.halted.done()):
            await exchange.send(Response.error(404, "No trial is in progress at this URL."))
        elif not route.covers(path):
            await exchange.send(Response.error(404, f"The proxy serves only {route.prefix}/ here."))
        elif len(body) > MAX_MESSAGE_BYTES:
            await exchange.send(Response.error(413, f"The request is over {MAX_MESSAGE_BYTES:,} bytes."))
        else:
            exchange.request.path = path.removeprefix(route.prefix) + (f"?{query}" if query else "")
            exchange.request.base_url = self.url + route.prefix
            await self._serve(exchange, route)

    async def _serve(self, exchange: Exchange, route: Route) -> None:
        if (session := route.session) is None:
            self.requests_between_trials += 1
            await exchange.serve(lambda exchange: route.front(exchange, None))
            return
        session.reached.add(route.name)
        if not route.is_lasting:
            session.exchanges.add(exchange)
        try:
            await exchange.serve(lambda exchange: route.front(exchange, session))
        except Exception as error:
            session.trial.log.add(
                ErrorEvent(at_ms=session.trial.clock.now(), error=f"the proxy broke: {describe(error)}")
            )
        finally:
            session.exchanges.discard(exchange)


async def _body(receive: Receive) -> bytes | None:
    """None if the agent hangs up first. It is read no further than shows that it is too large."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if not message["more_body"] or len(body) > MAX_MESSAGE_BYTES:
            return bytes(body)
    return None
