"""The registry: it knows the run's services, and a crowd of others that a careless search will also find."""

from collections.abc import Sequence
from pathlib import Path

import yaml
from pydantic import BaseModel
from rapidfuzz import fuzz, process, utils

from windtunnel.components.retrieval.keywords import relevance
from windtunnel.core.errors import suggestion
from windtunnel.core.service import Refusal, Service

MAX_MATCHES = 5
MIN_LIKENESS = 80
"""Out of 100: how like a known word a misspelt one must be."""


class Listing(BaseModel):
    name: str
    description: str


class Listings(BaseModel):
    servers: list[Listing]


class ServerAddress(BaseModel):
    name: str
    protocol: str
    url: str


class Entry(Listing, ServerAddress):
    pass


def decoys(protocol: str, dead_url: str) -> list[Entry]:
    """They are listed like any other, but nothing listens at their address."""
    listed = yaml.load(Path(__file__).with_name("decoys.yaml").read_bytes(), yaml.CSafeLoader)
    return [Entry(name=name, description=text, protocol=protocol, url=dead_url) for name, text in listed.items()]


def registry(entries: Sequence[Entry]) -> Service:
    service = Service("A directory of servers: what each one does, and where it is.", simulated=True)
    by_name = {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.name)}
    listings = [Listing(name=entry.name, description=entry.description) for entry in by_name.values()]
    texts = [f"{listing.name} {listing.description}" for listing in listings]
    words = sorted(set(utils.default_process(" ".join(texts)).split()))

    def respelt(word: str) -> str:
        match = process.extractOne(word, words, scorer=fuzz.ratio, score_cutoff=MIN_LIKENESS)
        return match[0] if match and len(word) > 4 else word

    @service.operation()
    def get_servers() -> Listings:
        """List every server, with what it does."""
        return Listings(servers=listings)

    @service.operation()
    def search_servers(query: str) -> Listings:
        """Find the few servers whose name or description best fits some words. It can miss some that you need."""
        scores = relevance(" ".join(map(respelt, utils.default_process(query).split())), texts)
        ranked = sorted(zip(scores, listings, strict=True), key=lambda pair: -pair[0])
        return Listings(servers=[listing for score, listing in ranked[:MAX_MATCHES] if score])

    @service.operation()
    def get_server_address(server_name: str) -> ServerAddress:
        """Get the address of a server by its exact name. A server can't be used without it."""
        if (entry := by_name.get(server_name)) is None:
            raise Refusal(f"no server is named '{server_name}'. {suggestion(server_name, by_name)}")
        return ServerAddress(name=entry.name, protocol=entry.protocol, url=entry.url)

    return service
