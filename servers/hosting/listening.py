"""Putting a host behind a front, on sockets that were bound beforehand."""

import asyncio
import importlib
import logging
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from windtunnel.core.errors import SetupError
from windtunnel.core.link import LOOPBACK, Transport
from windtunnel.servers.hosting.host import Host, Hosting

BACKLOG = 2048
KEEP_ALIVE_SECONDS = 75
"""Longer than any client's, so that it is always the client that closes."""
LATE_IMPORTS = ("anyio._backends._asyncio", "uvicorn.protocols.http.auto", "uvicorn.lifespan.on")
"""What the libraries import only once a server runs, which would be most of each server's start-up."""


def bind(interface: str = LOOPBACK, port: int = 0, *, listen: bool = True) -> socket.socket:
    """Connections queue from now on, so nobody need wait for the server to start, or to come back."""
    # Without IPPROTO_TCP asyncio leaves Nagle's algorithm on, and every call takes 40 ms longer.
    listener = socket.socket(socket.AF_INET6 if ":" in interface else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port != 0)
        listener.bind((interface, port))
        if listen:
            listener.listen(BACKLOG)
    except OSError as error:
        listener.close()
        raise SetupError(f"Can't listen on {interface}:{port}: {error.strerror}. Choose another port=.") from None
    return listener


def url_of(listener: socket.socket, path: str = "") -> str:
    interface, port = listener.getsockname()[:2]
    return f"http://[{interface}]:{port}{path}" if ":" in interface else f"http://{interface}:{port}{path}"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Whoever runs the event loop decides what a signal means.


async def serve(app: ASGIApp, listeners: Sequence[socket.socket], *, websockets: bool = False) -> None:
    """Serve until cancelled."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="auto" if websockets else "none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve(list(listeners)))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving


def run_host(hosting: Hosting, transport: Transport, *descriptors: int) -> None:
    """The main function of a server's process."""
    logging.disable(logging.WARNING)
    if descriptors:
        sys.stdout = sys.stderr  # Nobody reads its output, and a service that prints would block on the full pipe.

    async def live() -> None:
        host = Host(hosting)
        await host.warm_up()
        module = importlib.import_module(transport.front_module)
        if not transport.path:
            await module.serve_stdio(host)
        else:
            await serve(module.app(host), [socket.socket(fileno=descriptor) for descriptor in descriptors])

    asyncio.run(live())
