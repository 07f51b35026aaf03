"""Reading the outcome of a `tools/call` from its reply."""

from mcp_types import INTERNAL_ERROR

from windtunnel.components.protocols.acceptance import of_mcp
from windtunnel.components.protocols.mcp import content
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.faults.primitives import Rewrite
from windtunnel.core.operation import Operation
from windtunnel.core.text import as_text
from windtunnel.servers.proxy.forwarding import Reader
from windtunnel.servers.proxy.mcp.jsonrpc import is_request, is_response
from windtunnel.servers.proxy.mcp.link_channel import text_block
from windtunnel.servers.proxy.messages import Response


class ToolReader(Reader):
    def __init__(self, request_id: Json, operation: Operation) -> None:
        super().__init__()
        self._request_id = request_id
        self._operation = operation

    def read(self, message: Json) -> None:
        self.message = message
        self.is_done = is_response(message) and message["id"] in (self._request_id, None)

    def outcome(self, response: Response) -> Json:
        match super().outcome(response):
            case {"result": {"resultType": "input_required"} | {"task": dict()} as interim} if self.is_done:
                self.has_result = False
                return interim
            case {"result": dict(answer)} if self.is_done:
                value, whole = content.read_result(answer, has_schema=bool(self._operation.output_schema))
                if answer.get("isError"):
                    raise Failure.from_label(content.failure_label(answer), whole.text)
                return value
            case {"error": dict(error)}:
                is_internal = error.get("code") == INTERNAL_ERROR
                raise Failure("internal" if is_internal else "invalid", as_text(error.get("message")))
        if response.has_events:
            raise Failure("disconnected", "the stream ended before the reply")
        raise Failure("malformed", "the reply is no JSON-RPC response")

    def accepted(self, response: Response) -> bool | None:
        return of_mcp(self.message)

    def asks_the_agent(self, message: Json) -> bool:
        return is_request(message)

    def rewritten(self, message: Json, rewrite: Rewrite) -> Json:
        match message:
            case {"result": dict(answer)} if self.is_done and of_mcp(message):
                value = rewrite.change(answer.get("structuredContent"))
                return message | {"result": answer | {"content": [text_block(value)], "structuredContent": value}}
        return message
