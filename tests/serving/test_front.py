"""What any A2A client gets from a served agent."""

import json

import pytest

from tests.serving.support import GATE, TRIP, V1, answer, message, serving
from tests.support.experiments import TILL, purchase
from tests.support.listening import wait_until
from windtunnel.servers.fronts.a2a.front import MAX_FINISHED_BYTES, MAX_FINISHED_TASKS
from windtunnel.servers.fronts.guard import MAX_REQUEST_BYTES

SPA = "What time does the spa open?"


def test_plain_text_books_the_trip_and_the_task_can_be_read_again(conference):
    task = conference.send(TRIP, trial="plain")
    effects = conference.events("plain", "effect")
    assert [effect["operation"] for effect in effects] == ["book_flight", "book_hotel"]
    assert all(effect["result"]["reference"] in answer(task) for effect in effects)
    assert task["history"][0]["parts"] == [{"text": TRIP}]
    assert conference.rpc("GetTask", {"id": task["id"]})["result"] == task
    assert "history" not in conference.rpc("GetTask", {"id": task["id"], "historyLength": 0})["result"]
    assert conference.rpc("CancelTask", {"id": task["id"]})["error"]["code"] == -32002


def test_the_card_is_at_both_paths_and_names_the_address_that_was_used(conference):
    assert conference.http.get("/health").json()["status"] == "ok"
    for path in ("agent-card.json", "agent.json"):
        card = conference.http.get(f"/.well-known/{path}", headers={"host": "localhost:1234"}).json()
        assert [skill["id"] for skill in card["skills"]] == ["book_conference_trip"]
        assert {card["url"], *(each["url"] for each in card["supportedInterfaces"])} == {"http://localhost:1234"}
    assert card["protocolVersions"] == ["1.0"]
    behind_tls = conference.http.get("/.well-known/agent.json", headers={"x-forwarded-proto": "https"}).json()
    assert behind_tls["url"].startswith("https://")


def test_a_1_0_client_gets_a_card_without_older_fields_and_can_cache_it(conference):
    response = conference.http.get("/.well-known/agent-card.json", headers=V1)
    assert not response.json().keys() & {"url", "protocolVersion", "protocolVersions"}
    cached = {"if-none-match": response.headers["etag"]}
    assert conference.http.get(response.url, headers=V1 | cached).status_code == 304
    assert "url" in conference.http.get(response.url, headers=cached).json()


def test_streaming_goes_from_working_to_completed(conference):
    request = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message(TRIP)}}
    lines = conference.http.post("/", json=request, headers=V1).text.splitlines()
    first, artifact, last = (json.loads(line[5:])["result"] for line in lines if line.startswith("data:"))
    assert first["task"]["status"]["state"] == "TASK_STATE_WORKING"
    assert "is booked" in artifact["artifactUpdate"]["artifact"]["parts"][0]["text"]
    assert last["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


def test_version_0_3_is_answered_in_kind(concierge):
    said = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": SPA}]}
    task = concierge.rpc("message/send", {"message": said}, headers={})["result"]
    assert (task["kind"], task["status"]["state"]) == ("task", "completed")
    assert "07:00" in task["artifacts"][0]["parts"][0]["text"]
    assert concierge.rpc("tasks/get", {"id": task["id"]}, headers={})["result"] == task


def test_the_dialect_is_answered_in_kind(concierge):
    asked = {"role": "user", "parts": [{"type": "text", "text": SPA}]}
    request = {"jsonrpc": "2.0", "method": "SendMessage", "params": {"message": asked}, "id": "uuid"}
    response = concierge.http.post("/", json=request).json()
    said = {"role": "agent", "parts": [{"type": "text", "text": answer(concierge.send(SPA))}]}
    task = response["result"]
    assert response == {"jsonrpc": "2.0", "id": "uuid", "result": task}
    assert task["status"] == {"state": "completed", "message": said}
    assert [(each["role"], each["parts"]) for each in task["history"]] == [tuple(m.values()) for m in (asked, said)]
    assert concierge.rpc("GetTask", {"taskId": task["id"]}, headers={})["result"] == task
    assert concierge.rpc("CancelTask", {"taskId": task["id"]}, headers={})["error"]["code"] == -32002
    assert concierge.rpc("GetTask", {"taskId": "none"}, headers={})["error"]["code"] == -32001


def _send(**fields):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": fields})


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        ("{", V1, -32700),
        ("{", {}, -32700),
        ("{}", {"content-type": "text/plain"}, -32005),
        (b"\xff\xfe\xfd", {}, -32700),
        pytest.param("[" * 100_000, {}, -32700, id="deep"),
        ("[]", {}, -32600),
        ('"text"', {}, -32600),
        ('{"jsonrpc": "1.0", "id": 1, "method": "GetTask"}', V1, -32600),
        ('{"jsonrpc": "2.0", "id": 1, "method": "Dance"}', V1, -32601),
        ('{"jsonrpc": "2.0", "id": "\\ud800", "method": "Dance"}', V1, -32600),
        (_send(), V1, -32602),
        (_send(message=message("hi", messageId="m", parts=[])), V1, -32602),
        (_send(message=message("hi", messageId="m", parts=[{}])), V1, -32602),
        (_send(message=message("", messageId="m")), V1, -32602),
        (_send(message=message("\ud800", messageId="m")), V1, -32602),
        (_send(message=message("hi", messageId="m", parts=[{"data": {"n": float("nan")}}])), V1, -32602),
        (_send(message=message("hi", messageId="m", role="ROLE_AGENT")), V1, -32602),
        (_send(message=message("hi", messageId="m", parts=[{"raw": "aGk="}])), V1, -32005),
        (_send(message=message("hi", messageId="m", taskId="none")), V1, -32001),
        (_send(message=message("hi", messageId="m")), {"A2A-Version": "9.0"}, -32009),
        (_send(message={"role": "user"}), {}, -32602),
        (_send(message={"role": "user", "parts": "hi"}), {}, -32602),
        (_send(message={"role": "user", "parts": [3]}), {}, -32602),
        (_send(message={"role": "user", "parts": [{"type": "text", "text": 3}]}), {}, -32602),
    ],
)
def test_a_bad_request_gets_a_json_rpc_error(concierge, body, headers, code):
    response = concierge.http.post("/", content=body, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code), response.text


