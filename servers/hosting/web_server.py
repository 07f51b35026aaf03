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
from windtunnel.servers.hosting.process import GRACE_SECONDS, Child, start_command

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
    def __init__(self, name: str, server: Server, client: httpx2.AsyncClient) -> None:
        """`server` has its placeholders filled in."""
        self.name = name
        self._server, self._client = server, client
        self._origin = httpx2.URL(server.location).copy_with(raw_path=b"/", userinfo=b"")
        self._child: Child | None = None
        self.is_in_doubt = False
        """A call got no reply. The port of a server that is stuck, or about to exit, still accepts connections."""

    async def start(self) -> None:
        server, failed = self._server, f"The server {self.name} did not start"
        if await self._is_listening():
            raise SetupError(
                f"{failed}: something else listens at {self._origin}, and the trials would reach that. "
                "Stop it, or put {{ port }} in the address and the command."
            )
        words = [str(server.command), *server.args]
        self._child = child = await start_command(words, server.env, server.cwd, listens=True)
        if await self._answers_within(child, START_SECONDS):
            return
        if child.status.done():
            hint = "" if child.status.result() else "its command must stay in the foreground, but "
            raise SetupError(f"{failed}: {hint}{await child.exit_report()}")
        raise SetupError(f"{failed}: no answer at {self._origin} in {START_SECONDS} s.\n{child.stderr_tail()}")

    async def answers(self) -> bool:
        child = self._child
        if not child or child.status.done() or not await self._is_listening():
            return False
        return not self.is_in_doubt or await self._answers_within(child, CHECK_SECONDS)

    async def renew_if_spoiled(self) -> str | None:
        if await self.answers():
            return None
        why = "it had stopped answering"
        if child := self._child:  # Its port closes some moments before we learn of its end.
            await asyncio.wait([child.status], timeout=GRACE_SECONDS)
            why = await child.exit_report() if child.status.done() else why
        await self.stop()
        await self.start()
        return why

    async def _answers_within(self, child: Child, seconds: float) -> bool:
        answering = asyncio.create_task(self._until_it_answers())
        try:
            await asyncio.wait([answering, child.status], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            answering.cancel()
        has_answered = not child.status.done() and answering.done() and answering.result()
        self.is_in_doubt = not has_answered
        return has_answered

    async def _is_listening(self) -> bool:
        port = self._origin.port or socket.getservbyname(self._origin.scheme)
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(self._origin.host, port), CONNECT_SECONDS)
        except OSError:
            return False
        writer.close()
        return True

    async def _until_it_answers(self) -> bool:
        """An open port is not enough: Docker and reverse proxies accept connections before the server is there."""
        while True:
            with suppress(httpx2.TransportError):
                if (await self._client.options(self._origin)).status_code not in _NOT_READY:
                    return True
            await asyncio.sleep(POLL_SECONDS)

    async def stop(self) -> None:
        if child := self._child:
            self._child = None
            await child.stop()
