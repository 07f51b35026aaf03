"""The fleet: everything that a run starts, and the connections to it."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from windtunnel.components.protocols import MCP, SSE
from windtunnel.components.protocols.lad.documents import Advert
from windtunnel.core.errors import Failure, SetupError
from windtunnel.core.events import Event
from windtunnel.core.faults.blame import uninjected_failures
from windtunnel.core.faults.kinds import SLOWNESS
from windtunnel.core.link import LOOPBACK, Address
from windtunnel.core.network import START_SECONDS, Directory, Network
from windtunnel.core.operation import Operation
from windtunnel.core.settings.server import Server
from windtunnel.servers.hosting.agents import Relayed
from windtunnel.servers.hosting.ledger import Ledger
from windtunnel.servers.hosting.listening import run_host, url_of
from windtunnel.servers.hosting.process import Child
from windtunnel.servers.hosting.spares import Spare
from windtunnel.servers.hosting.web_server import WebServer
from windtunnel.servers.hosting.workdirs import Workdirs
from windtunnel.servers.placement import Listener, Placement

_NO_REPLY = frozenset({"unreachable", "timeout", "disconnected"})


class Fleet(Placement):
    """Building it only places the servers, so that a preflight can look first. Entering it starts the processes."""

    network: Network
    ledger: Ledger
    started = False

    async def __aenter__(self) -> Self:
        self._spare = Spare(self._trials_own)
        async with AsyncExitStack() as stack:
            stack.callback(self.release)
            self.ledger = Ledger(self._ledger_file, self._secrets, create=not self._run)
            stack.callback(self.ledger.close)
            if not self._run:
                stack.callback(self.ledger.hide_learned)
            self.web_servers: dict[str, WebServer] = {}
            stack.push_async_callback(self._stop_web_servers)  # after those that call them have gone
            tasks: list[asyncio.Task[None]] = []
            stack.push_async_callback(_cancel, tasks)
            own = {address.name for address in self._own()}
            self.network = Network(self.directory, self._run.network if self._run else None, own)
            stack.push_async_callback(self.network.close)
            await self._start_web_servers()
            for name, relayed in self.relayed.items():
                await self._describe(name, relayed)
            tasks += [asyncio.create_task(self._keep_alive(listener)) for listener in self._listeners]
            await self._until_healthy(tasks)
            if self.requirements.adverts:
                from windtunnel.servers.fronts.lad import advertising  # zeroconf is slow to import.

                await stack.enter_async_context(advertising(self._adverts()))
            if self._run:
                for address in self._own():
                    await open_link(self.network, address)
            elif self.requirements.proxy:
                from windtunnel.servers.proxy.app import Proxy  # It is slow to import.

                self.network.proxy = await stack.enter_async_context(Proxy(self.setup, self.network))
            stack.push_async_callback(self._spare.close)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _start_web_servers(self) -> None:
        for name, server in self._servers.items():
            if server.command and server.location:
                self.web_servers[name] = WebServer(name, server, self.network.http.client(faults=False))
        tasks = [asyncio.create_task(each.start()) for each in self.web_servers.values()]
        try:
            await asyncio.gather(*tasks)
        finally:
            await _cancel(tasks)

    def doubt_web_servers(self, events: Sequence[Event]) -> None:
        """Have those that gave a trial no reply checked before the next."""
        for server in self.web_servers.values():
            failures = (kind for name, kind in uninjected_failures(events) if name == server.name)
            server.is_in_doubt |= not _NO_REPLY.isdisjoint(failures)

    async def _describe(self, name: str, relayed: Relayed) -> None:
        """A relay's card lists its server's tools. Our own link to a URL stays, as that server may keep a ledger."""
        if self._run and relayed.address.start:
            relayed.operations = self._run.relayed[name].operations
            return
        relayed.operations = dict(await open_link(self.network, relayed.address))
        relayed.keeps_ledger = self.network.link(relayed.address).keeps_ledger
        self._services[name, "agent"].handlers = relayed.relay().handlers
        if relayed.address.start:
            await self.network.disconnect(relayed.address)  # The relay starts the command for itself.

    async def _stop_web_servers(self) -> None:
        await asyncio.gather(*(each.stop() for each in self.web_servers.values()))

    async def settled_events(self, token: str, grace: float) -> list[Event]:
        """A trial's events in the ledger, once no service works on it. That may take its slowest call and `grace`."""
        if not self.hosted:
            return []
        slowest = SLOWNESS * max(address.timeout or 0 for address, _ in self.hosted)
        return await self.ledger.settled(token, slowest + grace)

    def current_directory(self) -> Directory:
        """A remote registry may have put other servers in place of ours."""
        return self.network.directory if self.started else self.directory

    def for_trial(self) -> AbstractAsyncContextManager["Fleet"]:
        """This fleet, or one in which the servers that are `fresh` are new, and are started and connected."""
        return self._spare.take() if self._fresh() else nullcontext(self)

    def _fresh(self) -> dict[str, Server]:
        """Without those that a remote registry has put another server in place of."""
        ours = (name for name, each in self.directory.services.items() if self.network.directory.services[name] is each)
        return {name: self.setup.servers[name] for name in ours if self.setup.servers[name].fresh}

    @asynccontextmanager
    async def _trials_own(self) -> AsyncIterator["Fleet"]:
        # In a thread, or a large copy would count in the latency of the trial that is running.
        copying = asyncio.ensure_future(asyncio.to_thread(Workdirs, self._fresh(), self._workdirs))
        try:
            workdirs = await asyncio.shield(copying)
        except asyncio.CancelledError:
            await asyncio.gather(copying, return_exceptions=True)  # so that the run's own folder can be removed
            raise
        async with Fleet(self.setup, self._ledger_file, secrets=self._secrets, run=self, workdirs=workdirs) as fleet:
            yield fleet

    def _own(self) -> list[Address]:
        """What a caller reaches that this fleet starts itself."""
        services = (each for name, each in self.directory.services.items() if name in self._servers)
        agents = (each for each in (self.directory.registry, self.directory.agent) if each and each.hosted)
        return [*services, *agents]

    def _adverts(self) -> Iterator[Advert]:
        """The fleet advertises, not each server, so that one that is killed is found again as soon as it is back."""
        for address, service in self.hosted:
            if address is self.directory.services.get(address.name):
                port = urlsplit(address.url).port or 0
                yield Advert(service.title or address.name, LOOPBACK, port, realm=self.directory.realm)

    async def _keep_alive(self, listener: Listener) -> None:
        """Run a server, again each time that it dies, unless it died before it had started."""
        while True:
            child = await Child.start(
                partial(run_host, listener.hosting, listener.transport),
                descriptors=[each.fileno() for each in listener.sockets],
                modules=self._modules(listener.transport),
            )
            try:
                await asyncio.wait([child.status])
                if not self.started:
                    raise SetupError(f"The server {listener.hosting.name} failed to start: {await child.exit_report()}")
            finally:
                await child.stop()

    async def _until_healthy(self, tasks: list[asyncio.Task[None]]) -> None:
        self.started = not tasks
        if self.started:
            return
        client = self.network.http.client(faults=False)
        urls = [url_of(listener.sockets[-1], "/health") for listener in self._listeners]
        healthy: asyncio.Future[Any] = asyncio.ensure_future(asyncio.gather(*map(client.get, urls)))
        try:
            done, _ = await asyncio.wait([healthy, *tasks], timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await _cancel([healthy])
        if not done:
            raise SetupError(f"The servers did not start in {START_SECONDS} s.")
        for finished in done:
            finished.result()
        self.started = True


async def open_link(network: Network, address: Address) -> Mapping[str, Operation]:
    """Before a trial, where a server that does not answer is a fault in the set-up."""
    try:
        return (await network.open(address))[1]
    except Failure as failure:
        verb = "start" if address.start else f"answer at {address.url}"
        hint = " Check its token_env or headers, and its URL." if failure.kind == "denied" else ""
        if failure.kind == "invalid" and address.transport in (MCP, SSE):
            hint = ". Check its URL, and whether its transport is http or sse."
        raise SetupError(f"The server {address.name} did not {verb}: {failure}{hint}") from None


async def _cancel(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
