"""A provider that is not Windtunnel's: a hand-made listing, card and A2A endpoint, which notes all that it is sent."""

import asyncio
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from anyio.from_thread import start_blocking_portal
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from windtunnel.components.protocols.lad.documents import CARD_PATH, LISTING_PATH, Advert
from windtunnel.core.link import LOOPBACK
from windtunnel.servers.fronts.lad import advertising
from windtunnel.servers.hosting.listening import bind, serve, url_of


@dataclass
class Stranger:
    name: str
    reply: str | Response | None
    """None to keep the caller waiting."""
    url: str = ""
    pages: dict = field(default_factory=dict)
    """By path: JSON, or a Response."""
    requests: list = field(default_factory=list)
    stop: object = None
    """Ends its HTTP server, and leaves its advert behind."""

    @property
    def messages(self):
        return [body for body in self.posts if '"SendMessage"' in body]

    @property
    def posts(self):
        return [body for body in self.requests if body]

    def lists(self, *card_urls):
        agents = [{"name": self.name, "agent_card_url": url} for url in card_urls]
        self.pages[LISTING_PATH] = {"version": "1.0", "agents": agents}

    async def respond(self, request):
        self.requests.append((await request.body()).decode())
        if request.method == "POST":
            if isinstance(self.reply, Response):
                return self.reply
            if self.reply is None and self.requests[-1] in self.messages:
                await request.receive()
            message = {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": self.reply}]}
            return JSONResponse({"jsonrpc": "2.0", "id": (await request.json())["id"], "result": {"message": message}})
        page = self.pages.get(request.url.path, Response(status_code=404))
        return page if isinstance(page, Response) else JSONResponse(page)


@contextmanager
def stranger(name="Kayak Hire", reply="A kayak is 12 euros.", host=LOOPBACK, realm="", advertised=True):
    """Only inside a network namespace."""
    agent = Stranger(name, reply)
    app = Starlette(routes=[Route("/{path:path}", agent.respond, methods=["GET", "POST"])])
    with start_blocking_portal() as portal, ExitStack() as stack:
        listener = stack.enter_context(bind(host))
        agent.url = url_of(listener)
        agent.lists(agent.url + CARD_PATH)
        agent.pages[CARD_PATH] = {
            "name": name,
            "description": f"This is {name}.",
            "version": "1",
            "supportedInterfaces": [{"url": f"{agent.url}/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "capabilities": {},
            "skills": [{"id": "hire", "name": f"{name} skill", "description": "Kayak hire.", "tags": ["kayak"]}],
        }
        serving = portal.call(_start, app, listener)
        agent.stop = lambda: portal.call(_stop, *serving)
        stack.callback(agent.stop)
        if advertised:
            advert = Advert(name, host, listener.getsockname()[1], realm=realm)
            stack.enter_context(portal.wrap_async_context_manager(advertising([advert])))
        yield agent


async def _start(app, listener):
    return [asyncio.create_task(serve(app, [listener]))]


async def _stop(task):
    task.cancel()
    await asyncio.wait([task])
