"""What passes between an attempt and its transport: the injection to enact, and what the transport saw.

The SDKs sit between the caller and the transport, so this travels in a context variable.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.faults.primitives import NO_FAULT, Injection, Refuse
from windtunnel.core.reply import Reply

GATEWAY_ERRORS = (502, 504)
"""These come from something in front of the server, which may have done the work."""
_NO_REPLY = ("timeout", "disconnected", "malformed")


@dataclass
class Wire:
    injection: Injection = NO_FAULT
    taken: bool = field(default=False, init=False)
    messages: int = 0
    bytes: int | None = None
    status: int | None = None
    retry_after: float | None = None
    """The SDKs lose an error's HTTP status and Retry-After, so the transport notes them here."""
    broken: Failure | None = None
    """Why the connection failed."""
    reply: Reply | None = None
    """The whole of the server's reply, be it a result or its own error. The link returns only the value in it."""
    headers: dict[str, str] = field(default_factory=dict)
    """To add to the call's request."""
    accepted: bool | None = False
    """Whether the server's own reply was no error. False until the request is sent, and None until a reply is seen."""
    accepts: Callable[[Json], bool | None] = lambda _: None
    """Reads that from a message of the protocol in use."""
    _kept: bool = field(default=False, init=False)

    def take(self) -> Injection:
        """The injection, once only: MCP's cancel notification inherits this context, and must not meet it again."""
        taken, self.taken = self.taken, True
        return NO_FAULT if taken else self.injection

    def count(self, size: int | None = None, messages: int = 1) -> None:
        self.messages += messages
        if size is not None:
            self.bytes = (self.bytes or 0) + size

    def keep(self, messages: Sequence[Json], status: int = 200) -> None:
        """Note what the server itself replied, before a fault loses or changes that reply."""
        verdicts = [verdict for verdict in map(self.accepts, messages) if verdict is not None]
        self._kept = True
        if status not in GATEWAY_ERRORS:
            self.accepted = False if status >= 400 else verdicts[-1] if verdicts else None

    def failed(self, failure: Failure) -> None:
        """Note what a call's failure says about whether the server accepted it."""
        is_reply = failure.kind not in _NO_REPLY and self.status not in GATEWAY_ERRORS
        # A task that was accepted stays so when a later poll fails, unless the task itself did.
        if not self._kept and ((self.accepted is None and is_reply) or failure.kind in ("refused", "gave_up")):
            self.accepted = False

    def refused(self, refusal: Refuse) -> None:
        self.status, self.retry_after = refusal.status, refusal.retry_after

    def failure(self, detail: str = "") -> Failure | None:
        """What went wrong beneath the SDK, if anything did."""
        return self.broken or (Failure.from_status(self.status, detail, self.retry_after) if self.status else None)


_CURRENT: ContextVar[Wire | None] = ContextVar("wire", default=None)


def current() -> Wire:
    """Outside an attempt, a wire with no fault that nobody reads."""
    return _CURRENT.get() or Wire()


@contextmanager
def carrying(wire: Wire) -> Iterator[Wire]:
    token = _CURRENT.set(wire)
    try:
        yield wire
    finally:
        _CURRENT.reset(token)
