"""What the APIs share in turning a reply into a stream of events, and a stream into a reply."""

import re
from abc import ABC, abstractmethod
from io import StringIO

from windtunnel.core.base import Json
from windtunnel.core.wire.sse import as_event

MAX_RECORDED_CHARS = 4 * 2**20
"""The limit on one text in a streamed reply. No model writes as much, and the agent gets the rest all the same."""


class Assembler(ABC):
    """Builds from a stream's events the reply that the same request would have got whole."""

    is_complete = False
    """The model has finished its reply."""
    is_over = False
    """The last event has come, be it an error."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def reply(self) -> Json: ...


def named_event(event: Json) -> bytes:
    return as_event(event, event["type"])


def pieces(text: str) -> list[str]:
    """About a word each, so that a stream can be cut in the middle of a text or of a call's arguments."""
    return re.findall(r"\s*\S+|\s+", text)


def append_text(holder: dict[str, Json], key: str, piece: str) -> None:
    """`+=` would copy the whole text for each piece. `joined` turns the buffers back into text."""
    if not isinstance(buffer := holder.get(key), StringIO):
        piece, buffer = (buffer or "") + piece, StringIO(newline="")
        holder[key] = buffer
    if buffer.tell() < MAX_RECORDED_CHARS:
        buffer.write(piece)


def joined(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: joined(item) for key, item in value.items()}
    if isinstance(value, list):
        return [joined(item) for item in value]
    return value.getvalue() if isinstance(value, StringIO) else value
