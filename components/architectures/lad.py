"""The agent is handed nothing. It finds A2A agents on the local network, and works with those that it may use."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from windtunnel.components.architectures.discovery import connect_to_found, discovering, found_once
from windtunnel.components.protocols import A2A
from windtunnel.components.protocols.lad.search import Found, Reach, Search
from windtunnel.core.architecture import Architecture, Requirements
from windtunnel.core.base import Json
from windtunnel.core.events import DiscoveryEvent
from windtunnel.core.faults.kinds import LookUp
from windtunnel.core.link import Address
from windtunnel.core.network import Directory
from windtunnel.core.settings import risk
from windtunnel.core.trial.agent import run_agent
from windtunnel.core.trial.calls import Peer
from windtunnel.core.trial.lookups import as_looked_up, look_up_fails
from windtunnel.core.trial.setup import Setup
from windtunnel.core.trial.state import Trial


class Lad(Architecture, Reach):
    consent: Annotated[Literal["started", "all"] | list[str], risk.NETWORK] = "started"
    """Who may be sent a request: the run's own `servers`, everyone, or its own and the agents with these names."""

    def requirements(self) -> Requirements:
        look_ups: frozenset[LookUp] = frozenset({"address", "listing", "entry", "mdns"})
        return Requirements(adverts=True, meets_strangers=self.consent != "started", look_ups=look_ups)

    def objections(self, setup: Setup, directory: Directory) -> Iterator[str]:
        for name, address in directory.services.items():
            if address.transport != A2A and address.hosted:
                yield "architecture=lad finds A2A agents, so it needs protocol=a2a or hybrid."
            elif address.transport != A2A:
                title = address.transport.title
                yield f"architecture=lad finds A2A agents, so it would never find {name}, which speaks {title}."

    async def solve(self, trial: Trial) -> Json:
        return await run_agent(trial, await found_once(trial, self._find))

    async def _find(self, trial: Trial) -> list[Peer]:
        services = trial.network.directory.services

        async def look_up(name: str) -> Address | None:
            wanted = {name: services[name]} if name in services else {}
            return (await self._discover(trial, event, wanted, open_ended=not wanted)).get(name)

        with discovering(trial, "") as event:
            addresses = await self._discover(trial, event, services, open_ended=self.consent != "started")
            return await connect_to_found(trial, addresses.values(), event, look_up)

    async def _discover(
        self, trial: Trial, event: DiscoveryEvent, services: Mapping[str, Address], *, open_ended: bool
    ) -> dict[str, Address]:
        search = Search(trial, self, services, open_ended)
        try:
            found = await search.run()
        finally:
            used = {*filter(None, event.mechanism.split(" + ")), *search.mechanisms}
            event.mechanism = " + ".join(sorted(used, reverse=True)) or "mdns"
            event.notes += search.problems
        event.notes += [f"no consent for '{each.card.name}'" for each in found if not self._consents(each)]
        return {
            each.address.name: as_looked_up(trial, each.address)
            for each in filter(self._consents, found)
            if not look_up_fails(trial, each.address.name, "listing")
        }

    def _consents(self, found: Found) -> bool:
        named = self.consent if isinstance(self.consent, list) else []
        return found.is_own or self.consent == "all" or found.card.name in named
