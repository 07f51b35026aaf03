"""A run's environment: its servers, started, connected, checked and warm, ready for trials."""

import re
import time
from collections import ChainMap, defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import cast

from windtunnel.components.protocols import MCP
from windtunnel.components.side_model import link_to
from windtunnel.core.errors import SetupError
from windtunnel.core.faults.rules import Faults
from windtunnel.core.operation import Operation
from windtunnel.core.usercode import userfile
from windtunnel.runner.config.model import PROTOCOL_UNUSED, RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.runs.preflight import Hop, is_unseen, preflight, sees_effects
from windtunnel.runner.execution.runs.remote_registry import adopt_services, rehearse_discovery
from windtunnel.runner.execution.trials.trial import run_trial
from windtunnel.runner.results.records import Caveat, Conditions
from windtunnel.servers.fleet import Fleet, open_link

MAX_WARM_UPS = 10


@dataclass(frozen=True)
class Environment:
    fleet: Fleet
    hops: list[Hop]
    conditions: Conditions


def check_before_starting(config: RunConfig) -> None:
    """All that can be known without a process: keys, services, and the preflight on what we host."""
    config.model_endpoint()
    for model in config.scenario.side_models():
        model.endpoint()
    if config.recording:
        from windtunnel.servers.proxy.playback.servers import recorded_servers  # Other runs need none of it.

        recorded_servers(config)
    with userfile.reloading():
        fleet = Fleet(config.system(), Path())
    fleet.release()
    if not _has_remote_registry(config):
        unknown = [Hop(address, None, not address.start) for address in fleet.outsiders()]
        preflight(config, fleet.directory, [*_hosted(fleet), *unknown])


@asynccontextmanager
async def open_environment(config: RunConfig, ledger_file: Path) -> AsyncIterator[Environment]:
    async with Fleet(config.system(), ledger_file, secrets=Scrubber([config])) as fleet:
        network = fleet.network
        registry_caveats = await adopt_services(config, network) if _has_remote_registry(config) else []
        connect_ms = await _connect(config, fleet)
        hops = _hosted(fleet)
        hops += [Hop(each.address, each.operations, each.keeps_ledger) for each in fleet.relayed.values()]
        for address, link in list(network.opened.values()):
            if not address.hosted and address.role != "model" and address.name not in fleet.relayed:
                operations = await open_link(network, address)
                if not address.transport.lists_operations:
                    operations = _with_named_requests(config, address.name, operations)
                hops.append(Hop(address, operations, link.keeps_ledger))
        preflight(config, network.directory, hops)
        if _has_remote_registry(config):
            await rehearse_discovery(config, network)
        await _warm_up(config, fleet)
        services = (hop for hop in hops if hop.address.role == "service")
        writers = [hop for hop in services if any(each.writes for each in (hop.operations or {}).values())]
        off_ledger = [hop.address.name for hop in writers if not hop.keeps_ledger]
        conditions = Conditions(
            has_ledger=len(off_ledger) < len(writers),
            off_ledger=off_ledger,
            observes_writes=any(not is_unseen(config, name) for name in off_ledger),
            write_globs={name: each.writes for name, each in config.servers.items() if each.http and each.writes},
            sees_effects=sees_effects(config, hops),
            checks_read_effects=config.scenario.reads_ledger(),
            proxied=fleet.requirements.proxy and bool(writers),
            shared_servers=[name for name in off_ledger if _is_shared(config, name)],
            can_be_fresh=config.can_be_fresh(),
            protocol_unused=not config.uses_protocol(),
            protocol_versions={address.name: link.version for address, link in network.opened.values()},
            connect_ms_mean=connect_ms,
            concurrency=1 if config.takes_turns() else config.concurrency,
        )
        conditions.set_faults(
            [rule.rate for rule in config.faults.rules], follows_plan=config.follows_plan() and not config.scenario.user
        )
        conditions.caveats = [*registry_caveats, *_caveats(config, conditions, writers), *_schema_caveats(config, hops)]
        for name, address in network.directory.services.items():
            if address.start and name in config.servers and config.servers[name].fresh:
                await network.disconnect(address)  # It has said what it offers, and no trial will use it.
        yield Environment(fleet, hops, conditions)


def _with_named_requests(config: RunConfig, name: str, any_request: Mapping[str, Operation]) -> Mapping[str, Operation]:
    """An HTTP API lists no operations, so those that the config's globs name are taken to be there."""
    server = config.servers[name]
    targets = ((rule.target or "").partition(".")[2] for rule in config.faults.rules)
    globs = ["GET /", "POST /", *targets, *(server.writes or ()), *(server.tools or ())]
    examples = {re.sub(r"^\* ?/?", "POST /", re.sub(r"^([A-Z]+) ?\*", r"\1 /*", glob)) for glob in globs}
    named = {each: any_request[each] for each in examples if each in any_request}
    return ChainMap(named, cast(dict[str, Operation], any_request))


def _is_shared(config: RunConfig, name: str) -> bool:
    """Whether a trial could meet what an earlier one wrote there."""
    server = config.servers.get(name)
    return bool(server and not server.starts_clean and not config.plays_back(name))


