"""Which front an intercepted request goes to."""

import re
from collections.abc import Collection
from typing import Protocol
from urllib.parse import urlsplit

from windtunnel.components.models.apis import APIS
from windtunnel.components.protocols import MCP, SSE
from windtunnel.core.link import Address
from windtunnel.core.proxy import Unseen
from windtunnel.core.wire.messages import Request
from windtunnel.servers.proxy.interception.tunnels import Place
from windtunnel.servers.proxy.ports import Front, Route
from windtunnel.servers.proxy.session import ProxySession

_BELOW = "(/.*)?"


class Others(Protocol):
    """Decides on every origin, as playback does. It is asked before the configured addresses are."""

    @property
    def origins(self) -> Collection[str]:
        """Those that it expects. An isolated client that ignores the proxy reaches no others."""

    @property
    def is_offline(self) -> bool:
        """Whether what no route takes is refused."""

    def route(self, request: Request, session: ProxySession) -> Route | None:
        """The request's `base_url` is the origin that it was sent to."""

    def refused(self, address: str, what: Unseen, session: ProxySession) -> None: ...


class OwnAddresses:
    """The routes of one trial, by the real addresses of its servers and its model."""

    def __init__(self) -> None:
        self._routes: list[tuple[str, re.Pattern[str], Route]] = []
        """Each with its origin, and the paths that it takes there."""

    @property
    def origins(self) -> list[str]:
        return [origin for origin, _, _ in self._routes]

    def add_server(self, address: Address, front: Front, session: ProxySession) -> None:
        if address.hosted or not address.url.startswith("http") or address.transport == SSE:
            return
        path = urlsplit(address.url).path.rstrip("/")
        route = Route(address.name, "" if address.transport.reaches_agents else path, front, session)
        self._add(address.url, path, "/?" if address.transport == MCP else _BELOW, route)
        if address.transport.reaches_agents:  # Its card may name any path of its origin.
            self._add(address.url, "", _BELOW, route)

    def add_model(self, name: str, front: Front, session: ProxySession) -> None:
        """Only its turns. The same host may serve embeddings or take traces."""
        model = session.trial.setup.outside_model
        assert model
        for url in (model.endpoint(api).url for api in APIS):
            if url.startswith("http"):
                self._add(url, urlsplit(url).path, _BELOW, Route(name, "", front, session))

    def _add(self, url: str, path: str, rest: str, route: Route) -> None:
        self._routes.append((Place.of(url).origin(urlsplit(url).scheme), re.compile(re.escape(path) + rest), route))
        self._routes.sort(key=lambda each: -len(each[1].pattern))

    def route(self, request: Request) -> Route | None:
        """That of the longest address that the request is at or below."""
        place, path = Place.of(request.base_url), request.path.partition("?")[0]
        for origin, paths, route in self._routes:
            if place.is_same(Place.of(origin)) and paths.fullmatch(path):
                return route
        return None
