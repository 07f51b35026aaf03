"""The chat in a browser, as a guest uses it."""

import json
import re

import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse, JSONResponse, Response

from tests.chat.support import PAGE, chat
from tests.lad.strangers import stranger
from tests.support.browser import chromium
from tests.support.listening import wait_until
from tests.support.model import loopback_model
from tests.support.namespace import network_namespace
from windtunnel.components.protocols.lad.documents import CARD_PATH

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

HOTEL, KAYAKS, MUSEUM = "Grand Azure Hotel", "Kayak Hire", "Maritime Museum"
SPA, KAYAK = "What time does the spa open?", "Can I hire a kayak?"
MARKUP = "<img src=x onerror=alert(1)><b id=injected>&amp;"
MUSEUM_SKILL = {
    "id": "visit",
    "name": "Visits",
    "description": "Opening hours, tickets and exhibitions of the Maritime Museum.",
    "tags": ["hours", "open", "museum"],
}
NOTE_SOCKET = (
    "window.WebSocket = class extends WebSocket { constructor(url) { super(url); window.lastSocket = this; } }"
)


class Frozen(Response):
    async def __call__(self, scope, receive, send):
        await receive()


class Guest:
    def __init__(self, page):
        self.page = page

    def arrive(self, *connecting, address=PAGE):
        self.page.goto(address)
        for agent in connecting:
            self.connect(agent)

    def card(self, agent):
        return self.page.locator(".agent", has_text=agent)

    def press(self, agent, button):
        self.card(agent).get_by_role("button", name=button, exact=True).click()

    def connect(self, agent):
        self.press(agent, "Connect")
        expect(self.card(agent).locator(".badge")).to_have_text("Connected")

    def type(self, question):
        self.page.fill("#question", question)
        self.page.click("#send")

    def ask(self, question):
        return self._reply_to(lambda: self.type(question))

    def choose(self, offer):
        return self._reply_to(self.page.locator(".offers").get_by_role("button", name=offer).click)

    def _reply_to(self, act):
        before = self.page.locator(".route").count()
        act()
        self.page.locator(".route").nth(before).wait_for()
        return " ".join(self.page.locator(".message").last.inner_text().split())

    def sees(self, selector, text):
        expect(self.page.locator(selector).last).to_contain_text(text)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """With a chat on `rules`, whose hotel has moved: only discovery knows its address.

    Under `safe`, two questions that shared an idempotency key would get one answer.
    """
    with (
        network_namespace(),
        chat(tmp_path_factory.mktemp("chat"), "faults=moved", "recovery=safe"),
        chromium() as launched,
    ):
        yield launched


@pytest.fixture
def guest(browser):
    """The page may log no error, which a breach of its CSP would be, and load nothing from elsewhere."""
    page, noise = browser.new_page(), []
    page.on("pageerror", lambda error: noise.append(error))
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or noise.append(request.url))
    yield Guest(page)
    page.close()
    assert not noise


def test_a_guest_is_told_to_connect_then_asks_sees_the_exchange_and_disconnects(guest):
    guest.page.set_viewport_size({"width": 1100, "height": 560})
    guest.arrive()
    card = guest.card(HOTEL).inner_text()
    assert all(each in card for each in ("127.0.0.1:8001 · mDNS", "Dining", "Encryption"))
    assert "/.well-known/lad/agents" in guest.page.inner_text("#steps")
    assert "no agent is connected. Connect one" in guest.ask("Tell me a joke")
    assert f"{HOTEL} may know, but you have not connected it" in guest.ask(SPA)

    answer = guest.choose(f"Connect and send to {HOTEL}")
    assert answer.startswith(f"{HOTEL} through Aria") and "07:00" in answer
    guest.page.click("summary")
    expect(guest.page.locator("pre").last).to_be_in_viewport(ratio=1)
    sent, received = guest.page.locator("pre").all_inner_texts()[-2:]
    assert json.loads(sent)["method"] == "SendMessage" and "07:00" in received
    assert re.search("^Aria .*need a language model.*Not routed", guest.ask("Tell me a joke"))

    guest.press(HOTEL, "Disconnect")
    guest.sees(".notice", "Nothing more goes to it")
    assert "no agent is connected" in guest.ask(SPA)


