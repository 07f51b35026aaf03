"""The provider side of LAD-A2A: an agent's listing over HTTP, and its advert over mDNS."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import IPv4Network, ip_address
from typing import Any

import psutil
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from zeroconf import IPVersion
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from windtunnel.components.protocols.lad.documents import CARD_PATH, LISTING_PATH, Advert, Listed, Listing
from windtunnel.components.protocols.lad.mdns import SERVICE_TYPE
from windtunnel.core.errors import SetupError
from windtunnel.servers.hosting.host import Host


def listing_route(host: Host) -> Route:
    async def listing(request: Request) -> Response:
        agent = Listed(
            name=host.service.title or host.hosting.name,
            description=host.service.description,
            agent_card_url=str(request.base_url.replace(path=CARD_PATH)),
            capabilities_preview=list(host.operations),
        )
        headers = {"cache-control": "max-age=300, must-revalidate"}
        network = host.hosting.public and host.hosting.public.network
        document = Listing(version="1.0", network=network, agents=[agent])
        return JSONResponse(document.model_dump(exclude_none=True), headers=headers)

    return Route(LISTING_PATH, listing)


@asynccontextmanager
async def advertising(adverts: Iterable[Advert]) -> AsyncIterator[None]:
    """Answer mDNS queries for each advert, only on the interface that has its address, and say goodbye at the end."""
    async with AsyncExitStack() as stack:
        responders: dict[str, AsyncZeroconf] = {}
        for advert in adverts:
            if advert.host not in responders:
                responders[advert.host] = await stack.enter_async_context(_responder(advert.host))
            # The name is unique, so there is no need to spend a second probing for it.
            announcing = await responders[advert.host].zeroconf.async_register_service(
                _records(advert), cooperating_responders=True
            )
            stack.callback(asyncio.ensure_future(announcing).cancel)
        yield


@asynccontextmanager
async def _responder(interface: str) -> AsyncIterator[AsyncZeroconf]:
    try:
        responder = AsyncZeroconf([interface], ip_version=IPVersion.V4Only)
    except OSError as error:
        raise SetupError(f"Can't advertise by mDNS on {interface}: {error.strerror}.") from None
    async with responder:
        await responder.zeroconf.async_wait_for_start()
        # zeroconf has no public way to ignore a sender or to take our own socket, so we wrap its readers.
        for reader in responder.zeroconf.engine.readers:
            reader.transport.set_protocol(_OnLink(reader.transport.get_protocol(), _subnet(interface)))
        yield responder


class _OnLink(asyncio.DatagramProtocol):
    """Hears only its own subnet (RFC 6762, 11). Its socket gets queries from wherever any program does mDNS.

    Clearing IP_MULTICAST_ALL would not do: Linux then hands a query to any one of the sockets that share the port.
    """

    def __init__(self, responder: Any, subnet: IPv4Network) -> None:
        self._responder = responder
        self._subnet = subnet

    def datagram_received(self, data: bytes, source: tuple[Any, ...]) -> None:
        if ip_address(source[0]) in self._subnet:
            self._responder.datagram_received(data, source)


def _subnet(interface: str) -> IPv4Network:
    masks = (each.netmask for known in psutil.net_if_addrs().values() for each in known if each.address == interface)
    return IPv4Network((interface, next(masks, None) or "255.0.0.0"), strict=False)


def _records(advert: Advert) -> AsyncServiceInfo:
    label = f"{re.sub(r'[^A-Za-z0-9]+', '-', advert.org).strip('-')[:40] or 'agent'}-{secrets.token_hex(4)}"
    text = {"path": advert.path, "v": "1", "org": advert.org[:60]} | ({"realm": advert.realm} if advert.realm else {})
    return AsyncServiceInfo(
        SERVICE_TYPE,
        f"{label}.{SERVICE_TYPE}",
        advert.port,
        properties=text,
        server=f"{label}.local.",
        parsed_addresses=[advert.host],
    )
