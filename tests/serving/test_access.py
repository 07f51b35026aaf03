"""Who may call a served agent or service."""

import asyncio
import os
from contextlib import closing

import pytest

from tests.serving.support import GATE, TRIP, V1, answer, message, serving
from tests.support.model import KEY, loopback_model
from tests.support.namespace import network_namespace
from windtunnel.core.errors import Failure
from windtunnel.core.events import EffectEvent
from windtunnel.core.link import Envelope
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.servers.hosting import catalog
from windtunnel.servers.hosting.host import MAX_PUBLIC_CALLS, Host, Hosting, Public
from windtunnel.servers.hosting.ledger import Ledger

pytestmark = pytest.mark.slow

TOKEN = "Token-0123456789"


@pytest.mark.parametrize("front", ["concierge", "registry"])
def test_a_web_page_cannot_reach_a_loopback_server(request, front):
    served = request.getfixturevalue(front)
    for method, url in [("GET", "/health"), ("GET", "/trials/t"), ("POST", served.url)]:
        for host in ("rebound.example", "127.0.0.1.rebound.example:80", "[:"):
            assert served.http.request(method, url, headers={"host": host}).status_code == 421
        for origin in ("https://page.example", "null", "http://localhost.page.example"):
            assert served.http.request(method, url, headers={"origin": origin}).status_code == 403
    assert served.http.get("/health", headers={"host": "[::1]:1", "origin": "http://localhost:6274"}).is_success


def test_beyond_loopback_needs_a_token_or_an_opt_out(spawn):
    with network_namespace():
        process = spawn("serve", "host=0.0.0.0")
        _, err = process.communicate(timeout=60)
    assert process.returncode == 2
    assert "serve.token_env" in err and "serve.open=true" in err


@pytest.mark.parametrize("words", [["protocol=local"], ["booking"]], ids=["a2a", "mcp"])
def test_another_machine_needs_the_token_for_all_but_the_card_and_health(words):
    os.environ["DOOR"] = TOKEN
    with network_namespace() as client, network_namespace() as server:
        server.wire_to(client, "10.9.0.1", "10.9.0.2")
        with serving(*words, "host=0.0.0.0", "serve.token_env=DOOR") as served, client.entered():
            url = served.url.replace("0.0.0.0", "10.9.0.1")
            served.http.base_url = url.removesuffix("/mcp")
            assert served.http.get("/health").is_success
            for wrong in ({}, {"authorization": "Bearer nope"}, {"authorization": f"Basic {TOKEN}"}):
                for response in (served.http.post(url, headers=wrong), served.http.get("/trials/t", headers=wrong)):
                    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
            if "booking" not in words:
                card = served.http.get("/.well-known/agent-card.json").json()
                assert (card["url"], list(card["securitySchemes"])) == (url, ["bearer"])
            served.http.headers["authorization"] = f"Bearer {TOKEN}"
            if "booking" in words:
                hello = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {},
                    "clientInfo": {"name": "t", "version": "1"},
                }
                request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
                accept = {"accept": "application/json, text/event-stream"}
                assert '"booking"' in served.http.post(url, json=request, headers=accept).text
            else:
                assert "is booked" in answer(served.send(TRIP))


def test_callers_of_an_open_server_cannot_list_each_others_tasks():
    with network_namespace(), serving("concierge", "protocol=a2a", "host=0.0.0.0", "serve.open=true") as served:
        mine, _ = served.send("Is there a gym?"), served.send("When is breakfast?")
        assert served.rpc("ListTasks", {})["error"]["code"] == -32602
        listed = served.rpc("ListTasks", {"contextId": mine["contextId"]})["result"]["tasks"]
        assert [task["id"] for task in listed] == [mine["id"]]


def test_a_key_that_the_model_quotes_does_not_reach_the_caller():
    os.environ["MODEL_API_KEY"] = KEY
    with (
        loopback_model(lambda _: "unreached", key="another") as model,
        serving("protocol=local", *model.options, "model.api_key_env=MODEL_API_KEY") as served,
    ):
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message(TRIP, "t")}}
        for response in (served.http.post("/", json=request, headers=V1), served.http.get("/trials/t")):
            assert "401" in response.text
            assert KEY not in response.text


def test_a_public_host_takes_on_only_so_much(tmp_path):
    setup = Study(Invocation(words=[f"servers.gate.python={GATE}"])).jobs[0].config.system()
    Ledger(tmp_path / "ledger.db", create=True).close()
    public = Public("127.0.0.1", None, False, str)
    host = Host(
        Hosting("gate", lambda: catalog.load(setup.servers["gate"]), setup, tmp_path / "ledger.db", public=public)
    )

    def call():
        return host.call("wait", {"name": "all"}, Envelope(trial="t"))

    async def crowd():
        waiting = asyncio.gather(*(call() for _ in range(MAX_PUBLIC_CALLS)))
        await asyncio.sleep(0)
        with pytest.raises(Failure) as refused:
            await asyncio.wait_for(call(), 30)
        (tmp_path / "all.go").touch()
        results = [*await waiting, await call()]
        await host.close()
        return refused.value.kind, results

    assert asyncio.run(crowd()) == ("unavailable", ["all"] * (MAX_PUBLIC_CALLS + 1))


@pytest.mark.parametrize("path", ["/.well-known/lad/agents", "/.well-known/agent-card.json", "/.well-known/agent.json"])
def test_only_a_listed_origin_may_read_the_listing_and_the_card(concierge, path):
    listed = {"origin": "https://app.example"}
    for method in ("GET", "OPTIONS"):
        reply = concierge.http.request(method, path, headers=listed)
        assert (reply.is_success, reply.headers["access-control-allow-origin"]) == (True, "https://app.example")
        assert reply.headers["access-control-allow-methods"] == "GET, OPTIONS"
    for others in ({}, {"origin": "http://localhost:3000"}, {"origin": "https://app.example.org"}):
        headers = concierge.http.get(path, headers=others).headers
        assert "access-control-allow-origin" not in headers
        assert "Origin" in headers["vary"]
    assert concierge.http.post("/", headers=listed, json={}).status_code == 403


def test_an_origin_is_no_wildcard(windtunnel):
    assert "No wildcard" in windtunnel("serve", "serve.origins=['*']", expect=2).err


def test_pruning_the_ledger_keeps_a_write_that_began_since_the_last_pruning(tmp_path):
    effect = EffectEvent(at_ms=0, service="shop", operation="order", arguments={})

    async def prune_once(ledger):
        earlier = ledger.begin("t1", effect, "old")
        pruning = asyncio.create_task(ledger.keep_recent(0))
        await asyncio.sleep(0)  # It has noted what is old.
        ledger.write("t1", [], settles=earlier)
        ledger.begin("t2", effect, "new")
        await asyncio.sleep(0)
        pruning.cancel()

    with closing(Ledger(tmp_path / "ledger.db", create=True)) as ledger:
        asyncio.run(prune_once(ledger))
        assert ledger.has_begun("new")
