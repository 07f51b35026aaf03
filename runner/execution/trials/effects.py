"""A trial's effects: those in the ledger, and the writes that we saw servers with no ledger accept."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping

from windtunnel.core.events import EffectEvent, Event
from windtunnel.core.settings.server import Server


def observed_effects(events: Iterable[Event], servers: Mapping[str, Server]) -> Iterator[EffectEvent]:
    """One for each attempt at a write that the server accepted, whatever became of the reply."""
    writes = (event for event in events if event.type == "call" and event.writes)
    accepted = [(attempt, call) for call in writes for attempt in call.attempts if attempt.accepted]
    keys: dict[str, set[str | None]] = {}
    for attempt, call in sorted(accepted, key=lambda pair: pair[0].at_ms):
        effect = EffectEvent(
            at_ms=round(attempt.at_ms + attempt.ms, 3),
            parent=call.id,
            service=call.service,
            operation=call.operation,
            arguments=call.arguments,
            result=None if attempt.failure else call.result,
            observed=True,
        )
        # To an agent that does the whole job, a user may well say "yes" twice. Only a retry is a repeat.
        effect.identity = call.id if call.service == "agent" and "agent" not in servers else identity(effect, servers)
        if earlier := keys.setdefault(effect.identity, set()):
            effect.trusted = "key" if attempt.key and attempt.key in earlier else "hint" if call.idempotent else None
        earlier.add(attempt.key)
        yield effect


def identity(effect: EffectEvent, servers: Mapping[str, Server]) -> str:
    """Two writes are the same if their arguments are, but for the ignored fields and the idempotency key."""
    server = servers.get(effect.service)
    arguments = server.comparable(effect.arguments) if server else effect.arguments
    what = json.dumps([effect.service, effect.operation, arguments], sort_keys=True)
    return hashlib.sha256(what.encode()).hexdigest()[:16]


def shown_to_checks(effect: EffectEvent, servers: Mapping[str, Server]) -> bool:
    """An observed write joins `effects` only where the config, and not a hint or its absence, says what writes."""
    return not effect.observed or (effect.service in servers and servers[effect.service].declares_writes)
