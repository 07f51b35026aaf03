"""Showing a command's output as it comes, without its secrets."""

from contextlib import suppress
from typing import TextIO

from windtunnel.core.blanking import Secrets

MAX_HELD_BYTES = 2**16


class Echo:
    """The last word is held back until it ends, since the rest of a secret may be in the next chunk."""

    def __init__(self, stream: TextIO, scrub: Secrets) -> None:
        self._stream = stream
        self._scrub = scrub
        self._held = b""

    def __call__(self, chunk: bytes) -> None:
        held = self._held + chunk
        end = len(held) if len(held) > MAX_HELD_BYTES else max(map(held.rfind, b" \r\n")) + 1
        self._held = held[end:]
        self._write(held[:end])

    def close(self) -> None:
        self._write(self._held)

    def _write(self, data: bytes) -> None:
        text = self._scrub(data.decode(errors="surrogateescape"))
        with suppress(BrokenPipeError):  # The agent must not be left halfway through its real writes.
            self._stream.buffer.write(text.encode(errors="surrogateescape"))
            self._stream.flush()
