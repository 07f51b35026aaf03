"""The port at which one command's connections arrive, whatever host each is meant for.

A connection begins in one of four ways. A client that honours the proxy variables sends `CONNECT host:port`, or a
request for a whole URL. A start-up hook sends `ASK host port`, to learn whether the tap wants such a connection, and
then `TUNNEL host port` before the client's own bytes.
"""

import asyncio
import re
import socket
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Self

from windtunnel.core.errors import Failure
from windtunnel.core.link import LOOPBACK
from windtunnel.core.proxy import Unseen
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.egress import Egress
from windtunnel.core.wire.messages import Request, Response, without
from windtunnel.core.wire.upstream import HttpUpstream
from windtunnel.servers.hosting.listening import bind
from windtunnel.servers.proxy.exchange import Connection, Exchange
from windtunnel.servers.proxy.interception.authority import Authority
from windtunnel.servers.proxy.interception.tunnels import Place, Streams, dial, join, peek, streams_on
from windtunnel.servers.proxy.interception.variables import variables
from windtunnel.servers.proxy.ports import Port, Route, serve

SILENCE_SECONDS = 0.25
"""A client that is silent for so long may be waiting for its server to speak first, as MySQL's does."""
MAX_UNSEEN = 100
_OPENING = re.compile(rb"(CONNECT|ASK|TUNNEL) ")
_REQUEST_LINE = re.compile(rb"[A-Z-]+ (?:/|\* HTTP/1|https?://)\S*(?: HTTP/1|$)")
_WHOLE_URL = re.compile(r"(https?)://(?:[^/?@]*@)?([^/?]+)(.*)", re.IGNORECASE)
_TLS_HANDSHAKE = b"\x16\x03"
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Tap:
    """`choose` gives the route for a request, whose `base_url` is the origin that it was sent to.

    Only connections to the `origins` are read, unless it `takes_all`. What no route takes is named in `unseen`, and is
    passed on, or refused if the tap `is_offline`.
    """

    def __init__(
        self,
        authority: Authority,
        env: Mapping[str, str],
        http: Http,
        *,
        choose: Callable[[Request], Route | None],
        cwd: str | None = None,
        origins: Collection[str] = (),
        takes_all: bool = False,
        is_offline: bool = False,
        on_refusal: Callable[[str, Unseen], None] = lambda *_: None,
        is_isolated: bool = False,
        passed: Collection[Place] = (),
        own_ports: Collection[Port] = (),
    ) -> None:
        """`env` and `cwd` are the command's. One that `is_isolated` has loopback addresses of its own."""
        self._authority, self._http, self._choose = authority, http, choose
        self._places = {Place.of(origin) for origin in origins}
        self._takes_all, self._is_offline, self._is_isolated = takes_all, is_offline, is_isolated
        self._passed, self._own_ports, self._on_refusal = passed, own_ports, on_refusal
        self._egress = Egress.of(env, cwd)
        self._listeners: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._connections: set[Connection] = set()
        self.unseen: dict[str, Unseen] = {}
        """By `host:port`."""
        self.port = self._listen(None)
        self.variables = variables(env, cwd, authority, self.port, "localhost,127.0.0.1,::1" if is_isolated else "")
        """To add to the command's environment."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
        await asyncio.sleep(0)  # A task that has not begun would not close its socket.
        handlers = [each.exchange.handling for each in self._connections if each.exchange]
        for connection in list(self._connections):
            connection.transport.abort()
        for task in (*self._tasks, *handlers):
            task.cancel()
        await asyncio.gather(*self._tasks, *handlers, return_exceptions=True)

    def ways_in(self) -> dict[tuple[str, int], tuple[str, int]]:
        """For an isolated command: where each address that it may connect to leads, whatever its client."""
        ours = {(LOOPBACK, port): (LOOPBACK, port) for port in (self.port, *(each.number for each in self._own_ports))}
        places = {Place(LOOPBACK, each.port) if each.host == "localhost" else each: each for each in self._places}
        served = {(inside.host, inside.port): (LOOPBACK, self._listen(place)) for inside, place in places.items()}
        return served | ours | {(each.host, each.port): (each.host, each.port) for each in self._passed}

    def _listen(self, place: Place | None) -> int:
        """At a new port, for connections to `place`, or for those that say where they are going."""

        def accept() -> None:
            with suppress(BlockingIOError, ConnectionError):
                self._start(self._welcome(listener.accept()[0], place))

        self._listeners.append(listener := bind())
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, accept)
        return int(listener.getsockname()[1])

    def _start(self, work: Coroutine[object, object, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _welcome(self, client: socket.socket, place: Place | None) -> None:
        with client, suppress(OSError, ValueError):  # The client then finds the connection closed.
            client.setblocking(False)
            if place:
                await self._read(client, place, None)
            elif _OPENING.match(await peek(client)):
                await self._open(client, (await _take_head(client)).decode().split())
            else:
                await self._serve(await _streams(client), "")

    async def _open(self, client: socket.socket, words: list[str]) -> None:
        match words:
            case ["ASK", host, port]:
                client.send(b"1" if await self._wants(Place(host.lower(), int(port))) else b"0")
            case ["TUNNEL", host, port]:
                await self._read(client, Place(host.lower(), int(port)), None)
            case ["CONNECT", target, *_] if await self._wants(place := Place.of(target)):
                client.send(_ESTABLISHED)
                await self._read(client, place, self._egress)
            case ["CONNECT", target, *_]:
                try:
                    server = await self._dial(Place.of(target), self._egress)
                except OSError:
                    client.send(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
                else:
                    client.send(_ESTABLISHED)
                    await join(await _streams(client), server)

    async def _wants(self, place: Place) -> bool:
        """Whether to read connections to it. Port 0 asks about a name that does not resolve."""
        if not place.port:
            return self._takes_all or any(each.host == place.host for each in self._places)
        if self._own_port(place) or self._is_passed(place) or (place.is_local and self._is_isolated):
            return False
        if any(map(place.is_same, self._places)) or self._takes_all:
            return True
        self._note(place, "TCP")
        return False

    def _own_port(self, place: Place) -> Port | None:
        return next((each for each in self._own_ports if place.is_same(Place(LOOPBACK, each.number))), None)

    def _is_passed(self, place: Place) -> bool:
        return any(map(place.is_same, self._passed))

    def _note(self, place: Place, what: Unseen) -> None:
        if len(self.unseen) < MAX_UNSEEN and not self._is_passed(place):
            self.unseen[str(place)] = what
        if self._refuses(place):
            self._on_refusal(str(place), what)

    def _refuses(self, place: Place) -> bool:
        return self._is_offline and not (self._is_passed(place) or self._own_port(place))

    async def _dial(self, place: Place, egress: Egress | None, *, is_tls: bool = False) -> Streams:
        if self._refuses(place):
            raise ConnectionRefusedError
        return await dial(place, egress, tls=self._egress if is_tls else None)

    async def _read(self, client: socket.socket, place: Place, egress: Egress | None) -> None:
        """Serve the connection if it carries HTTP/1. `egress` is for a client that would have used its proxy."""
        first = await self._first_bytes(client, place, egress)
        is_tls = first.startswith(_TLS_HANDSHAKE)
        if is_tls and self._authority.needs_http2(place.host, first):
            self._note(place, "gRPC")
            await join(await self._dial(place, egress), await _streams(client))
        elif first:
            reader, writer = streams = await _streams(client, self._authority if is_tls else None, place.host)
            with closing(writer):
                if _REQUEST_LINE.match(first := await reader.read(2**30)):
                    await self._serve(streams, place.origin("https" if is_tls else "http"), first)
                elif first:
                    self._note(place, "gRPC" if first.startswith(b"PRI * HTTP/2") else "TCP")
                    server = await self._dial(place, egress, is_tls=is_tls)
                    server[1].write(first)
                    await join(streams, server)

    async def _first_bytes(self, client: socket.socket, place: Place, egress: Egress | None) -> bytes:
        """The client's. If the server speaks first, the connection is passed on, and there are none."""
        speaking = asyncio.create_task(peek(client))
        greeting = asyncio.create_task(self._greeting(place, egress))
        try:
            await asyncio.wait([speaking, greeting], return_when=asyncio.FIRST_COMPLETED)
            if not greeting.done():
                return speaking.result()
        finally:
            speaking.cancel()
            greeting.cancel()
            await asyncio.wait([speaking, greeting])
        self._note(place, "TCP")
        said, server = greeting.result()
        streams = await _streams(client)
        streams[1].write(said)
        await join(streams, server)
        return b""

    async def _greeting(self, place: Place, egress: Egress | None) -> tuple[bytes, Streams]:
        """What the server says to a client that has said nothing. One that is known to speak HTTP is not asked."""
        if any(map(place.is_same, self._places)):
            await asyncio.Event().wait()
        await asyncio.sleep(SILENCE_SECONDS * (20 if self._refuses(place) else 1))  # A busy client may yet speak.
        reader, writer = server = await self._dial(place, egress)
        try:
            return await reader.read(2**16), server
        except BaseException:
            writer.close()
            raise

    async def _serve(self, streams: Streams, origin: str, received: bytes = b"") -> None:
        """Until the connection closes. With no `origin`, each request names its own."""
        reader, writer = streams
        try:
            received = received or await reader.read(2**30)
            if not reader.at_eof():
                connection = Connection(partial(self._answer, origin), self._connections)
                writer.transport.set_protocol(connection)
                connection.connection_made(writer.transport)
                connection.data_received(received)
                await connection.closed.wait()
        finally:
            writer.close()

    async def _answer(self, origin: str, exchange: Exchange) -> None:
        request = exchange.request
        try:
            if whole := _WHOLE_URL.fullmatch(request.path):
                scheme, authority, target = whole.groups()
                origin = Place.of(f"{scheme}://{authority}").origin(scheme)
                request.path = target if target.startswith("/") else f"/{target}"
            place = Place.of(origin)
        except ValueError:
            return await exchange.send(Response.error(400, "A request to a proxy must name a whole URL."))
        if port := self._own_port(place):
            return await port.handle(exchange)
        request.base_url, request.egress = origin, self._egress
        if "websocket" in request.headers.get("upgrade", "").lower():
            return await self._upgrade(exchange, place)
        if not self._is_passed(place) and (route := self._choose(request)):
            if route.session and route.session.halted.done():
                return exchange.drop()
            request.path, request.base_url = request.path.removeprefix(route.prefix), origin + route.prefix
            return await serve(exchange, route)
        self._note(place, "HTTP")
        if not self._refuses(place):
            with suppress(Failure):
                await exchange.send(await HttpUpstream(self._http, origin, {})(request))
        return exchange.drop()

    async def _upgrade(self, exchange: Exchange, place: Place) -> None:
        request = exchange.request
        if request.path.partition("?")[0].endswith("/responses"):  # Its clients then use HTTP, which we can read.
            return await exchange.send(Response.error(426, "The proxy serves the Responses API only over HTTP."))
        self._note(place, "WebSocket")
        try:
            server = await self._dial(place, self._egress, is_tls=request.base_url.startswith("https"))
        except OSError:
            return exchange.drop()
        fields = without(request.headers, "proxy-connection", "proxy-authorization").items()
        lines = [f"{request.method} {request.path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields), "", ""]
        server[1].write("\r\n".join(lines).encode())
        return await join(streams_on(*exchange.connection.hand_over()), server)


async def _take_head(client: socket.socket) -> bytes:
    """Read as far as the first empty line, and no further."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (arrived := await peek(client)) or len(head) > 2**16:
            raise ConnectionResetError
        end = (head + arrived).find(b"\r\n\r\n")
        head += client.recv(len(arrived) if end < 0 else end + 4 - len(head))
    return head


async def _streams(client: socket.socket, authority: Authority | None = None, host: str = "") -> Streams:
    """They take the socket over. With an `authority`, they are inside TLS, in the name of `host`."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    tls = authority.context_for(host) if authority else None
    protocol = asyncio.StreamReaderProtocol(reader)
    own = socket.socket(client.family, client.type, socket.IPPROTO_TCP, client.detach())
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, own, ssl=tls)
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
