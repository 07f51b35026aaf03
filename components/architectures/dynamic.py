"""The agent is handed only a registry. A discovery phase finds services, then the main agent works with those."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

from windtunnel.components.architectures.addresses import Addresses, Consent
from windtunnel.components.architectures.discovery import connect_to_found, discovering, found_once
from windtunnel.components.registry import entries_in, remotes_in
from windtunnel.core.architecture import Architecture, Requirements
from windtunnel.core.base import Count, Json
from windtunnel.core.errors import Failure
from windtunnel.core.events import CallEvent
from windtunnel.core.link import Address
from windtunnel.core.settings import risk
from windtunnel.core.settings.prompt import Prompt, Step
from windtunnel.core.text import embedded_json
from windtunnel.core.trial.agent import run_agent
from windtunnel.core.trial.calls import Peer, connect, make_call
from windtunnel.core.trial.lookups import as_looked_up, look_up_fails
from windtunnel.core.trial.setup import Setup
from windtunnel.core.trial.state import Trial


class DiscoveryPrompt(Prompt):
    given: ClassVar[frozenset[str]] = Prompt.given | {"needs", "searches_names"}
    """`needs` is the services that the scenario's plan calls. Only the plan sees it: a model must work that out.

    `searches_names` is true of the official API, whose search reads only names and whose list can be very long.
    """


class Dynamic(Architecture):
    discovery: DiscoveryPrompt
    turns: Count = 10
    """The discovery phase's limit. `limits.turns` is the main agent's."""
    consent: Annotated[Consent | None, risk.NETWORK] = None
    """Which of a registry's URLs may be used: only those in `servers` (`started`), `all`, or those with these names.
    By default `started` under the official API, where anyone can list a server, and otherwise `all`."""

    def requirements(self) -> Requirements:
        return Requirements(registry=True, look_ups=frozenset({"address", "listing", "entry"}))

    async def solve(self, trial: Trial) -> Json:
        return await run_agent(trial, await found_once(trial, self.find))

    async def find(self, trial: Trial) -> list[Peer]:
        directory = trial.network.directory
        assert directory.registry
        addresses = Addresses(trial.setup, directory, self.consent)
        # Both go by the registry's names for the servers.
        fetched: dict[str, Address] = {}
        why_unusable: dict[str, str] = {}

        def watch(call: CallEvent, result: Json) -> Json:
            """Apply the faults in discovery to what the registry says, and remember the addresses that it gives."""
            if call.operation == "get_server_address":
                return note_address(str(call.arguments.get("server_name")), result)
            if (entries := entries_in(result)) is None:
                return result
            names = (addresses.service_name(str(each["name"])) for each in entries)
            shown = [
                each for each, name in zip(entries, names, strict=True) if not look_up_fails(trial, name, "listing")
            ]
            return (result if isinstance(result, dict) and "servers" in result else {}) | {"servers": shown}

        def note_address(listed: str, entry: Json) -> Json:
            if not (isinstance(entry, dict) or any(remotes_in(entry))):
                return entry
            try:
                fetched[listed] = as_looked_up(trial, addresses.address(listed, entry))
            except Failure as why:
                why_unusable[listed] = str(why)
                return entry
            return entry | {"url": fetched[listed].url} if isinstance(entry, dict) else entry

        async def look_up(name: str) -> Address | None:
            listed = next(listed for listed, address in fetched.items() if address.name == name)
            await make_call(trial, registry, "get_server_address", {"server_name": listed})
            return fetched[listed]

        with discovering(trial, "registry") as event:
            registry = await connect(trial, directory.registry)
            registry.rewrite = watch
            needs = Step(id="needs", value=[*map(addresses.listed_name, needed_services(trial.setup))])
            plan = [needs, Step(id="searches_names", value=addresses.is_official), *self.discovery.plan]
            prompt = self.discovery.model_copy(update={"plan": plan})
            answer = await run_agent(trial, [registry], name="discovery", prompt=prompt, turns=self.turns)
            chosen = list(dict.fromkeys(_names(embedded_json(answer) if isinstance(answer, str) else answer)))
            for name in (name for name in chosen if name not in fetched):
                event.notes.append(f"ignored '{name}': {why_unusable.get(name, 'the registry gave no address')}")
            found = {fetched[name].name: fetched[name] for name in chosen if name in fetched}
            return await connect_to_found(trial, found.values(), event, look_up)


def needed_services(setup: Setup) -> list[str]:
    return list(dict.fromkeys(target.partition(".")[0] for target in setup.scenario.targets())) or list(setup.servers)


def _names(answer: Json, *, listed: bool = False) -> Iterator[str]:
    """The servers that a model chose, however it wrapped them: names or objects, in a list or under some key."""
    match answer:
        case {"name": str(name)}:
            yield name
        case str() if listed:
            yield answer
        case list():
            for item in answer:
                yield from _names(item, listed=True)
        case dict():
            for item in answer.values():
                yield from _names(item)
