"""A language model played back from a trial's record, so that a replay needs no key and gets the same replies."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from windtunnel.components.protocols import LOCAL
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.events import CallEvent, Event
from windtunnel.core.faults.blame import unstruck_calls
from windtunnel.core.link import Address, Envelope, Link
from windtunnel.core.operation import Operation
from windtunnel.core.refilling import Refill
from windtunnel.core.text import as_text


def playback_address(events: Sequence[Event], token: str, timeout: float) -> Address:
    """A failure that a fault caused is not the model's, and is left for the fault to cause again."""
    unstruck = {call.id for call in unstruck_calls(events)}
    asked = (event for event in events if isinstance(event, CallEvent) and event.role == "model")
    calls = [call for call in asked if call.id in unstruck or call.result is not None]
    return Address("model", LOCAL, "local:model", "model", timeout=timeout, local=partial(_Playback, calls, token))


@dataclass
class _Playback(Link):
    calls: list[CallEvent]
    token: str
    """The recorded trial's. Where a reply repeats it, the replay's own takes its place."""
    version: str = "recorded"
    refills: dict[str, Refill] = field(default_factory=lambda: defaultdict(Refill))

    async def open(self) -> Mapping[str, Operation]:
        return {}

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        # An agent that was asked twice took the turn twice, and its attempts counted on.
        turns = [call for call in self.calls if (call.operation, call.number) == (operation, envelope.number)]
        if not turns:
            raise Failure("invalid", f"the record has no reply for turn {envelope.number}")
        call = next((each for each in turns if each.attempts[-1].number >= envelope.attempt), turns[-1])
        if call.failure and call.result is None:
            raise Failure(call.failure, str(call.error))
        reply = json.dumps(call.result).replace(self.token, envelope.trial)
        return json.loads(self.refills[envelope.trial](reply, as_text(arguments)))

    async def close(self) -> None:
        pass
