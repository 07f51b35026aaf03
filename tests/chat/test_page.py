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
PASTE_AND_SEND = """(input, text) => {
  input.value = text;
  input.dispatchEvent(new Event("input"));
  input.form.requestSubmit();
}"""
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

    def type(self, question, to="Only Aria"):
        self.page.fill("#question", question)
        if self.page.is_enabled("#to"):
            self.page.select_option("#to", label=to)
        self.page.click("#send")

    def ask(self, question, to="Only Aria"):
        return self._reply_to(lambda: self.type(question, to))

    def is_suggested(self, question, to):
        self.page.fill("#question", question)
        expect(self.page.locator("#to option:checked")).to_have_text(to)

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


def test_a_message_goes_only_to_the_recipient_that_the_guest_has_seen(guest):
    private = "My HIV medication needs to be kept cold. Is there a fridge in the room?"
    with stranger(MUSEUM, reply="The museum has a ramp.") as museum:
        museum.pages[CARD_PATH]["skills"] = [MUSEUM_SKILL]
        guest.arrive(MUSEUM, HOTEL)
        guest.is_suggested("Is there wheelchair access?", HOTEL)
        guest.is_suggested("Does the museum have wheelchair access?", MUSEUM)
        guest.is_suggested("My doctor says I have diabetes, what should I tell my wife?", "Only Aria")

        guest.page.locator("#question").evaluate(PASTE_AND_SEND, private)
        guest.sees("#hint", "Not sent yet")
        assert guest.page.locator(".mine").count() == 0
        said = guest.ask(private, to="Only Aria")
        assert f"I have sent that to no agent. {HOTEL} may know." in said and "Not routed" in said
        guest.page.get_by_role("button", name="Don’t send").click()  # noqa: RUF001
        expect(guest.page.locator(".offers")).to_have_count(0)

        guest.page.get_by_role("button", name=SPA).click()
        expect(guest.page.locator("#to option:checked")).to_have_text(HOTEL)
        guest.page.wait_for_timeout(500)  # A guest takes this long to read it.
        guest.page.click("#send")
        guest.sees(".relayed", "07:00")
        guest.sees(".sent-to", f"To {HOTEL}")
        assert not museum.messages
        assert guest.ask(SPA, to=MUSEUM).startswith(f"{MUSEUM} through Aria")


def test_an_old_offer_says_that_it_would_connect_and_an_ignored_agent_is_not_called_absent(guest):
    guest.arrive(HOTEL)
    guest.ask("Tell me a joke")
    expect(guest.page.locator(".offers")).to_have_text(f"Send to {HOTEL} anyway")
    guest.press(HOTEL, "Disconnect")
    expect(guest.page.locator(".offers")).to_have_text(f"Connect and send to {HOTEL} anyway")
    guest.press(HOTEL, "Ignore")
    expect(guest.page.locator(".offers button")).to_have_count(0)
    assert f"To ask {HOTEL}, which you have ignored, choose Show again" in guest.ask(SPA)


def test_a_frozen_agent_blocks_nothing_and_a_question_can_be_stopped(guest):
    with stranger(reply=None) as kayaks:
        guest.arrive()
        guest.card(KAYAKS).wait_for()
        card, kayaks.pages[CARD_PATH] = kayaks.pages[CARD_PATH], Frozen()
        guest.press(KAYAKS, "Connect")
        guest.connect(HOTEL)
        expect(guest.card(KAYAKS)).to_contain_text("Connecting…")
        guest.press(KAYAKS, "Cancel")
        assert "07:00" in guest.ask(SPA, HOTEL)

        kayaks.pages[CARD_PATH] = card
        guest.connect(KAYAKS)
        guest.type(KAYAK, KAYAKS)
        guest.sees(".thinking", f"Waiting for {KAYAKS}")
        guest.page.click("#stop")
        guest.sees(".notice", "You stopped that question")
        assert "07:00" in guest.ask(SPA, HOTEL)


