"""Asking the local network which agents it has."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterable
from ipaddress import ip_address

import psutil
from zeroconf import (  # type: ignore[attr-defined]  # It exports the DNS classes, but leaves them out of __all__.
    BadTypeInNameException,
    DNSOutgoing,
    DNSPointer,
    DNSQuestion,
    IPVersion,
    Zeroconf,
)
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from windtunnel.components.protocols.lad.documents import CARD_PATH, Advert
from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.link import LOOPBACK

SERVICE_TYPE = "_a2a._tcp.local."
FIRST_REPEAT_SECONDS = 0.25
"""A query can be lost, so it is repeated after this long, and then after twice as long each time."""

# From RFC 1035 (3.2.2, 3.2.4 and 4.1.1) and RFC 2782.
TYPE_A, TYPE_PTR, TYPE_TXT, TYPE_SRV = 1, 12, 16, 33
CLASS_IN = 1
QUERY_FLAGS = 0


def addresses_of(interfaces: Iterable[str]) -> list[str]:
    """Loopback, and the IPv4 address of each interface, which is given by its name or by that address."""
    known = {
        key: each.address
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET
        for key in (name, each.address)
    }
    for name in sorted(set(interfaces) - known.keys()):
        raise SetupError(f"architecture.interfaces: no interface with IPv4 is '{name}'. {suggestion(name, known)}")
    return list(dict.fromkeys([LOOPBACK, *(known[name] for name in interfaces)]))


async def browse(interface: str, hear: Callable[[Advert], None]) -> None:
    """Report each advertiser once, until cancelled. Nothing is remembered from an earlier browse."""
    mdns = AsyncZeroconf([interface], unicast=True, ip_version=IPVersion.V4Only)
    unresolved: dict[str, AsyncServiceInfo] = {}
    heard: set[str] = set()
    clock, pause, due = asyncio.get_running_loop().time, FIRST_REPEAT_SECONDS, 0.0
    try:
        await mdns.zeroconf.async_wait_for_start()
        while True:
            if clock() >= due:
                mdns.zeroconf.async_send(_query(unresolved.values()))
                due, pause = clock() + pause, pause * 2
            await mdns.zeroconf.async_wait((due - clock()) * 1000)
            unresolved = {info.name: info for info in _named(mdns.zeroconf) if info.name not in heard}
            for info in [each for each in unresolved.values() if each.load_from_cache(mdns.zeroconf)]:
                heard.add(unresolved.pop(info.name).name)
                if advert := _advert(info, interface):
                    hear(advert)
    finally:
        await mdns.async_close()


def _query(unresolved: Iterable[AsyncServiceInfo]) -> DNSOutgoing:
    """A one-shot query (RFC 6762, 5.1), which is answered at once and to the asker.

    Not zeroconf's browser: its queries are all alike, and a responder drops a packet that it saw in the last second,
    so trials would wait for each other. The id tells ours apart.
    """
    query = DNSOutgoing(QUERY_FLAGS, multicast=False, id_=secrets.randbits(16))
    questions = [(SERVICE_TYPE, TYPE_PTR)]
    for info in unresolved:
        questions += [(info.name, TYPE_SRV), (info.name, TYPE_TXT)]
        questions += [(info.server, TYPE_A)] if info.server else []
    for name, kind in questions:
        query.add_question(DNSQuestion(name, kind, CLASS_IN))
    return query


def _named(zeroconf: Zeroconf) -> Iterable[AsyncServiceInfo]:
    for record in zeroconf.cache.async_entries_with_name(SERVICE_TYPE):
        try:
            if isinstance(record, DNSPointer):
                yield AsyncServiceInfo(SERVICE_TYPE, record.alias)
        except BadTypeInNameException:
            continue  # Its name is not that of a service of this type.


def _advert(info: AsyncServiceInfo, interface: str) -> Advert | None:
    """Another machine can't advertise a port of this one, and what is heard on loopback can't lead off it."""
    is_local = ip_address(interface).is_loopback
    addresses = (each for each in info.ip_addresses_by_version(IPVersion.V4Only) if not each.is_unspecified)
    host = next((str(each) for each in addresses if each.is_loopback == is_local), None)
    text = info.decoded_properties
    if not (host and info.port and text.get("v") == "1"):
        return None
    return Advert(
        text.get("org") or info.get_name(), host, info.port, text.get("path") or CARD_PATH, text.get("realm") or ""
    )
