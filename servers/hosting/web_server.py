"""A user's own server that listens on HTTP and has a `command`: we start it, wait until it answers, and stop it."""

import asyncio
import random
import socket
from contextlib import suppress

import httpx2

from windtunnel.core.errors import SetupError
from windtunnel.core.link import LOOPBACK
from windtunnel.core.network import CHECK_SECONDS, CONNECT_SECONDS, START_SECONDS
from windtunnel.core.settings.server import Server
from windtunnel.servers.hosting.process import Child, start_command

PORTS = range(20_000, 30_000)
"""Below those that the system hands out, one of which could be taken before the server has got to it."""
POLL_SECONDS = 0.05
_NOT_READY = (502, 503)


def reserve_port() -> socket.socket:
    """A UDP socket, whose number is free on TCP. While it is open, no run on this machine picks the same number."""
    for port in random.SystemRandom().sample(PORTS, 100):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as trial_bind:
            reservation.bind((LOOPBACK, port))
            trial_bind.bind((LOOPBACK, port))
            return reservation
        reservation.close()
    raise SetupError(f"There is no free port from {PORTS[0]} to {PORTS[-1]} for {{{{ port }}}}.")


class WebServer:
    def __init__(self, name: str, server: Server) -> None:
        """`server` has its placeholders filled in."""
        self.name = name
        self._server = server
        self._origin = httpx2.URL(server.location).copy_with(raw_path=b"/", userinfo=b"")
        self._child: Child | None = None
        self._starting = asyncio.Lock()
        self.is_in_doubt = False
        """A call got no reply. The port of a server that is stuck, or about to exit, still accepts connections."""

    async def ensure_running(self, client: httpx2.AsyncClient) -> str | None:
        """Start it, unless it is running. If an earlier process of it had ended or hung, say so."""
        async with self._starting:
            ending = None
            if child := self._child:
                # Its port closes some moments before we learn of its end.
                if child.status.done() or not await self._is_listening():
                    ending = await child.exit_report()
                elif self.is_in_doubt and not await self._answers(child, client, CHECK_SECONDS):
                    ending = await child.exit_report() if child.status.done() else "it had stopped answering"
                else:
                    return None
            await self.stop()
            await self._start(client)
            return ending

    async def _start(self, client: httpx2.AsyncClient) -> None:
        server, failed = self._server, f"The server {self.name} did not start"
        if await self._is_listening():
            raise SetupError(
                f"{failed}: something else listens at {self._origin}, and the trials would reach that. "
                "Stop it, or put {{ port }} in the address and the command."
            )
        words = [str(server.command), *server.args]
        self._child = child = await start_command(words, server.env, server.cwd, listens=True)
        if await self._answers(child, client, START_SECONDS):
            return
        if child.status.done():
            hint = "" if child.status.result() else "its command must stay in the foreground, but "
            raise SetupError(f"{failed}: {hint}{await child.exit_report()}")
        raise SetupError(f"{failed}: no answer at {self._origin} in {START_SECONDS} s.\n{child.stderr_tail()}")

    async def _answers(self, child: Child, client: httpx2.AsyncClient, seconds: float) -> bool:
        """Whether it answers a request in time, and before it exits."""
        self.is_in_doubt = False
        answering = asyncio.create_task(self._until_it_answers(client))
        try:
            await asyncio.wait([answering, child.status], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            answering.cancel()
        return not child.status.done() and answering.done() and answering.result()

    async def _is_listening(self) -> bool:
        port = self._origin.port or socket.getservbyname(self._origin.scheme)
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(self._origin.host, port), CONNECT_SECONDS)
        except OSError:
            return False
        writer.close()
        return True

    async def _until_it_answers(self, client: httpx2.AsyncClient) -> bool:
        """An open port is not enough: Docker and reverse proxies accept connections before the server is there."""
        while True:
            with suppress(httpx2.TransportError):
                if (await client.options(self._origin)).status_code not in _NOT_READY:
                    return True
            await asyncio.sleep(POLL_SECONDS)

    async def stop(self) -> None:
        if child := self._child:
            self._child = None
            await child.stop()
