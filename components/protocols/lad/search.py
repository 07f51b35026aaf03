"""One search of the local network: mDNS and the configured addresses, then each provider's listing, then the cards."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from windtunnel.components.protocols import A2A
from windtunnel.components.protocols.lad import mdns
from windtunnel.components.protocols.lad.documents import LISTING_PATH, MAX_AGENTS, Advert, Card, Listed, Listing
from windtunnel.components.protocols.lad.fetching import check_destination, fetch, is_local, origin, parse
from windtunnel.core.base import Component, Seconds
from windtunnel.core.errors import Failure
from windtunnel.core.link import Address
from windtunnel.core.settings import risk
from windtunnel.core.trial.lookups import has_moved, look_up_fails
from windtunnel.core.trial.state import Trial

MAX_CARDS = 8
"""The limit on strangers' cards. The run's own services don't count, so that nobody can crowd them out."""
MAX_SECONDS = 30

Mechanism: TypeAlias = Literal["mdns", "http", "http fallback"]
Stage: TypeAlias = Mechanism | Literal["listing", "card", "problem"]


class Reach(Component):
    """Where to look for agents."""

    interfaces: Annotated[list[str], risk.NETWORK] = Field(default_factory=list)
    """Names or IPv4 addresses of the network interfaces to use besides loopback."""
    urls: Annotated[list[Annotated[str, Field(pattern=r"^https?://")]], risk.ADDRESS] = Field(default_factory=list)
    """Providers to ask over HTTP, whether or not mDNS works."""
    browse_seconds: Seconds = Field(1, le=10)
    """How long to wait for answers to mDNS."""
    allow_http: Annotated[bool, risk.NETWORK] = False
    """Accept plain HTTP beyond loopback, where anyone on the network can read it."""


@dataclass(frozen=True)
class Found:
    address: Address
    card: Card
    mechanism: Mechanism
    is_own: bool
    """It is one of the run's `servers`."""
    card_url: str


