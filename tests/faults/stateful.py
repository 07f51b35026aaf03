"""A server for payments with no ledger, on any protocol. `log` is its own account of what it was asked."""

import secrets

from tests.own.standins import mcp, text

TOOLS = ["charge", {"name": "count", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]


class Payments:
    def __init__(self):
        self.log = []
        self.sessions = set()

    def do(self, operation, arguments):
        self.log.append(arguments["who"] if operation == "charge" else operation)
        return {"id": len(self.log)} if operation == "charge" else {"charges": len(self.charges)}

    @property
    def charges(self):
        return [each for each in self.log if each != "count"]

    def http(self, request):
        return 200, self.do("charge" if request.command == "POST" else "count", request.json)

    def url(self, request):
        """MCP of a stateful revision."""
        session, headers = request.headers.get("mcp-session-id"), {}
        if request.json and request.json.get("method") == "initialize":
            headers["mcp-session-id"] = secrets.token_hex(8)
            self.sessions.add(headers["mcp-session-id"])
        elif session not in self.sessions:
            return (404 if session else 400), {}
        elif request.command == "DELETE":
            self.sessions.remove(session)
            return 200, b""
        return *mcp(lambda name, arguments: text(structuredContent=self.do(name, arguments)), TOOLS)(request), headers
