"""What MCP's messages mean: which request calls a tool, and what its reply says."""

import mcp_types as types

from windtunnel.components.protocols.mcp import content, jsonrpc
from windtunnel.components.protocols.mcp.jsonrpc import SESSION_HEADER, is_request, is_response, is_stateless, params_of
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, FailureKind
from windtunnel.core.operation import Operation
from windtunnel.core.text import as_text
from windtunnel.core.wire import sse
from windtunnel.core.wire.bodies import storable
from windtunnel.core.wire.codec import Asked, Change, Codec
from windtunnel.core.wire.messages import Request, Response

_BY_CODE: dict[int, FailureKind] = {
    types.INTERNAL_ERROR: "internal",
    types.PARSE_ERROR: "malformed",
    types.INVALID_REQUEST: "invalid",
    types.INVALID_PARAMS: "invalid",
    types.METHOD_NOT_FOUND: "invalid",
}
"""Any other code is the server's own no. That includes -32000, though the SDK uses it for a closed connection too."""
_SESSION_NOT_FOUND = -32001


def call_in(request: Request) -> Asked | None:
    match request.json:
        case {"method": "tools/call", "id": _, "params": {"name": str(name)} as params}:
            return Asked(name, params.get("arguments") or {})
    return None


def failure_of(error: Json) -> Failure:
    """Read a JSON-RPC error object."""
    said = ": ".join(as_text(error[key]) for key in ("message", "data") if error.get(key) not in (None, ""))
    return Failure(_BY_CODE.get(error["code"], "refused") if isinstance(error.get("code"), int) else "refused", said)


class McpCodec(Codec):
    """The attempt goes on when the server asks for input, closes a stream that can be resumed, or starts a task."""

    def __init__(self, operation: Operation | None) -> None:
        super().__init__()
        self._has_schema = bool(operation and operation.output_schema)
        self._asked: Request | None = None
        """The latest request that was a JSON-RPC one, unlike the GET that resumes its stream."""
        self._response: Json = None
        self._event_ids: set[str] = set()
        self._task_id: Json = None

    def is_call(self, request: Request) -> bool:
        return call_in(request) is not None

    def is_cancelled_by_hanging_up(self, request: Request) -> bool:
        return is_stateless(request.json)

    def is_continued_by(self, request: Request) -> bool:
        if not self._asked or request.headers.get(SESSION_HEADER) != self._asked.headers.get(SESSION_HEADER):
            return False
        params = params_of(request.json)
        match request.json, self._response:
            case _ if request.method == "GET":
                return request.headers.get("last-event-id") in self._event_ids
            case {"method": "tools/call"}, {"result": {"resultType": "input_required"} as question}:
                answers = bool(params.keys() & {"inputResponses", "requestState"})
                is_its_answer = answers and params.get("requestState") == question.get("requestState")
                return is_its_answer and call_in(request) == call_in(self._asked)
            case {"method": "tasks/get" | "tasks/result"}, _:
                return self._task_id is not None and params.get("taskId") == self._task_id
        return super().is_continued_by(request)

    @property
    def is_unfinished(self) -> bool:
        match self._response:
            case None:
                return self.is_redirected or bool(self._event_ids)
            case {"result": {"resultType": "input_required"}}:
                return True
        return self._task_id is not None

    def begin(self, request: Request, response: Response) -> None:
        super().begin(request, response)
        self._response = None
        if request.method != "GET":
            self._asked, self._event_ids = request, set()

    def read_event(self, event: bytes) -> None:
        if event_id := sse.id_of(event):
            self._event_ids.add(event_id)
        super().read_event(event)

    def read(self, message: Json) -> None:
        if isinstance(message, list):  # The revision of March 2025 lets a server send a batch.
            message = next(filter(self._is_the_response, message), message)
        self.message = message
        if not self._is_the_response(message):
            return
        self.is_done, self._response = True, self._after_task(storable(message))
        match self._response:
            case _ if self.response.status >= 400:
                pass
            case {"error": dict(error)} if self._task_id is None:
                self.accepted = None if failure_of(error).kind == "malformed" else False
            case {"result": dict(result)}:
                self.accepted = not (result.get("isError") or result.get("resultType") == "input_required")

    def _is_the_response(self, message: Json) -> bool:
        """An error may lack an id, and the SDKs take a number that comes back in quotes."""
        if not is_response(message):
            return isinstance(message, dict) and isinstance(message.get("error"), dict) and "method" not in message
        return not self._asked or message["id"] is None or str(message["id"]) == str(self._asked.json["id"])

    @property
    def _is_poll(self) -> bool:
        return self._asked is not None and self._asked.json["method"] == "tasks/get"

    def _after_task(self, response: Json) -> Json:
        """Where a poll says how a task ended, the response that the call itself would have got."""
        is_poll = self._is_poll
        match response.get("result"):
            case {"task": {"taskId": task_id}} | {"resultType": "task", "taskId": task_id} if not is_poll:
                self._task_id = task_id
            case {"status": "completed", "result": dict(result)} if is_poll:
                self._task_id = None
                return {"result": result}
            case {"status": "failed" | "cancelled" as status} as task if is_poll:
                self._task_id = None
                error = task.get("error") or {"message": f"the task is {status}", "data": task.get("statusMessage")}
                return {"error": error}
            case dict() if not is_poll:
                self._task_id = None
        return response

    def outcome(self) -> Json:
        match self._response:
            case {"error": dict(error)} if self.response.status >= 400:
                raise self.status_failure(str(failure_of(error)))
            case _ if self.response.status >= 300:
                raise self.status_failure(as_text(self.message or ""))
            case {"error": dict(error)}:
                raise failure_of(error)
            case {"result": {"resultType": "input_required"}}:
                raise Failure("refused", "the server asked for input, and was given none")
            case {"result": dict(task)} if self._task_id is not None:
                return task
            case {"result": dict(result)}:
                value, self.reply = content.read_result(result, has_schema=self._has_schema)
                if result.get("isError"):
                    raise Failure.from_label(content.failure_label(result), self.reply.text)
                return value
            case None if self.response.has_events:
                raise Failure("disconnected", "the stream ended before the reply")
        raise Failure("malformed", "the reply is no JSON-RPC response")

    @property
    def awaits_caller(self) -> bool:
        return is_request(self.message)

    def unknown_session(self) -> Response:
        return Response.json(jsonrpc.error(None, _SESSION_NOT_FOUND, "Session not found"), 404)

    def rewritten(self, message: Json, change: Change) -> Json:
        if not (self.is_done and self.accepted and "result" in self._response) or self.is_unfinished:
            return message
        result = self._response["result"]
        value = change(content.read_result(result, has_schema=self._has_schema)[0])
        changed = result | {"content": [content.text_block(value)]}
        changed |= {"structuredContent": value} if "structuredContent" in result else {}
        response = self.message
        return response | {"result": response["result"] | {"result": changed} if self._is_poll else changed}
