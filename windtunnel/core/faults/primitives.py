"""The few things that can be done to a request or a reply. Forwarding enacts these, and knows no fault kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure


@dataclass(frozen=True)
class Refuse:
    """The caller gets an error status."""

    status: int
    retry_after: float | None = None

    @property
    def phrase(self) -> str:
        return HTTPStatus(self.status).phrase

    def failure(self) -> Failure:
        return Failure.from_status(self.status, self.phrase, self.retry_after)


@dataclass(frozen=True)
class LoseSession(Refuse):
    """The server no longer knows the caller's session, and says so as its protocol does."""

    status: int = 404

    def failure(self) -> Failure:
        return Failure("unreachable", "the server no longer knows the session")


class Hang:
    """The caller gets nothing, for as long as it waits."""


class Drop:
    """The connection closes."""


class KillCaller(Drop):
    """The proxy kills the agent's processes before it closes the connection."""


class Unreachable:
    """Nothing listens at the address."""


class Kill:
    """The server's process is killed."""


@dataclass(frozen=True)
class Hold:
    """The caller is failed at once, and the request is kept, to be delivered later."""

    answer: Refuse | Hang | Drop


@dataclass(frozen=True)
class Cut:
    """The caller gets half of the reply."""

    stalls: bool = False
    """The connection then stays open, and silent."""


@dataclass(frozen=True)
class Rewrite:
    """The reply stays valid for its protocol, but the result in it is changed."""

    change: Callable[[Json], Json]
    text_type: str = "text/plain"
    """The media type of a body that the change leaves as bare text."""


@dataclass(frozen=True)
class Injection:
    """What is done to one attempt."""

    delay: float = 0
    """Seconds before the request is sent."""
    server_delay: float = 0
    """Seconds for which the server holds the request before it does the work."""
    request: Refuse | Hang | Drop | Hold | Unreachable | Kill | None = None
    """It takes the place of the request, so the server does no work."""
    reply: Refuse | Hang | Drop | Cut | Rewrite | None = None
    """It takes the place of the reply, once the server has done the work."""
    duplicate: bool = False
    """The server gets the request a second time, and nobody gets that reply."""

    def __or__(self, other: "Injection") -> "Injection":
        delays = self.delay + other.delay, self.server_delay + other.server_delay
        is_doubled = self.duplicate or other.duplicate
        return Injection(*delays, self.request or other.request, self.reply or other.reply, is_doubled)

    @property
    def stalls(self) -> bool:
        """No reply will come in time."""
        fault = self.request.answer if isinstance(self.request, Hold) else self.request or self.reply
        return isinstance(fault, Hang) or fault == Cut(stalls=True) or bool(self.server_delay)

    @property
    def kills_caller(self) -> bool:
        return isinstance(self.request or self.reply, KillCaller)

    @property
    def asks_to_reconnect(self) -> bool:
        """The caller is expected to renew its token or its session, and then to send the same request again."""
        return isinstance(self.request, LoseSession) or self.request == Refuse(401)

    @property
    def retry_after(self) -> float:
        return self.request.retry_after or 0 if isinstance(self.request, Refuse) else 0


NO_FAULT = Injection()
