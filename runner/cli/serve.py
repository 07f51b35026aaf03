"""`serve`: keep a scenario's whole workflow, or one service, running for other people's clients."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from windtunnel.components.architectures.static import Static
from windtunnel.components.protocols import A2A, LOCAL
from windtunnel.components.protocols.lad.documents import Advert
from windtunnel.components.system import System
from windtunnel.core.architecture import Architecture, Requirements
from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.events import CallEvent
from windtunnel.core.link import LOOPBACK, is_loopback
from windtunnel.core.processes import supervisor
from windtunnel.core.settings.server import Server, secret_from
from windtunnel.core.trial.state import Trial
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.runs.environment import check_before_starting, open_environment
from windtunnel.runner.execution.trials.trial import remote_events
from windtunnel.runner.terminal import say
from windtunnel.servers.fleet import Fleet
from windtunnel.servers.fronts.lad import advertising
from windtunnel.servers.hosting import agents, catalog
from windtunnel.servers.hosting.host import Host, Hosting, Public
from windtunnel.servers.hosting.ledger import Ledger
from windtunnel.servers.hosting.listening import bind, run_host, serve, url_of

PORT = 9998
REGISTRY = "registry"


def main(invocation: Invocation, service: str | None) -> int:
    config = Study(invocation).only_job("serve").config
    public = _access(config)
    if service is None:
        check_before_starting(config)
    setup = config.system() if service is None else _setup_for(service, config, public)
    with supervisor.temporary_folder() as folder:
        ledger_file = folder / "ledger.db"
        if service and not setup.protocol.transport.path:
            build = partial(catalog.load, setup.servers[service])
            return asyncio.run(_on_stdio(config, Hosting(service, build, setup, ledger_file, public=public)))
        with bind(config.host, PORT if config.port is None else config.port) as listener:
            if service is None:
                asyncio.run(_workflow(config, public, listener, ledger_file))
            else:
                asyncio.run(_service(config, service, Fleet(setup, ledger_file, {service: listener}, public), listener))
    return 0


def _access(config: RunConfig) -> Public:
    token = secret_from(config.serve.token_env) if config.serve.token_env else None
    is_open = not (token or is_loopback(config.host))
    if is_open and not config.serve.open:
        raise SetupError(
            f"host={config.host} would let anyone on the network use this server, and spend its keys. Name the "
            "variable that holds a bearer token with serve.token_env=NAME, or accept that with serve.open=true."
        )
    scrub = Scrubber([config], learns=False)  # A token that a service hands out must reach its caller.
    return Public(config.host, token, is_open, scrub, config.serve.network or None, config.serve.origins)


class _Listed(Static):
    """Has the fleet start the registry as well."""

    def requirements(self) -> Requirements:
        return Requirements(registry=True)


def _setup_for(name: str, config: RunConfig, public: Public) -> System:
    """The config, cut down to what this one service needs."""
    if config.protocol.transport == LOCAL:
        raise SetupError("protocol=local has no wire to serve on. Choose mcp, mcp-stdio, a2a or hybrid.")
    if name == REGISTRY:
        _check_registry(config, public)
        servers = config.servers
    else:
        servers = {name: _server(name, config)}
    has_agent = any(catalog.load(server).is_agent for server in servers.values() if server.hosted)
    consults_model = has_agent and config.language_model
    if config.faults.rules and not (consults_model or config.protocol.behind_agent):
        raise SetupError(
            f"Faults strike the calls that a server makes, and {name} makes none. Give them to the run that calls it."
        )
    architecture = _Listed() if name == REGISTRY else Static()
    return config.system().model_copy(update={"servers": servers, "architecture": architecture, "registry": None})


def _server(name: str, config: RunConfig) -> Server:
    known = {each: Server(service=each) for each in catalog.bundled()} | config.servers
    if name not in known:
        raise SetupError(f"There is no service '{name}' to serve. {suggestion(name, [*known, REGISTRY])}")
    if not known[name].hosted:
        raise SetupError(f"{name} is a third party's server. Only a `service` or a `python` one can be served.")
    return known[name]


def _check_registry(config: RunConfig, public: Public) -> None:
    if not config.protocol.transport.path:
        raise SetupError("A registry lists addresses, and mcp-stdio has none. Choose protocol=mcp, a2a or hybrid.")
    if config.host in ("", "0.0.0.0", "::"):
        raise SetupError("A registry lists its services at `host`, so that must be one address, not a wildcard.")
    if public.token:
        raise SetupError(
            "A run sends no token to the addresses that a registry gives, so serve.token_env would lock it out of "
            "every service. Serve the registry on loopback, or with serve.open=true."
        )


async def _workflow(config: RunConfig, public: Public, listener: socket.socket, ledger_file: Path) -> None:
    """The agent lives in this process, as a run's does, so it has all that any architecture needs."""
    from windtunnel.servers.fronts.a2a.front import (
        app,  # The SDK takes a second to import, which an MCP server need not pay.
    )

    async with open_environment(config, ledger_file) as environment, _pruning(config, environment.fleet.ledger):
        build = partial(agents.workflow, config.scenario, partial(_solve, config.architecture))
        host = Host(
            Hosting("workflow", build, config.system(), ledger_file, "agent", public=public), environment.fleet.network
        )
        if not config.language_model:
            say("Its answers come from a rule-based planner, not a language model.", "dim")
        _announce(config, f"{', '.join(host.operations)} over A2A", listener)
        try:
            await serve(app(host), [listener])
        finally:
            host.ledger.close()


