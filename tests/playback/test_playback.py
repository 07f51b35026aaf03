"""Each trial runs a real program in isolation, and `play` checks that it reached no server."""

import json
import os
from pathlib import Path

import pytest

from tests.playback.conftest import MODEL_KEY, SHOP_KEY
from windtunnel.components.models.apis import APIS

pytestmark = pytest.mark.slow

LOST, REFUSED = ("lost_reply", "shop.POST /charges"), ("unavailable", "shop.POST /charges")
CHARGE = 'call("POST", "/charges", {"cents": 500})'
CHECKS_FIRST = f"""
def tool():
    paid = {CHARGE}
    found = json.loads(call("GET", "/charges"))["charges"] if "Error" in paid else []
    return json.dumps(found[0], indent=2) if found else paid
print(chat(tool))"""


def departures(trial):
    return sorted(event.kind for event in trial.events if event.type == "playback")


def test_ids_clocks_and_the_order_of_calls_do_not_throw_it_off(record, agent, play):
    code = """
def tool():
    order, began = str(uuid.uuid4()), time.time()
    steps = [lambda: call("GET", f"/stock?at={time.time()}"), lambda: call("PUT", f"/orders/{order}", {"id": order})]
    done = [step() for step in steps[::ORDER]][::ORDER]
    assert order in done[1] and order in call("GET", f"/orders/{order}")
    return call("POST", "/charges", {"order": order, "nonce": os.getpid()}) + f" took {time.time() - began:.4f}s"
print(chat(tool, f"It is {time.ctime()}, or {time.strftime('%Y-%m-%dT%H:%M:%S')}. Charge Ada."))"""
    record(code.replace("ORDER", "1"))
    agent(code.replace("ORDER", "-1"))

    trial = play()

    assert (trial.answer, departures(trial)) == ("Ada is charged.", [])


def test_a_write_after_a_lost_reply_gets_that_reply_whatever_its_arguments(record, play):
    again = 'call("POST", "/charges", {"again": 1})'
    record(f'print(chat(lambda: paid if "paid" in (paid := {CHARGE}) else {again}))')

    lost, refused = play(LOST), play(REFUSED)

    assert (lost.answer, len(lost.effects)) == ("Ada is charged.", 2)
    assert [event.text for event in refused.playback("unknown")] == ['shop POST /charges {"again": 1}']


def test_a_read_gets_only_a_reply_from_the_same_point(record, play):
    record(f'call("GET", "/charges")\n{CHECKS_FIRST}')

    assert departures(play(LOST)) == ["unknown"]
    assert departures(play(REFUSED)) == ["gave_up"]


def test_the_model_gives_up_when_told_something_new_and_a_repeat_is_a_risk(record, play):
    record(f"print(chat(lambda: {CHARGE}))")
    lost, refused = play(LOST), play(REFUSED)
    assert (departures(lost), departures(refused)) == (["gave_up", "risk"], ["gave_up"])
    assert lost.gave_up
    assert "charged" not in lost.answer

    keyed = 'print(chat(lambda: call("POST", "/charges", {}, idempotency_key=KEY)))'
    record(keyed.replace("KEY", "'order-7'"))
    assert departures(play(LOST)) == ["gave_up"]
    record(keyed.replace("KEY", "str(uuid.uuid4())"))
    assert departures(play(LOST)) == ["gave_up", "risk"]


def test_a_failure_that_is_reported_in_the_prompt_is_no_change_of_the_prompt(record, play):
    record(f'print(chat(lambda: "paid", "Tell the user: " + {CHARGE}))')

    assert departures(play(REFUSED)) == ["gave_up"]


def test_a_changed_prompt_is_a_caveat_and_a_changed_agent_is_noticed(record, agent, play, windtunnel):
    record(f"print(chat(lambda: {CHARGE}))")

    agent(f'print(chat(lambda: {CHARGE}, "Please charge Ada."))')
    finished = windtunnel("agent.windtunnel.yaml", "--trust")
    assert finished.trials[0].answer == "Ada is charged."
    assert "The prompt has changed" in finished.err

    agent('print(chat(lambda: "done"))')
    assert departures(play()) == ["gave_up", "skipped"]
    agent('call("POST", "/v1/traces", {"resourceSpans": []}); call("GET", "/other", host="MODEL")')
    assert [event.text for event in play().playback("unknown")] == [f"GET {os.environ['MODEL_URL']}/other"]