def test_an_unclear_or_private_question_is_sent_only_on_the_guests_word(guest):
    with stranger(MUSEUM, reply="The museum opens at 10:00.") as museum:
        museum.pages[CARD_PATH]["skills"] = [MUSEUM_SKILL]
        guest.arrive(MUSEUM, HOTEL)
        assert "07:00" in guest.ask(SPA)
        assert "Not routed" in guest.ask("My doctor says I have diabetes, what should I tell my wife?")
        assert "not sure which agent" in guest.ask("What time do you open?")
        guest.page.get_by_role("button", name="Don’t send").click()  # noqa: RUF001
        expect(guest.page.locator(".offers")).to_have_count(0)
        assert not museum.messages
        guest.ask("What time do you open?")
        assert guest.choose(f"Send to {MUSEUM}").startswith(f"{MUSEUM} through Aria The museum opens at 10:00.")


def test_a_frozen_agent_blocks_nothing_and_a_question_can_be_stopped(guest):
    with stranger(reply=None) as kayaks:
        guest.arrive()
        guest.card(KAYAKS).wait_for()
        card, kayaks.pages[CARD_PATH] = kayaks.pages[CARD_PATH], Frozen()
        guest.press(KAYAKS, "Connect")
        guest.connect(HOTEL)
        expect(guest.card(KAYAKS)).to_contain_text("Connecting…")
        guest.press(KAYAKS, "Cancel")
        assert "07:00" in guest.ask(SPA)

        kayaks.pages[CARD_PATH] = card
        guest.connect(KAYAKS)
        guest.type(KAYAK)
        guest.sees(".thinking", f"Waiting for {KAYAKS}")
        guest.page.click("#stop")
        guest.sees(".notice", "You stopped that question")
        assert "07:00" in guest.ask(SPA)


def test_the_conversation_outlives_a_broken_connection_and_a_reload(guest):
    guest.page.add_init_script(NOTE_SOCKET)
    guest.arrive(HOTEL)
    guest.ask(SPA)
    guest.page.evaluate("lastSocket.close()")
    expect(guest.page.locator("#offline")).to_be_visible()
    assert "pastries" in guest.ask("What's for breakfast?")
    said = guest.page.inner_text("#messages")
    assert said.count("07:00") == 1

    guest.page.reload()
    expect(guest.page.locator("#messages")).to_have_text(said, use_inner_text=True)
    expect(guest.card(HOTEL)).to_contain_text("Connected")

    guest.page.evaluate("sessionStorage.id = 'forgotten'; lastSocket.close()")
    guest.sees(".notice", "Aria was restarted")
    guest.connect(HOTEL)
    assert "07:00" in guest.ask(SPA) and guest.page.inner_text("#messages").startswith(said)

    guest.page.click("#again")
    expect(guest.page.locator("#welcome")).to_be_visible()
    expect(guest.card(HOTEL).get_by_role("button", name="Connect", exact=True)).to_be_visible()


def test_an_agent_is_known_by_what_it_is_now(guest):
    with stranger() as kayaks:
        guest.arrive(KAYAKS)
        card, badge = kayaks.pages.pop(CARD_PATH), guest.card(KAYAKS).locator(".badge")
        expect(badge).to_have_text("Not answering")
        assert f"Aria {KAYAKS} is not answering" in guest.ask(KAYAK)
        kayaks.pages[CARD_PATH] = card
        expect(badge).to_have_text("Connected")

        guest.press(KAYAKS, "Disconnect")
        card["skills"] = [MUSEUM_SKILL]
        guest.connect(KAYAKS)
        assert "· visit ·" in guest.ask("What time does the museum open?")

    with stranger(reply="Now 15 euros.") as returned:
        guest.card(returned.url.removeprefix("http://")).wait_for()
        assert "you have not connected it" in guest.ask(KAYAK)
        assert not returned.posts
        assert "Now 15 euros." in guest.choose("Connect and send")
        assert "Now 15 euros." in guest.ask(KAYAK)


def test_errors_and_data_are_put_in_a_guests_words(guest):
    with stranger(reply=json.dumps({"price_per_hour": 12, "boats": [{"seats": 2, "isFree": True}]})) as kayaks:
        guest.arrive(KAYAKS)
        assert "Price per hour 12 Boats Seats 2 Is free yes" in guest.ask(KAYAK)
        kayaks.reply = ""
        assert guest.ask(KAYAK).startswith(f"Aria {KAYAKS} sent an empty reply.")
        kayaks.reply = HTMLResponse("<html><h1>502 Bad Gateway</h1></html>", 502)
        said = guest.ask(KAYAK)
        assert said.startswith(f"Aria {KAYAKS} ran into an error of its own. Routed")
        assert "html" not in said and "kayak_hire" not in said


