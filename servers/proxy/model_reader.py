"""Reading a model's reply as it passes through the proxy."""

from functools import cache

from windtunnel.components.models.api import ModelApi
from windtunnel.components.models.failures import failure_in
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, describe
from windtunnel.core.faults.http import retry_after
from windtunnel.core.faults.primitives import Rewrite
from windtunnel.core.operation import Operation
from windtunnel.servers.proxy.forwarding import Reader
from windtunnel.servers.proxy.messages import Response
from windtunnel.servers.proxy.model_formats import FORMATS
from windtunnel.servers.proxy.model_formats.base import Assembler


class ReplyReader(Reader):
    """Streamed or not, the result is the whole reply, so that one form is priced, recorded and replayed."""

    def __init__(self, api: ModelApi) -> None:
        super().__init__()
        self._api = api
        self._assembler: Assembler | None = None
        self._unreadable: str | None = None

    def begin(self, response: Response) -> None:
        self._assembler = FORMATS[self._api.name].assembler() if response.has_events else None

    def read(self, message: Json) -> None:
        if not self._assembler:
            self.message = message
            return
        try:
            self._assembler.add(message)
        except (AttributeError, LookupError, TypeError) as error:
            self._unreadable = describe(error)
        self.is_done = self._assembler.is_over

    def rewritten(self, message: Json, rewrite: Rewrite) -> Json:
        """In a stream, each piece of the reply is changed."""
        match message:
            case {"response": response}:
                return message | {"response": rewrite.apply(response)}
            case {"type": _, "delta": delta}:
                return message | {"delta": rewrite.change(delta)}
        return rewrite.apply(message)

    def reply(self) -> Json:
        """As much as has come."""
        return self._assembler.reply() if self._assembler else self.message

    def accepted(self, response: Response) -> bool | None:
        """Unknown while a stream is unfinished, which is how a caveat knows that some tokens went uncounted."""
        return None if self._assembler and not self._assembler.is_complete else True

    def outcome(self, response: Response) -> Json:
        reply = self.reply()
        if self._assembler and not (self._assembler.is_complete or self._api.error_in(reply)) and response.status < 300:
            if self._unreadable:
                raise Failure("malformed", f"an event of the stream can't be read: {self._unreadable}")
            raise Failure("disconnected", "the stream ended before the reply did")
        check_reply(self._api, response, reply)
        return reply


def check_reply(api: ModelApi, response: Response, body: Json) -> None:
    """Raise the `Failure` that it is, unless it is a completion."""
    if failure := failure_in(api, response.status, body, retry_after(response.headers)):
        raise failure
    _completion(api).check_result(body)


@cache
def _completion(api: ModelApi) -> Operation:
    return Operation("model", "", "", None, api.reply_schema)