def test_the_conversation_outlives_a_broken_connection_and_a_reload(guest):
    guest.page.add_init_script(NOTE_SOCKET)
    guest.arrive(HOTEL)
    guest.ask(SPA, HOTEL)
    guest.page.evaluate("lastSocket.close()")
    expect(guest.page.locator("#offline")).to_be_visible()
    assert "pastries" in guest.ask("What's for breakfast?", HOTEL)
    said = guest.page.inner_text("#messages")
    assert said.count("07:00") == 1

    guest.page.reload()
    expect(guest.page.locator("#messages")).to_have_text(said, use_inner_text=True)
    expect(guest.card(HOTEL)).to_contain_text("Connected")

    guest.page.evaluate("sessionStorage.id = 'forgotten'; lastSocket.close()")
    guest.sees(".notice", "Aria was restarted")
    guest.connect(HOTEL)
    assert "07:00" in guest.ask(SPA, HOTEL) and guest.page.inner_text("#messages").startswith(said)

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
        assert "· visit ·" in guest.ask("What time does the museum open?", KAYAKS)

    with stranger(reply="Now 15 euros.") as returned:
        guest.card(returned.url.removeprefix("http://")).wait_for()
        assert "you have not connected it" in guest.ask(KAYAK)
        assert not returned.posts
        assert "Now 15 euros." in guest.choose("Connect and send")
        assert "Now 15 euros." in guest.ask(KAYAK, f"{KAYAKS} ({returned.url.removeprefix('http://')})")


def test_errors_and_data_are_put_in_a_guests_words(guest):
    with stranger(reply=json.dumps({"price_per_hour": 12, "boats": [{"seats": 2, "isFree": True}]})) as kayaks:
        guest.arrive(KAYAKS)
        assert "Price per hour 12 Boats Seats 2 Is free yes" in guest.ask(KAYAK, KAYAKS)
        kayaks.reply = ""
        assert guest.ask(KAYAK, KAYAKS).startswith(f"Aria {KAYAKS} sent an empty reply.")
        kayaks.reply = HTMLResponse("<html><h1>502 Bad Gateway</h1></html>", 502)
        said = guest.ask(KAYAK, KAYAKS)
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
        assert guest.ask(KAYAK, KAYAKS).startswith(f"{KAYAKS} through Aria For how many people?")
        kayaks.reply = "Booked for two."
        guest.is_suggested("Me and my wife", KAYAKS)
        assert "Booked for two." in guest.ask("Me and my wife", KAYAKS)
        guest.ask(KAYAK, KAYAKS)
    sent = [json.loads(body)["params"]["message"] for body in kayaks.messages]
    ids = [(message.get("contextId"), message.get("taskId")) for message in sent]
    assert ids == [(None, None), ("talk-1", "task-1"), ("talk-1", None)]


def test_a_double_click_connects_and_disconnecting_drops_only_that_agents_question(guest):
    with stranger(reply=None) as kayaks:
        guest.arrive(KAYAKS)
        guest.card(HOTEL).get_by_role("button", name="Connect").dblclick(delay=100)
        expect(guest.card(HOTEL).locator(".badge")).to_have_text("Connected")
        guest.type(KAYAK, KAYAKS)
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
        for status, words in {401: "Incorrect API key", 429: "You exceeded your quota", 500: "We broke"}.items():
            afterwards.append(JSONResponse({"error": {"message": words}}, status))
            concierge.append(afterwards[-1])
            said = guest.ask(SPA)
            assert said.startswith(f"Aria My language model answered with an error: “HTTP {status}: {words}”")
        concierge.append("It opens at 07:00.")
        afterwards.append(Frozen())
        guest.type(SPA)
        guest.sees(".thinking", "Waiting for my language model")
        guest.page.click("#stop")
        guest.sees(".notice", "You stopped that question")
