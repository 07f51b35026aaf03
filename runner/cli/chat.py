"""`chat`: talk in the browser to an assistant, who finds the scenario's agents by mDNS."""

import asyncio
import secrets
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from windtunnel.components.planners.llm import LLM
from windtunnel.components.protocols.lad.mdns import addresses_of
from windtunnel.components.protocols.lad.search import Reach
from windtunnel.components.system import System
from windtunnel.core.errors import SetupError
from windtunnel.core.link import LOOPBACK, is_loopback
from windtunnel.core.processes.supervisor import temporary_folder
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.execution.runs.environment import check_before_starting
from windtunnel.runner.terminal import say
from windtunnel.servers.chat.app import chat_app
from windtunnel.servers.fleet import Fleet
from windtunnel.servers.hosting.listening import bind, serve, url_of

PORT = 8000
"""The page's. The scenario's agents take those that follow it."""


def main(invocation: Invocation) -> int:
    config = Study(_with_defaults(invocation)).only_job("chat").config
    if not isinstance(config.architecture, Reach):
        raise SetupError("chat finds its agents on the local network, so it needs architecture=lad.")
    addresses_of(config.architecture.interfaces)
    check_before_starting(config)
    with ExitStack() as stack:
        page = stack.enter_context(_near(config.host, PORT) if config.port is None else bind(config.host, config.port))
        ports = enumerate(config.hosted_servers(), (PORT if config.port is None else config.port) + 1)
        agents = {name: stack.enter_context(_near(LOOPBACK, 0 if config.port == 0 else port)) for port, name in ports}
        ledger_file = stack.enter_context(temporary_folder()) / "ledger.db"
        asyncio.run(_chat(config, page, agents, ledger_file))
    return 0


def _with_defaults(invocation: Invocation) -> Invocation:
    """Later words win. An experiment makes its own choices."""
    if invocation.file or any(word.lstrip("+").startswith("experiment=") for word in invocation.words):
        return invocation
    return replace(invocation, words=["scenario=hotel", "architecture=lad", *invocation.words])


def _near(interface: str, port: int) -> socket.socket:
    """The usual port if it is free, else any."""
    try:
        return bind(interface, port if port < 2**16 else 0)
    except SetupError:
        listener = bind(interface)
        say(f"Port {port} is taken, so {listener.getsockname()[1]} stands in for it.", "yellow", stderr=True)
        return listener


def _impatient(system: System) -> System:
    """A run waits out a provider's trouble. A guest is told of it at once, unless `model.patience` is given."""
    if not isinstance(system.model, LLM) or "patience" in system.model.model_fields_set:
        return system
    # A copy would keep the endpoints that the model has already made, with their patience.
    model = type(system.model)(**system.model.model_dump(exclude_unset=True), patience=0)
    return system.model_copy(update={"model": model})


async def _chat(config: RunConfig, page: socket.socket, agents: Mapping[str, socket.socket], ledger_file: Path) -> None:
    # Whoever can open the page can spend the model's key.
    key = None if is_loopback(config.host) else secrets.token_urlsafe(12)
    async with Fleet(_impatient(config.system()), ledger_file, agents) as fleet:
        for name, listener in agents.items():
            say(f"The agent {name} is at {url_of(listener)}, and advertised by mDNS.", "dim")
        if not config.language_model:
            say("Aria runs on rules, not a language model. For general questions, add model=gpt-4o.", "dim")
        if key:
            say("The page is open to the network, unencrypted, for anyone who has the whole address.", "yellow")
        say(f"Chat with Aria at {url_of(page, f'/#{key}' if key else '')}  (Ctrl-C stops)", "bold")
        async with chat_app(fleet.setup, fleet.directory, Scrubber([config]), key) as app:
            await serve(app, [page], websockets=True)
