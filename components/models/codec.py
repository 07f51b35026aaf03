"""What a model's reply means. Streamed or not, the result is the whole reply, so one form is stored."""

from functools import cache

from windtunnel.components.models.api import ModelApi
from windtunnel.components.models.failures import failure_in
from windtunnel.components.models.streams import Assembler
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, describe
from windtunnel.core.operation import Operation
from windtunnel.core.wire.codec import Change, Codec
from windtunnel.core.wire.messages import Request, Response

_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)


class ModelCodec(Codec):
    def __init__(self, api: ModelApi) -> None:
        super().__init__()
        self._api = api
        self._assembler: Assembler | None = None
        self._unreadable: str | None = None

    @property
    def is_redirected(self) -> bool:
        return False  # A key follows no redirect.

    def begin(self, request: Request, response: Response) -> None:
        super().begin(request, response)
        self._assembler = self._api.assembler() if response.has_events else None

    def read(self, message: Json) -> None:
        """Acceptance is unknown while a stream is unfinished, which is how a caveat knows of uncounted tokens."""
        self.message = message
        if self._assembler:
            try:
                self._assembler.add(message)
            except _WRONG_SHAPE as error:
                self._unreadable = describe(error)
            self.is_done = self._assembler.is_over
        if self.response.status < 300 and (not self._assembler or self._assembler.is_complete or self.is_done):
            self.accepted = not self._api.error_in(self.so_far() if self.is_done else message)

    def so_far(self) -> Json:
        try:
            return self._assembler.reply() if self._assembler else self.message
        except _WRONG_SHAPE as error:
            self._unreadable = describe(error)
            return None

    def outcome(self) -> Json:
        reply = self.so_far()
        is_cut = self._assembler and not (self._assembler.is_complete or self._api.error_in(reply))
        if is_cut and self.response.status < 300:
            if self._unreadable:
                raise Failure("malformed", f"an event of the stream can't be read: {self._unreadable}")
            raise Failure("disconnected", "the stream ended before the reply did")
        check_reply(self._api, self.response, reply)
        return reply

    def rewritten(self, message: Json, change: Change) -> Json:
        """In a stream, each piece of the reply is changed."""
        match message:
            case {"response": response}:
                return message | {"response": self.rewritten(response, change)}
            case {"type": _, "delta": delta}:
                return message | {"delta": change(delta)}
            case dict():
                payload = self._api.reply_schema["properties"]
                return message | {key: change(message[key]) for key in payload if key in message}
        return message


def check_reply(api: ModelApi, response: Response, body: Json) -> None:
    """Raise the `Failure` that it is, unless it is a completion."""
    if failure := failure_in(api, response.status, body, response.headers):
        raise failure
    _completion(api).check_result(body)


@cache
def _completion(api: ModelApi) -> Operation:
    return Operation("model", "", "", None, api.reply_schema)
