"""Someone else's payment server, as an HTTP API and as MCP with sessions, and what tests need to call it."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from dataclasses import replace

from tests.own.standins import mcp, serving, text
from tests.wire.support import fleet_for, new_trial
from windtunnel.core.errors import Failure
from windtunnel.core.link import Envelope
from windtunnel.core.trial.calls import make_call

NAMES = {"http": {"charge": "POST /charges", "list": "GET /charges"}, "url": {"charge": "charge", "list": "list"}}


class Payments:
    """`charges` is the server's own account of what it did."""

    def __init__(self):
        self.charges, self.sessions = [], set()

    def do(self, operation, arguments):
        if operation == "list":
            return {"charges": [{"who": who} for who in self.charges]}
        self.charges.append(arguments["who"])
        return {"id": f"ch_{len(self.charges)}", "who": arguments["who"]}

    def http(self, request):
        return 200, self.do("charge" if request.command == "POST" else "list", request.json)

    def url(self, request):
        session, headers = request.headers.get("mcp-session-id"), {}
        if request.json and request.json.get("method") == "initialize":
            headers["mcp-session-id"] = secrets.token_hex(8)
            self.sessions.add(headers["mcp-session-id"])
        elif session not in self.sessions:
            return (404 if session else 400), {}
        elif request.command == "DELETE":
            self.sessions.remove(session)
            return 200, b""
        return *mcp(lambda *call: text(structuredContent=self.do(*call)), list(NAMES["url"]))(request), headers


@asynccontextmanager
async def own_loop(trial, peer):
    async def call(operation, arguments):
        result = await make_call(trial, peer, operation, arguments)
        return result.failure.kind if result.failure else result.value

    yield call


@asynccontextmanager
async def outside_agent(trial, peer):
    """It connects anew for each call and then ends its session, as LangChain's MCP adapter does."""

    async def call(operation, arguments):
        address = replace(peer.address, name="proxied", url=session.urls["peer"])
        link, _ = await trial.network.open(address)
        try:
            return await link.call(operation, arguments, Envelope(trial="t"))
        except Failure as failure:
            return failure.kind
        finally:
            await trial.network.disconnect(address)

    async with trial.network.proxy.admit(trial, [peer]) as session:
        yield call


def play(write, key, way, *scripts):
    """Each script is a trial's rules and its steps: `list`, or whom to charge. Returns what came of each."""
    server, names = Payments(), NAMES[key]

    async def one(fleet, rules, steps):
        server.charges.clear()
        trial, peer = await new_trial(fleet, *rules)
        async with trial.backlog, way(trial, peer) as call:
            asked = [(names["list"], {}) if step == "list" else (names["charge"], {"who": step}) for step in steps]
            replies = [await call(*each) for each in asked]
        return trial, replies, server.charges[:]

    async def every(url):
        async with fleet_for(write, {key: url, "writes": [names["charge"]]}) as fleet:
            return [await one(fleet, *script) for script in scripts]

    with serving(getattr(server, key)) as url:
        return asyncio.run(every(url))
