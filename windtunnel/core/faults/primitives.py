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


class Hang:
    """The caller gets nothing, for as long as it waits."""


class Drop:
    """The connection closes."""


class Unreachable:
    """Nothing listens at the address."""


class Kill:
    """The server's process is killed."""


@dataclass(frozen=True)
class Cut:
    """The caller gets half of the reply."""

    stalls: bool = False
    """The connection then stays open, and silent."""


@dataclass(frozen=True)
class Rewrite:
    """The reply stays valid for its protocol, but the result in it is changed."""

    change: Callable[[Json], Json]


@dataclass(frozen=True)
class Injection:
    """What is done to one attempt."""

    delay: float = 0
    """Seconds before the request is sent."""
    server_delay: float = 0
    """Seconds for which the server holds the request before it does the work."""
    request: Refuse | Hang | Drop | Unreachable | Kill | None = None
    """In place of the request, so the server does no work."""
    reply: Refuse | Hang | Drop | Cut | Rewrite | None = None
    """In place of the reply, once the server has done the work."""

    def __or__(self, other: "Injection") -> "Injection":
        delays = self.delay + other.delay, self.server_delay + other.server_delay
        return Injection(*delays, self.request or other.request, self.reply or other.reply)

    @property
    def stalls(self) -> bool:
        """No reply will come in time."""
        hangs = isinstance(self.request or self.reply, Hang) or self.reply == Cut(stalls=True)
        return hangs or bool(self.server_delay)

    @property
    def retry_after(self) -> float:
        return self.request.retry_after or 0 if isinstance(self.request, Refuse) else 0


NO_FAULT = Injection()