@dataclass
class Search:
    trial: Trial
    reach: Reach
    services: Mapping[str, Address]
    """Those of the run's own that are wanted."""
    open_ended: bool
    """Strangers are wanted too, so there is no telling when everyone has answered."""
    on_step: Callable[[Stage, str], None] = lambda stage, detail: None
    on_found: Callable[[Found], None] = lambda found: None

    mechanisms: set[Mechanism] = field(default_factory=set, init=False)
    problems: list[str] = field(default_factory=list, init=False)
    _found: dict[str, Found] = field(default_factory=dict, init=False)
    _providers: set[str] = field(default_factory=set, init=False)
    _cards: set[str] = field(default_factory=set, init=False)

    async def run(self) -> list[Found]:
        """The order of the agents does not depend on which answered first."""
        interfaces = mdns.addresses_of(self.reach.interfaces)
        try:
            async with asyncio.timeout(MAX_SECONDS), asyncio.TaskGroup() as self._visits:
                await self._browse(interfaces)
                self._ask_directly()
        except TimeoutError:
            self._note_problem(f"discovery stopped at its limit of {MAX_SECONDS} s")
        own = [self._found.pop(name) for name in self.services if name in self._found]
        return own + [self._found[name] for name in sorted(self._found)]

    async def _browse(self, interfaces: Collection[str]) -> None:
        own = {origin(address.url): name for name, address in self.services.items()}
        blocked = {name for name in self.services if look_up_fails(self.trial, name, "mdns")}
        all_blocked = bool(blocked) and len(blocked) == len(self.services)
        complete = asyncio.Event()

        def hear(advert: Advert) -> None:
            is_plain = is_local(advert.host) or (self.reach.allow_http and advert.port != 443)
            provider = origin(f"{'http' if is_plain else 'https'}://{advert.host}:{advert.port}")
            is_wanted = own[provider] not in blocked if provider in own else self.open_ended and not advert.realm
            if is_wanted and not all_blocked:
                self._visit(provider, "mdns", advert)
            if not self.open_ended and own.keys() <= self._providers:
                complete.set()

        async def listen(interface: str) -> None:
            try:
                await mdns.browse(interface, hear)
            except OSError as error:
                self._note_problem(f"mDNS does not work on {interface}: {error}")

        browsers = [self._visits.create_task(listen(interface)) for interface in interfaces]
        with suppress(TimeoutError):
            await asyncio.wait_for(complete.wait(), self.reach.browse_seconds)
        for browser in browsers:
            browser.cancel()

    def _ask_directly(self) -> None:
        """Each configured address that mDNS did not lead to."""
        mechanism: Mechanism = "http" if self._providers else "http fallback"
        for address in self.services.values():
            if origin(address.url) not in self._providers:
                is_gone = has_moved(self.trial, address)
                self._visit(origin(self.trial.network.directory.dead_url if is_gone else address.url), "http fallback")
        for url in self.reach.urls:
            try:
                self._visit(origin(url), mechanism)
            except Failure as failure:
                self._note_problem(str(failure))

    def _visit(self, provider: str, mechanism: Mechanism, advert: Advert | None = None) -> None:
        if provider not in self._providers and (len(self._providers) < MAX_AGENTS or self._own(provider)):
            self._providers.add(provider)
            self.mechanisms.add(mechanism)
            self.on_step(mechanism, provider)
            self._visits.create_task(self._read_listing(provider, mechanism, advert))

    async def _read_listing(self, provider: str, mechanism: Mechanism, advert: Advert | None) -> None:
        """An advert outlives a killed advertiser, so only an answer over HTTP shows that an agent is there."""
        try:
            check_destination(provider, provider, allow_http=self.reach.allow_http)
            agents = (await fetch(self.trial, provider + LISTING_PATH, Listing)).agents
            self.on_step("listing", provider + LISTING_PATH)
        except Failure as failure:
            if not (advert and failure.kind == "refused" and advert.path.startswith("/")):
                return self._note_problem(str(failure))
            agents = [Listed(name=advert.org, agent_card_url=provider + advert.path)]  # mDNS alone is valid LAD.
        for agent in agents:
            self._visits.create_task(self._read_card(agent.agent_card_url, provider, mechanism))
        return None

    async def _read_card(self, url: str, provider: str, mechanism: Mechanism) -> None:
        own = self._own(provider)
        try:
            check_destination(url, provider, allow_http=self.reach.allow_http)
            url = origin(url) + parse(url).raw_path.decode()
            if url in self._cards or (not own and self._own(origin(url))):
                return
            if not (own and origin(url) == provider):
                own = None
                if len(self._cards) == MAX_CARDS:
                    raise Failure("denied", f"only the first {MAX_CARDS} cards were read")
                self._cards.add(url)
            card = await fetch(self.trial, url, Card)
            if not card.endpoints:
                raise Failure("malformed", f"{url}: the card names no address")
            for endpoint in card.endpoints:
                check_destination(endpoint, url, allow_http=self.reach.allow_http)
        except Failure as failure:
            self._note_problem(str(failure))
        else:
            address = own or Address(_service_name(card, url), A2A, url, endpoints=tuple(card.endpoints))
            found = Found(address, card, mechanism, is_own=bool(own), card_url=url)
            self._found[found.address.name] = found
            self.on_step("card", url)
            self.on_found(found)

    def _own(self, provider: str) -> Address | None:
        return next((address for address in self.services.values() if origin(address.url) == provider), None)

    def _note_problem(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
            self.on_step("problem", problem)


def _service_name(card: Card, url: str) -> str:
    """Anyone can take any name, so the address is part of it."""
    words = re.sub(r"[^a-z0-9]+", "_", card.name.casefold()).strip("_")[:30]
    return f"{words or 'agent'}_{hashlib.sha256(url.encode()).hexdigest()[:8]}"
