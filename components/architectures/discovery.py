"""What every way of discovering services has in common."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from windtunnel.core.errors import GaveUp
from windtunnel.core.events import DiscoveryEvent
from windtunnel.core.link import Address
from windtunnel.core.trial.calls import Peer, connect
from windtunnel.core.trial.state import Trial


@contextmanager
def discovering(trial: Trial, mechanism: str) -> Iterator[DiscoveryEvent]:
    event = trial.log.add(DiscoveryEvent(at_ms=trial.clock.now(), mechanism=mechanism))
    try:
        yield event
    finally:
        event.ms = trial.clock.since(event.at_ms)


async def found_once(trial: Trial, discover: Callable[[Trial], Awaitable[list[Peer]]]) -> list[Peer]:
    """What was found for the user's first message serves the later ones."""
    if trial.answering:  # A served agent has a new trial for each message, and a peer belongs to one.
        return await discover(trial)
    if "peers" not in (memory := trial.conversation.memory):
        memory["peers"] = await discover(trial)
    return list(memory["peers"])


async def connect_to_found(
    trial: Trial,
    addresses: Iterable[Address],
    event: DiscoveryEvent,
    look_up: Callable[[str], Awaitable[Address | None]],
) -> list[Peer]:
    """A service that can't be reached is noted and left out: the agent may manage without it."""
    peers = []
    for address in addresses:
        try:
            peers.append(await connect(trial, address, partial(look_up, address.name)))
            event.found.append(address.name)
        except GaveUp as error:
            event.notes.append(str(error))
    return peers