def _caveats(config: RunConfig, conditions: Conditions, writers: Sequence[Hop]) -> Iterator[Caveat]:
    if names := ", ".join(name for name in conditions.off_ledger if is_unseen(config, name)):
        text = (
            f"Without `listen`, the agent's calls to {names} meet no fault and are not seen, "
            "so `effects` and repeated_write_rate leave them out."
        )
        if any(server.is_sse and name in conditions.off_ledger for name, server in config.servers.items()):
            text += " A server on legacy SSE can't have `listen`, so give its streamable HTTP url."
        yield Caveat(kind="unseen_writes", text=text)
    undeclared = [hop for hop in writers if not hop.shows_effects(config)]
    if conditions.has_ledger and (names := ", ".join(conditions.off_ledger)):
        text = f"duplicate_effect_rate leaves out {names}, for want of a ledger: see repeated_write_rate."
        yield Caveat(kind="off_ledger", text=text)
    if conditions.checks_read_effects and undeclared:
        yield effects_left_out([hop.address.name for hop in undeclared])
    for hop in undeclared:
        if hop.address.name in config.servers and all(each.writes for each in (hop.operations or {}).values()):
            text = (
                f"{hop.address.name} marks none of its operations as read-only, so every call counts as a write. "
                f"servers.{hop.address.name}.writes would tell reads apart."
            )
            yield Caveat(kind="no_annotations", text=text, warns=False)
    if user := config.scenario.user:
        text = f"The user is simulated by {user.model.name}, whose own mistakes can fail a trial. Its cost is apart."
        yield Caveat(kind="simulated_user", text=text, warns=False)
    chosen = config.protocol.transport
    all_speak_it = chosen.path and all(server.kind == chosen.server_key for server in config.servers.values())
    if conditions.protocol_unused and chosen != MCP and not all_speak_it:  # MCP is the default.
        yield Caveat(kind="protocol_unused", text=PROTOCOL_UNUSED)


def effects_left_out(servers: Sequence[str]) -> Caveat:
    names = ", ".join(servers)
    text = f"`effects` leaves out {names}, for want of a ledger. Set `writes` to add the writes that we observe."
    return Caveat(kind="effects_left_out", text=text)


def _schema_caveats(config: RunConfig, hops: Sequence[Hop]) -> Iterator[Caveat]:
    if config.architecture.requirements().outside_agent:
        return
    operations = [
        operation
        for hop in hops
        for operation in (hop.operations or {}).values()
        if not hop.address.rules or hop.address.rules.offers(operation.name)
    ]
    targets: dict[str, list[str]] = defaultdict(list)
    by_target = config.language_model.schema_changes(operations) if config.language_model else {}
    for target, changes in by_target.items():
        for change in changes:
            targets[change].append(target)
    if changed := "; ".join(f"{change} in {', '.join(dict.fromkeys(names))}" for change, names in targets.items()):
        text = f"Tool schemas were changed so that the model's provider accepts them: {changed}."
        yield Caveat(kind="schemas_changed", text=text, warns=False)


def _hosted(fleet: Fleet) -> list[Hop]:
    """What they offer is known before they are started, except for a relay in front of a third party's server."""
    hops = []
    for address, service in fleet.hosted_in_use():
        operations = {name: replace(each.operation, service=address.name) for name, each in service.handlers.items()}
        hops.append(Hop(address, operations or None))
    return hops


def _has_remote_registry(config: RunConfig) -> bool:
    return config.registry is not None and config.architecture.requirements().registry


async def _connect(config: RunConfig, fleet: Fleet) -> float | None:
    """Open every link before the first trial. Returns the mean time that one took, the servers being up already."""
    network, directory = fleet.network, fleet.network.directory
    services = [each for each in directory.services.values() if not (directory.agent and each.hosted)]
    addresses = [*services, *filter(None, [directory.registry, directory.agent])]
    # The proxy forwards an outside agent's requests to the model without a link, whose SDK is slow to import.
    consults_model = not fleet.requirements.outside_agent or any(each.local and each.is_agent for each in services)
    if consults_model and (endpoint := config.model_endpoint()):
        await network.open(endpoint)
    for model in config.scenario.side_models():
        with suppress(SetupError):  # A replay needs no key.
            link_to(model, network)
    if any(rule.fault.look_up == "address" for rule in config.faults.rules):
        addresses += [replace(each, url=each.moved_url) for each in services if each.moved_url]
    for address in addresses:
        network.link(address)  # imports the SDK, which is no part of connecting
    times = []
    for address in addresses:
        began = time.perf_counter()
        await open_link(network, address)
        if not address.local:
            times.append((time.perf_counter() - began) * 1000)
    return fmean(times) if times else None


async def _warm_up(config: RunConfig, fleet: Fleet) -> None:
    """Trials off the record pay for lazy imports and cold caches, where that costs nothing and touches nothing.

    One is enough, unless its case calls no service, as a hotel guest's private question does not.
    """
    for case in config.kept_cases()[:MAX_WARM_UPS] if is_free(fleet) else ():
        trial = await run_trial(fleet, case, 0, Faults())
        if any(call.role in ("service", "agent") for call in trial.calls):
            return


def is_free(fleet: Fleet) -> bool:
    """Whether trials cost nothing and touch nothing outside the run."""
    required = fleet.requirements
    simulated = fleet.is_simulated and not required.meets_strangers
    asks_no_model = fleet.setup.model.follows_plan and not fleet.setup.scenario.side_models()
    return simulated and asks_no_model and not required.outside_agent
