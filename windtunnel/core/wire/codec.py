"""The codec's interface. Only a codec decides what a message means, and a link and the proxy ask the same one."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import MAX_MESSAGE_BYTES
from windtunnel.core.reply import Reply
from windtunnel.core.text import as_text, clip
from windtunnel.core.wire import sse
from windtunnel.core.wire.bodies import decode
from windtunnel.core.wire.messages import Request, Response, retry_after

Change: TypeAlias = Callable[[Json], Json]

GATEWAY_ERRORS = (502, 504)
"""These come from something in front of the server, which may have done the work."""
SEND_ELSEWHERE = (301, 307, 308)
"""The server has not done the work. 302 and 303, in contrast, are what a server says after it."""


class Asked(NamedTuple):
    """The call that a request makes."""

    operation: str | None
    """None if the request does not name it."""
    arguments: Json


class Codec:
    """Reads one attempt at a call, as its messages pass. This base class knows HTTP and no protocol above it.

    An attempt may take several exchanges: a redirect, a question and its answer, a resumed stream, the polls of a task.
    """

    max_bytes = MAX_MESSAGE_BYTES
    """A larger body is passed on, and read as a note of its size."""
    status_is_outcome = False
    """A caller may take the status for the outcome, and never read the body."""

    def __init__(self) -> None:
        self.request: Request | None = None
        self.response = Response()
        self.message: Json = None
        """These three are the latest. Where there is no HTTP, there are only messages."""
        self.accepted: bool | None = False
        """Whether the server took on the work. False until the call is sent, and None until a reply says."""
        self.is_done = False
        """The stream has given its outcome. Clients hang up at that point, without waiting for it to end."""
        self.reply: Reply | None = None
        """All that the server said, be it a result or its own error. `outcome` sets it, and returns one value."""

    def is_call(self, request: Request) -> bool:
        """Whether the request asks for the work, unlike a handshake, a poll or a notification."""
        return True

    def is_continued_by(self, request: Request) -> bool:
        """Whether the request is the next step of this attempt, and so neither a retry nor a new call."""
        return self.is_redirected and self.request is not None and request.body == self.request.body

    def is_cancelled_by_hanging_up(self, request: Request) -> bool:
        """Whether the protocol has the server stop the work when the connection closes."""
        return False

    @property
    def is_redirected(self) -> bool:
        return self.response.status in (307, 308)

    @property
    def is_unfinished(self) -> bool:
        """The server has answered, and the caller needs another request to get the result."""
        return self.is_redirected

    def begin(self, request: Request, response: Response) -> None:
        """Take in the head of a response."""
        self.request, self.response, self.message, self.is_done = request, response, None, False
        is_turned_away = response.status >= 400 or response.status in SEND_ELSEWHERE
        if is_turned_away and response.status not in GATEWAY_ERRORS and self.is_call(request):
            self.accepted = False

    def parse(self, body: bytes) -> Json:
        """A whole body as a message. MCP, A2A and the model APIs are always in UTF-8."""
        return decode(body)

    def read(self, message: Json) -> None:
        """Take in the whole body, or the data of one event: JSON, or else text."""
        self.message = message

    def read_event(self, event: bytes) -> None:
        if (message := sse.data_of(event)) is not None:
            self.read(message)

    def outcome(self) -> Json:
        """Return the call's result, or raise the `Failure` that the server reported."""
        if self.response.status >= 400:
            raise self.status_failure(as_text(self.message or ""))
        return self.message

    def status_failure(self, detail: str) -> Failure:
        return Failure.from_status(self.response.status, clip(detail, 400), retry_after(self.response.headers))

    @property
    def awaits_caller(self) -> bool:
        """The server waits for an answer to the latest event, which a fault in the reply must then let through."""
        return False

    def unknown_session(self) -> Response:
        """What a server says to a request in a session that it does not know."""
        return Response.error(404, "Session not found")

    def rewritten(self, message: Json, change: Change) -> Json:
        """The message that was just read, with its result changed and its envelope still valid."""
        return change(message) if self.response.status < 300 else message
