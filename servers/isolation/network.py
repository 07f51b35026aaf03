"""The network of an isolated command: loopback, with a listener for each way out, which the launcher relays."""

import fcntl
import selectors
import socket
import struct
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from windtunnel.servers.isolation import linux

Address = tuple[str, int]

FIRST_NAMED_ADDRESS = IPv4Address("127.77.0.1")
DRAIN_SECONDS = 1
"""How long the launcher waits, once the command has ended, to pass on the last bytes that it sent."""
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP, _IP_FREEBIND = 0x8914, 0x8916, 1, 15


class Loopback:
    """The only interface of a new network namespace."""

    def __init__(self) -> None:
        self._names: dict[str, IPv4Address] = {}
        self._added: set[IPv4Address | IPv6Address] = set()
        _configure(socket.AF_INET, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

    def listen(self, host: str, port: int) -> socket.socket:
        try:
            address = ip_address("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            address = self._names.setdefault(host, FIRST_NAMED_ADDRESS + len(self._names))
        if not address.is_loopback and address not in self._added:
            self._add(address)
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)  # A new IPv6 address can't be bound for a moment.
        listener.bind((str(address), port))
        listener.listen(socket.SOMAXCONN)
        return listener

    def hosts_file(self) -> str:
        names = {"localhost": "127.0.0.1", socket.gethostname(): "127.0.0.1", **self._names}
        return "".join(f"{address} {name}\n" for name, address in names.items())

    def _add(self, address: IPv4Address | IPv6Address) -> None:
        self._added.add(address)
        if address.version == 4:
            request = struct.pack("16sH2x4s16x", b"lo:%d" % len(self._added), socket.AF_INET, address.packed)
            _configure(socket.AF_INET, _SIOCSIFADDR, request)
        else:
            request = struct.pack("16sIi", address.packed, 128, socket.if_nametoindex("lo"))
            _configure(socket.AF_INET6, _SIOCSIFADDR, request)


def _configure(family: int, operation: int, request: bytes) -> None:
    with socket.socket(family, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, operation, request)


class Relay:
    """Joins each connection to a listener inside with a new one to its address outside."""

    def __init__(self, routes: Iterable[tuple[socket.socket, Address]]) -> None:
        self._routes = dict(routes)
        self._sending: set[threading.Thread] = set()
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._stop, self._stopped = socket.socketpair()
        self._accepting.start()

    def drain(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        self._stop.close()
        self._accepting.join()
        for thread in list(self._sending):
            thread.join(deadline - time.monotonic())

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            for each in (*self._routes, self._stopped):
                selector.register(each, selectors.EVENT_READ, each)
            while waiting := [key.data for key, _ in selector.select() if key.data in self._routes]:
                for listener in waiting:
                    connection = listener.accept()[0], self._routes[listener]
                    self._sending.add(thread := threading.Thread(target=self._join, args=connection, daemon=True))
                    thread.start()

    def _join(self, inside: socket.socket, address: Address) -> None:
        try:
            outside = socket.create_connection(address)
        except OSError:
            _reset(inside)
            inside.close()
        else:
            # Both sockets are closed when the second of the two threads lets go of them.
            threading.Thread(target=_pump, args=(outside, inside), daemon=True).start()
            _pump(inside, outside)
        self._sending.discard(threading.current_thread())


def _pump(source: socket.socket, sink: socket.socket) -> None:
    """An orderly close is passed on as one, and so is a reset, since clients retry differently after each."""
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(2**16):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _reset(source)
        _reset(sink)


def _reset(connection: socket.socket) -> None:
    """Connecting to no address resets the connection at once, even while another thread reads from it."""
    with suppress(OSError):
        linux.call("connect", connection.fileno(), bytes(16), 16)
