"""The chat's server, through its WebSocket and its HTTP routes."""

import json
from contextlib import contextmanager

import httpx2
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.chat.support import PAGE, chat
from tests.lad.strangers import stranger
from tests.support.listening import wait_until
from tests.support.model import loopback_model
from tests.support.namespace import network_namespace


@pytest.fixture(scope="module", autouse=True)
def aria(tmp_path_factory):
    with network_namespace(), chat(tmp_path_factory.mktemp("chat")) as (process, address):
        assert address == PAGE
        yield process


class Visitor:
    def __init__(self, socket):
        self.socket = socket

    def hear(self, kind):
        while (message := json.loads(self.socket.recv(timeout=60)))["type"] != kind:
            pass
        return message

    def do(self, command, until, **details):
        self.socket.send(json.dumps({"type": command, **details}))
        return self.hear(until)


@contextmanager
def visit(address=PAGE, query="", **options):
    with connect(f"{address.replace('http', 'ws')}/ws{query}", proxy=None, **options) as socket:
        yield Visitor(socket)


def test_nothing_reaches_an_agent_before_consent_or_after_it_is_revoked():
    with stranger(reply=None) as agent, visit() as guest, visit() as neighbour:
        name = guest.hear("searched")["agents"][-1]
        assert not guest.do("ask", "reply", text="A kayak, please")["calls"]
        assert "is not connected" in guest.do("ask", "refused", text="A kayak, please", to=name)["problem"]
        assert not agent.posts
        guest.do("connect", "consent", agent=name)
        assert not neighbour.do("ask", "reply", text="A kayak, please")["calls"]
        assert guest.do("suggest", "suggested", text="A kayak, please")["agent"] == name
        assert not guest.do("ask", "reply", text="A kayak, please")["calls"]
        assert not agent.messages

        guest.socket.send(json.dumps({"type": "ask", "text": "A kayak, please", "to": name}))
        wait_until(lambda: agent.messages)
        assert "One question at a time" in guest.do("ask", "refused", text="And?")["problem"]
        guest.do("disconnect", "stopped", agent=name)
        assert not guest.do("ask", "reply", text="A kayak, please")["calls"]
        assert len(agent.messages) == 1


def test_bad_commands_are_refused_and_the_conversation_goes_on():
    with visit() as guest:
        for command in ("[", b"\xff", '{"type": "connect", "agent": "nobody"}', '{"type": "ask", "text": " "}'):
            guest.socket.send(command)
            assert guest.hear("refused")["problem"]
        assert guest.do("ask", "reply", text="Hello")["text"].startswith("Hello!")


def test_the_hotel_that_the_chat_started_comes_back_when_it_is_killed(aria):
    def listens(process):
        return any(each.laddr.port == 8001 and each.raddr for each in process.net_connections("tcp"))

    with visit() as guest:
        guest.do("connect", "consent", agent=(name := guest.hear("found")["agent"]))
        [hotel] = filter(listens, psutil.Process(aria.pid).children(recursive=True))
        hotel.kill()
        assert "pastries" in guest.do("ask", "reply", text="What's for breakfast?", to=name)["text"]


def test_another_site_cannot_open_the_websocket():
    with pytest.raises(InvalidStatus, match="403"), visit(origin="http://elsewhere.example"):
        pass
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    rebound = {"host": "elsewhere.example", "origin": "http://elsewhere.example", "sec-websocket-key": "A" * 22 + "=="}
    assert httpx2.get(f"{PAGE}/ws", headers=upgrade | rebound).status_code == 403


def test_the_page_and_the_hotel_answer_over_http():
    assert httpx2.get(f"{PAGE}/health").json()["status"] == "ok"
    assert "default-src 'none'" in httpx2.get(PAGE).headers["content-security-policy"]
    listing = httpx2.get("http://127.0.0.1:8001/.well-known/lad/agents", headers={"origin": "http://localhost:1"})
    assert listing.headers["cache-control"] == "max-age=300, must-revalidate"
    assert "access-control-allow-origin" not in listing.headers
    [agent] = listing.json()["agents"]
    assert httpx2.get(agent["agent_card_url"]).json()["name"] == agent["name"] == "Grand Azure Hotel"


@pytest.mark.slow
def test_a_second_chat_has_its_own_ports_key_and_hotel_and_only_its_model_gets_the_history(tmp_path):
    def think(conversation):
        if conversation.body["messages"][-1]["content"] == "Kayak prices?":
            return conversation.call("hire", message="How much?")
        return "Noted."

    with loopback_model(think) as model, stranger() as agent, chat(tmp_path, "host=0.0.0.0", *model.options) as started:
        process, address = started
        address, key = address.replace("0.0.0.0", "127.0.0.1").split("/#")
        assert "Port 8001 is taken" in process.said
        with pytest.raises(InvalidStatus, match="403"), visit(address):
            pass
        with visit(address, f"?key={key}") as guest:
            _, kayaks = guest.hear("searched")["agents"]
            guest.do("connect", "consent", agent=kayaks)
            guest.do("ask", "reply", text="My room is 412.")
            assert len(guest.do("ask", "reply", text="Kayak prices?")["exchanges"]) == 1
    said = [message["content"] for message in model.seen[-1].body["messages"][1:4]]
    assert said == ["My room is 412.", "Noted.", "Kayak prices?"]
    assert ["How much?" in each and "room" not in each for each in agent.messages] == [True]


def test_what_cannot_start_says_why(windtunnel):
    assert "Choose another port" in windtunnel("chat", "port=8000", expect=2).err
    assert "needs architecture=lad" in windtunnel("chat", "architecture=second", expect=2).err