async def _solve(architecture: Architecture, trial: Trial) -> Json:
    """Our caller reads only our ledger, so what this call did on other Windtunnel servers must get into it."""
    try:
        return await architecture.solve(trial)
    finally:
        ours = {event.id for event in trial.events if isinstance(event, CallEvent)}
        for event in sorted(await remote_events(trial), key=lambda event: event.at_ms):
            if event.parent in ours:  # The rest is from earlier calls in the same trial.
                trial.events.append(event)
                if isinstance(event, CallEvent):
                    ours.add(event.id)


async def _service(config: RunConfig, name: str, fleet: Fleet, listener: socket.socket) -> None:
    transport = config.protocol.transport
    interface, port = ip_address(listener.getsockname()[0]), listener.getsockname()[1]
    adverts = []
    if config.serve.advertise and transport == A2A and name != REGISTRY and interface.version == 4:
        title = fleet.hosted[-1][1].title or name
        adverts.append(Advert(title, LOOPBACK if interface.is_unspecified else str(interface), port))
    async with fleet, advertising(adverts):
        for advert in adverts:
            say(f"It is advertised by mDNS on {advert.host}, as {advert.org}.", "dim")
        _announce(config, f"{name} over {transport.title}", listener, (transport.path or "").rstrip("/"))
        await fleet.ledger.keep_recent(config.serve.keep_seconds)


async def _on_stdio(config: RunConfig, hosting: Hosting) -> int:
    """A child reads our input, since a thread that waits on it here could not be stopped by Ctrl-C."""
    ledger, transport = Ledger(hosting.ledger, create=True), config.protocol.transport
    say(f"Serving {hosting.name} over {transport.title} on standard input and output.", "dim", stderr=True)
    streams = [stream.fileno() for stream in (sys.stdin, sys.stdout, sys.stderr)]
    with supervisor.launch(partial(run_host, hosting, transport), streams) as parent_socket:
        parent_socket.setblocking(False)
        async with _pruning(config, ledger):
            status = await asyncio.get_running_loop().sock_recv(parent_socket, 16)
    return 0 if status == b"0" else 3


@asynccontextmanager
async def _pruning(config: RunConfig, ledger: Ledger) -> AsyncIterator[None]:
    task = asyncio.create_task(ledger.keep_recent(config.serve.keep_seconds))
    try:
        yield
    finally:
        task.cancel()


def _announce(config: RunConfig, what: str, listener: socket.socket, path: str = "") -> None:
    if not is_loopback(config.host):
        who = "has the token" if config.serve.token_env else "can reach it"
        say(f"It is open to the network, unencrypted, for anyone who {who}.", "yellow")
    say(f"Serving {what} at {url_of(listener, path)}  (Ctrl-C stops)", "bold")
