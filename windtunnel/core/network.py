"""Where services are, and the links to them. A link opens once, and every trial of the run shares it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, cast

from windtunnel.core.errors import Failure, SlowStart
from windtunnel.core.link import Address, Link
from windtunnel.core.operation import Operation
from windtunnel.core.proxy import Proxy
from windtunnel.core.settings.tool_rules import OperationsView

if TYPE_CHECKING:
    from windtunnel.core.wire.client import Http

START_SECONDS = 120
"""How long a command may take to answer its first request. `npx` and `uvx` may have to download it."""
CONNECT_SECONDS = 20
CHECK_SECONDS = 10
"""For a server to get through what an earlier trial left it, and answer again."""
MAX_CACHED_OPERATIONS = 1024


@dataclass(frozen=True)
class Directory:
    """What the run has started or been told of. An architecture takes the part that it is allowed to know."""

    services: Mapping[str, Address] = field(default_factory=dict)
    registry: Address | None = None
    listed_as: Mapping[str, str] = field(default_factory=dict)
    """What someone else's registry calls each service."""
    agent: Address | None = None
    """Does the whole job."""
    dead_url: str = ""
    """A loopback address that the run holds and never listens on."""
    realm: str = ""
    """Unique to the run, so that its mDNS records can be told from another's."""


class Spoilable(Protocol):
    """A link or a server that one trial can leave unfit for the next."""

    async def answers(self) -> bool:
        """Whether it still does. It is asked only if it has left a call unanswered."""

    async def renew_if_spoiled(self) -> str | None:
        """End what is unfit, and say why. No trial is under way."""


class Network:
    def __init__(self, directory: Directory, run: "Network | None" = None, own: Collection[str] = ()) -> None:
        """A trial's network has links of its own to the services named in `own`, and uses the `run`'s for the rest."""
        self.directory = directory
        self._run = run
        self._own = own
        self.proxy: Proxy | None = run.proxy if run else None
        """Only a run with an outside agent has one. It can't travel to another process, as the directory does."""
        self.opened: dict[tuple[str, str], tuple[Address, Link]] = {}
        self._links: dict[tuple[str, str], Link] = {}
        self._changes: dict[Link, Callable[[Operation], Operation]] = {}
        self._http: Http | None = None
        self._trials = 0
        self._idle = asyncio.Event()
        self._between_trials = asyncio.Lock()

    @property
    def http(self) -> "Http":
        if self._run:
            return self._run.http
        if self._http is None:
            from windtunnel.core.wire.client import Http  # It is slow to import, and protocol=local may not need it.

            self._http = Http()
        return self._http

    def is_open(self, address: Address) -> bool:
        return (address.name, address.url) in self._keeper(address).opened

    def _keeper(self, address: Address) -> "Network":
        return self._run if self._run and address.name not in self._own else self

    async def open(self, address: Address) -> tuple[Link, Mapping[str, Operation]]:
        """Connect if need be: for the first time, or because the server has gone, which the link times itself."""
        link, keeper = self.link(address), self._keeper(address)
        operations = await (link.open() if self.is_open(address) else _open_in_time(link, address))
        self.opened[address.name, address.url] = keeper.opened[address.name, address.url] = address, link
        if address.rules is None:
            return link, operations
        if link not in keeper._changes:  # Cached, since an operation compiles its schemas on first use.
            keeper._changes[link] = lru_cache(MAX_CACHED_OPERATIONS)(address.rules.applied_to)
        return link, OperationsView(operations, keeper._changes[link])

    @asynccontextmanager
    async def usable(self, servers: Mapping[str, Spoilable]) -> AsyncIterator[dict[str, str]]:
        """Around a trial, and outside its latency: first renew what earlier trials spoiled. Yields why, by service.

        Nothing is renewed under another trial, whose checks would then read a server that had lost its state.
        """
        async with self._between_trials:
            if self._trials and not await self._all_answer(servers):
                await self._idle.wait()
            reopened = {} if self._trials else await self._renew(servers)
            self._trials += 1
            self._idle.clear()
        try:
            yield reopened
        finally:
            self._trials -= 1
            if not self._trials:
                self._idle.set()

    def _spoilable_links(self) -> list[tuple[Address, Spoilable]]:
        return [
            (address, cast(Spoilable, link))
            for address, link in self.opened.values()
            if not address.hosted and hasattr(link, "renew_if_spoiled")  # `isinstance` on a protocol is slow.
        ]

    async def _all_answer(self, servers: Mapping[str, Spoilable]) -> bool:
        links = (link for _, link in self._spoilable_links())
        return all([await each.answers() for each in (*servers.values(), *links)])

    async def _renew(self, servers: Mapping[str, Spoilable]) -> dict[str, str]:
        restarted = {name: why for name, server in servers.items() if (why := await server.renew_if_spoiled())}
        reopened = {}
        for address, link in self._spoilable_links():
            if why := await link.renew_if_spoiled():
                reopened[address.name] = why
                with suppress(Failure):  # The trial will meet it too, and record it.
                    await self.open(address)
        return reopened | restarted

    def link(self, address: Address) -> Link:
        key, links = (address.name, address.url), self._keeper(address)._links
        if key not in links:
            links[key] = resolve_name(address.transport.link)(address, None if address.local else self.http)
        return links[key]

    def use(self, address: Address, link: Link) -> None:
        """Use this link in place of the one that would connect to the address."""
        self._links[address.name, address.url] = link

    async def disconnect(self, address: Address) -> None:
        self.opened.pop((address.name, address.url), None)
        if link := self._links.pop((address.name, address.url), None):
            await link.close()

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))
        if self._http:
            await self._http.close()


async def _open_in_time(link: Link, address: Address) -> Mapping[str, Operation]:
    seconds = (START_SECONDS if address.start else CONNECT_SECONDS) + (address.start_seconds or 0)
    try:
        async with asyncio.timeout(seconds):
            return await link.open()
    except TimeoutError:
        raise SlowStart(f"it did not finish connecting in {seconds:g} s") from None
