"""Finding an A2A agent's card, and where the card really means that the agent is."""

from contextlib import suppress
from ipaddress import ip_address

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import is_loopback
from windtunnel.core.text import json_or_text
from windtunnel.core.wire.client import below

CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
ANY_SKILL = "send_message"
"""The operation of a message for which no skill can be named."""
TEXT_INPUT = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
"""The input of a third party's skill, since a card has no place for a schema."""


async def fetch_card(client: httpx2.AsyncClient, url: str) -> tuple[Json, str]:
    """`url` is the agent's base, or the card's own. Returns the card, and where it was found."""
    given = httpx2.URL(url)
    paths = () if given.path.endswith(".json") else CARD_PATHS
    places = [*(below(given, path) for path in paths), given]
    for place in places:
        response = await client.get(place)
        match json_or_text(response.text):
            case {"name": _} as card if response.is_success:
                return card, str(response.url if response.history else given)
        if response.is_error and response.status_code not in (400, 404, 405):
            raise Failure.from_status(response.status_code)
    raise Failure("denied", f"there is no agent card at {' or '.join(place.path for place in places)}")


def reachable(endpoint: str, card_url: str) -> str:
    """A card often names the address that its server binds. The one that the card came from is known to work."""
    source = httpx2.URL(card_url)
    named = source.join(endpoint)
    if _is_wildcard(named.host) or (is_loopback(named.host) and not is_loopback(source.host)):
        return str(source.copy_with(raw_path=named.raw_path))
    return str(named)


def _is_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_unspecified
    return False