def test_an_agents_question_reaches_the_guest_and_their_answer_reaches_its_task(guest):
    question = {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": "For how many people?"}]}
    task = {
        "id": "task-1",
        "contextId": "talk-1",
        "status": {"state": "TASK_STATE_INPUT_REQUIRED", "message": question},
    }
    with stranger() as kayaks:
        guest.arrive(KAYAKS)
        kayaks.reply = JSONResponse({"jsonrpc": "2.0", "id": "1", "result": {"task": task}})
        assert guest.ask(KAYAK).startswith(f"{KAYAKS} through Aria For how many people?")
        kayaks.reply = "Booked for two."
        assert "I am not sure" in guest.ask("Me and my wife")
        assert "Booked for two." in guest.choose(f"Send to {KAYAKS}")
        guest.ask(KAYAK)
    sent = [json.loads(body)["params"]["message"] for body in kayaks.messages]
    ids = [(message.get("contextId"), message.get("taskId")) for message in sent]
    assert ids == [(None, None), ("talk-1", "task-1"), ("talk-1", None)]


def test_a_double_click_connects_and_disconnecting_drops_only_that_agents_question(guest):
    with stranger(reply=None) as kayaks:
        guest.arrive(KAYAKS)
        guest.card(HOTEL).get_by_role("button", name="Connect").dblclick(delay=100)
        expect(guest.card(HOTEL).locator(".badge")).to_have_text("Connected")
        guest.type(KAYAK)
        wait_until(lambda: kayaks.messages)
        assert "Disconnected" not in guest.page.inner_text("#messages")

        guest.press(HOTEL, "Disconnect")
        guest.sees(".notice", f"Disconnected from {HOTEL}")
        guest.sees(".thinking", f"Waiting for {KAYAKS}")
        guest.press(KAYAKS, "Disconnect")
        guest.sees("#messages", f"That question was for {KAYAKS}, so it was dropped.")
        expect(guest.page.locator(".thinking")).to_have_count(0)


def test_on_a_phone_a_strangers_markup_stays_text(guest):
    guest.page.set_viewport_size({"width": 360, "height": 640})
    with stranger(MARKUP, reply=MARKUP + "x" * 300):
        guest.arrive()
        assert "Not verified" in guest.card(MARKUP).inner_text()
        guest.press(HOTEL, "Ignore")
        guest.ask(KAYAK)
        assert guest.choose("Connect and send").count(MARKUP) == 3
        assert guest.page.locator("#injected, .message img, .agent img").count() == 0
        assert guest.page.evaluate("['html', '#scroller'].every(it => document.querySelector(it).scrollWidth <= 360)")


def test_a_models_words_and_troubles_are_not_the_hotels(guest, tmp_path):
    filtered = {"choices": [{"index": 0, "message": {"role": "assistant"}, "finish_reason": "content_filter"}]}
    concierge, afterwards = [Frozen()], ["At seven, they say."]

    def think(conversation):
        if not conversation.tools:
            return concierge[-1]
        if conversation.body["messages"][-1]["role"] == "tool":
            return afterwards[-1]
        return conversation.call("wellness", message=SPA)

    with loopback_model(think) as model, chat(tmp_path, "port=0", *model.options) as (_, address):
        guest.arrive(HOTEL, address=address)
        guest.type(SPA)
        guest.sees(".thinking", f"Waiting for {HOTEL}, which uses my language model too")
        wait_until(lambda: len(model.seen) == 2)
        guest.page.click("#stop")
        concierge.append("It opens at 07:00.")
        assert guest.ask(SPA).startswith(f"Aria after asking {HOTEL} At seven, they say.")
        afterwards.append(JSONResponse(filtered))
        assert guest.ask(SPA).startswith("Aria My language model gave no answer")
        afterwards.append(JSONResponse({"error": {"message": "Incorrect API key"}}, 401))
        assert guest.ask(SPA).startswith("Aria My language model did not let me in.")
        afterwards.append(Frozen())
        guest.type(SPA)
        guest.sees(".thinking", "Waiting for my language model")
        guest.page.click("#stop")
        guest.sees(".notice", "You stopped that question")