@pytest.mark.parametrize("chunked", [False, True])
def test_a_huge_request_is_refused(concierge, chunked):
    body = _send(message=message("x" * MAX_REQUEST_BYTES)).encode()
    response = concierge.http.post("/", content=iter([body]) if chunked else body)
    assert (response.status_code, response.json()["error"]["code"]) == (413, -32600)


def test_a_stranger_cannot_order_a_fault(concierge):
    envelope = json.dumps({"trial": "t", "crash": True, "delay": 1000})
    reply = concierge.rpc("SendMessage", {"message": message(SPA, metadata={"windtunnel/envelope": envelope})})
    assert "07:00" in answer(reply["result"]["task"])


@pytest.mark.slow
def test_cancelling_stops_the_work_and_a_second_message_does_not_repeat_it(write, tmp_path):
    plan = [{"call": "gate.wait", "with": {"name": "{{ request }}"}}, {"call": "till.buy", "with": {"count": 1}}]
    servers = {"gate": {"python": GATE}, "till": {"python": TILL}}
    with serving(
        write("gated.yaml", purchase(scenario={"plan": plan, "answer": "done"}, servers=servers)), "--trust"
    ) as served:
        doomed, spared = (served.send(name, trial=name, returnImmediately=True) for name in ("doomed", "spared"))
        wait_until(lambda: len(list(tmp_path.glob("*.began"))) == 2)
        again = served.rpc("SendMessage", {"message": message("spared", taskId=spared["id"])})
        assert again["error"]["code"] == -32004
        cancelled = served.rpc("CancelTask", {"taskId": doomed["id"]}, headers={})["result"]
        assert cancelled["status"]["state"] == "canceled"
        wait_until((tmp_path / "doomed.ended").exists)
        for name in ("doomed", "spared"):
            (tmp_path / f"{name}.go").touch()
        assert [effect["operation"] for effect in served.events("spared", "effect")] == ["buy"]
        assert [call["operation"] for call in served.events("doomed", "call")] == ["wait"]
        assert served.events("doomed", "effect") == []
        assert served.rpc("GetTask", {"id": doomed["id"]})["result"]["status"]["state"] == "TASK_STATE_CANCELED"


@pytest.mark.slow
def test_old_tasks_and_old_ledger_entries_are_forgotten(write):
    def is_known(task):
        return "result" in served.rpc("GetTask", {"id": task["id"]})

    def quote(padding=""):
        said = message('{"count": 1}', metadata={"skill": "quote", "padding": padding})
        params = {"message": said, "configuration": {"historyLength": 0}}
        return served.rpc("SendMessage", params)["result"]["task"]

    with serving("till", write("till.yaml", purchase()), "--trust", "protocol=a2a", "serve.keep_seconds=2") as served:
        said = message('{"count": 1}', metadata={"skill": "buy", "windtunnel/envelope": '{"trial": "old"}'})
        first = served.rpc("SendMessage", {"message": said})["result"]["task"]
        assert len(served.events("old", "effect")) == 1
        small = [quote() for _ in range(MAX_FINISHED_TASKS)]
        assert (is_known(first), is_known(small[0])) == (False, True)
        size = MAX_REQUEST_BYTES - 1000
        large = [quote("x" * size) for _ in range(MAX_FINISHED_BYTES // size + 1)]
        assert (is_known(large[0]), is_known(large[1])) == (False, True)
        wait_until(lambda: not served.events("old", "effect"))
