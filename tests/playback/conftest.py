import json
import os
import shutil
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.listening import listening
from windtunnel.components.models.api import Completion, ToolCall
from windtunnel.components.models.apis import route
from windtunnel.core.wire.bodies import decode

SHOP_KEY, MODEL_KEY = "shop-4Fq9Zr27Lm0pXa", "model-8Tb3Wk61Hs5nYc"


@dataclass
class World:
    """A shop and a model, each at a port of its own. The model asks for a tool until one has paid."""

    log: list = field(default_factory=list)
    """Each request, as its key, its method and its path."""
    charges: list = field(default_factory=list)

    def _is_allowed(self, request, key):
        sent = request.headers.get("authorization", "").removeprefix("Bearer ")
        self.log.append((sent, request.method, request.url.path))
        return sent == key

    async def shop(self, request):
        if not self._is_allowed(request, SHOP_KEY):
            return JSONResponse({"error": "bad key"}, 401)
        if request.method == "GET":
            return JSONResponse({"path": request.url.path, "charges": self.charges[-1:]})
        made = {"id": f"ch_{uuid.uuid4().hex}", "status": "paid", "sent": decode(await request.body())}
        self.charges += [made] if "charges" in request.url.path else []
        return Response(json.dumps(made, indent=2), media_type="application/json")

    async def model(self, request):
        if not self._is_allowed(request, MODEL_KEY):
            return JSONResponse({"error": {"message": "bad key"}}, 401)
        found = route(f"{request.url.path}?{request.url.query}")
        body, api = await request.json() | found.fields, found.api
        results = list(api.read_request(body).results.values())
        has_paid = results and "paid" in results[-1]
        calls = [] if has_paid else [ToolCall(f"call_{len(results)}", "charge", {})]
        reply = api.write_reply(Completion("Ada is charged." if has_paid else "", calls, id="reply"), "m")
        reply |= {"usage": {"prompt_tokens": 1000, "completion_tokens": 0}} if api.name == "chat" else {}
        if body.get("stream"):
            return Response(b"".join(api.stream(reply)), media_type="text/event-stream")
        return JSONResponse(reply)


@pytest.fixture(scope="module")
def servers():
    world = World()
    shop, model = (
        Starlette(routes=[Route("/{path:path}", handler, methods=["GET", "POST", "PUT"])])
        for handler in (world.shop, world.model)
    )
    with listening(shop) as shop_url, listening(model) as model_url:
        yield world, shop_url, model_url


@pytest.fixture
def world(servers):
    world, shop_url, model_url = servers
    world.log.clear()
    world.charges.clear()
    os.environ.update(SHOP_URL=shop_url, MODEL_URL=model_url, SHOP_KEY=SHOP_KEY, MODEL_KEY=MODEL_KEY)
    return world


@pytest.fixture
def agent(write, tmp_path):
    """Save a program as agent.py."""
    shutil.copy(Path(__file__).with_name("client.py"), tmp_path)
    return lambda code: write("agent.py", f"import json, sys, time, uuid\nfrom client import *\n{code}\n")


@pytest.fixture
def record(windtunnel, agent, world):
    """Record a program. The shop is then the server `shop`, and the world's log is empty."""

    def run(code, expect=0):
        agent(code)
        finished = windtunnel("record", "--", sys.executable, "agent.py", tracking=True, expect=expect)
        if (file := Path("agent.windtunnel.yaml")).exists():
            file.write_text(file.read_text().replace(f"local{os.environ['SHOP_URL'].rpartition(':')[2]}:", "shop:"))
        world.log.clear()
        return finished

    return run


@pytest.fixture
def play(windtunnel, world):
    """One trial of the recording, with a fault on the first attempt at each target that is given."""

    def run(*faults):
        rules = ",".join(f"{{kind:{kind},target:'{target}',calls:[1],attempts:[1]}}" for kind, target in faults)
        [trial] = windtunnel("agent.windtunnel.yaml", "--trust", f"faults.rules=[{rules}]").trials
        assert len(trial.faults) == len(faults)
        assert trial.outcome != "error", trial.error
        assert not world.log
        return trial

    return run