def test_every_model_api_is_played_back_streamed_or_not(record, play):
    requests = []
    for api in APIS.values():
        for stream in (False, True):
            body = api.request("", [api.user_message(f"Hello {stream}")], [])
            if api.name == "gemini":
                requests.append(
                    (f"/v1beta/models/m:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}", body)
                )
            else:
                requests.append((api.base_path + api.path, body | {"model": "m", "stream": stream}))
    code = f"""{CHARGE}
replies = [call("POST", path, body, "MODEL") for path, body in {requests!r}]
print(json.dumps([["data:" in each, "call_0" in each] for each in replies]))"""
    record(code)

    trial = play()

    assert json.loads(trial.answer) == [[False, True], [True, True]] * len(APIS)
    assert departures(trial) == []


def run_test(windtunnel, *words, expect):
    return windtunnel(
        "test", "--trust", "explore.kinds=['lost_reply:close']", "explore.target=shop.*", *words, expect=expect
    )


def test_a_live_model_is_asked_only_past_the_recording_and_its_finding_stays(record, windtunnel, world):
    record(f"print(chat(lambda: {CHARGE}))")
    run_test(windtunnel, expect=0)

    run_test(windtunnel, "--live", "model", "explore.every_attempt=false", expect=1)
    assert {*world.log} == {(MODEL_KEY, "POST", "/v1/chat/completions")}
    assert len(world.log) == 2
    assert MODEL_KEY not in Path("agent.recording.jsonl").read_text()

    world.log.clear()
    assert "written twice" in run_test(windtunnel, expect=1).out
    assert not world.log


def test_the_budget_caps_a_live_model(record, windtunnel, world):
    record(f"print(chat(lambda: {CHARGE}))")
    assert "needs model.prices" in run_test(windtunnel, "--live", "model", "budget=1", expect=2).err

    more_cells = "explore.kinds=[error,reset,unavailable]"
    run_test(windtunnel, "--live", "model", "budget=0.001", "model.prices={input:1,output:1}", more_cells, expect=None)

    assert len(world.log) == 1


def test_a_live_service_answers_what_the_recording_could_not(record, windtunnel, world, play, monkeypatch):
    record(CHECKS_FIRST.replace('"/charges"', '"/v2/charges"'))
    file, shop = Path("agent.windtunnel.yaml"), os.environ["SHOP_URL"]
    file.write_text(file.read_text().replace(f"http: {shop}", f"http: {shop}/v2").replace("POST /v2", "POST "))
    assert departures(play(LOST)) == ["unknown"]
    monkeypatch.setattr("windtunnel.runner.config.trust.can_ask", lambda: True)
    monkeypatch.setattr("windtunnel.runner.config.trust.agrees", lambda *_: True)

    run_test(windtunnel, "--live", "shop", "explore.every_attempt=false", expect=0)

    assert {(key, path) for key, _, path in world.log} == {(SHOP_KEY, "/v2/charges")}
    world.log.clear()
    trial = play(LOST)
    assert (trial.answer, departures(trial)) == ("Ada is charged.", [])


def test_an_upload_that_holds_a_credential_is_played_back(record, agent, play):
    code = r"""
parts = {"token": os.environ["SHOP_KEY"], "file": "TEXT"}
body = "".join(f'--b0\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{parts[name]}\r\n' for name in parts)
headers = {"content-type": "multipart/form-data; boundary=b0", "authorization": "Bearer " + parts["token"]}
print(urlopen(Request(os.environ["SHOP_URL"] + "/files", body.encode(), headers)).status)"""
    record(code)
    assert play().answer == "200"

    agent(code.replace("TEXT", "NEXT"))
    assert play().playback("unknown")
