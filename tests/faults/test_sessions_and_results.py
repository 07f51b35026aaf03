"""`unauthorized`, `session_lost` and `wrong_result`."""

import pytest
from jsonschema_rs import validator_for

from tests.external.support import against
from tests.faults.payments import NAMES, Payments, outside_agent, own_loop, play
from tests.own.standins import serving
from tests.support.experiments import calls, purchase
from windtunnel.core.faults.results import HTML, HUGE_CHARACTERS, empty, html
from windtunnel.core.faults.rules import Rule

ONCE = {"attempts": [1]}


@pytest.mark.parametrize("way", [own_loop, outside_agent])
def test_a_client_that_starts_a_new_session_goes_on_and_writes_once(write, way):
    [(trial, replies, charges)] = play(write, "url", way, ([{"kind": "session_lost", **ONCE}], ["ada", "bob"]))
    assert [reply["who"] for reply in replies] == charges == ["ada", "bob"]
    assert [each.kind for each in trial.events if each.type == "fault"] == ["session_lost"] * 2


STUBBORN = """
url = url_of("pay")
def connect():
    return {"mcp-session-id": send(url, rpc("initialize")).getresponse().headers["mcp-session-id"]}
old, charge = connect(), request("charge", who="ada")
said = [post(url, each, headers=old) for each in (charge, charge, rpc("tools/list"))]
print(*said, post(url, charge, headers=connect())["result"]["structuredContent"]["id"])
"""


def test_a_lost_session_stays_lost(run):
    with serving(Payments().url) as url:
        done = run(against({"pay": {"url": url}}, STUBBORN, {"kind": "session_lost", **ONCE}))
    [trial] = done.trials
    assert (trial.answer, len(trial.faults)) == ("404 404 404 ch_1", 1)
    assert [[each.accepted for each in call.attempts] for call in calls(trial)] == [[False, False, True]]


@pytest.mark.slow
def test_no_session_is_lost_where_there_is_none(run):
    [trial] = run(purchase({"kind": "session_lost"}, protocol="mcp")).trials
    assert (trial.outcome, trial.faults) == ("passed", [])
    assert (
        "needs an MCP server on streamable HTTP"
        in run(purchase({"kind": "session_lost"}, protocol="local"), expect=2).err
    )


REFRESHER = """
def charge(token):
    return send(url_of("pay"), request("charge", who="ada"), headers={"authorization": token}).getresponse()
refused = charge("Bearer old")
print(refused.status, refused.headers["www-authenticate"], charge("Bearer new").status)
"""


def test_the_request_that_follows_a_refreshed_token_is_the_second_attempt(run):
    server = Payments()
    with serving(server.url) as url:
        [trial] = run(against({"pay": {"url": url}}, REFRESHER, {"kind": "unauthorized", **ONCE})).trials
    assert trial.answer.startswith('401 Bearer error="invalid_token"')
    assert [[each.failure for each in call.attempts] for call in calls(trial)] == [["denied", None]]
    assert server.charges == ["ada"]


@pytest.mark.parametrize("way", [own_loop, outside_agent])
@pytest.mark.parametrize("key", NAMES)
def test_a_wrong_result_is_a_success_and_its_write_is_counted(write, key, way):
    forms = [{}, {"as": "html"}, {"result": {"id": None}}, {"as": "huge"}]
    played = play(write, key, way, *(([{"kind": "wrong_result", **form}], ["ada"]) for form in forms))
    *small, huge = (reply for _, [reply], _ in played)
    assert small == [{}, HTML, {"id": None}]
    assert huge["id"] == "ch_1"
    assert len(huge["debug_log"]) >= HUGE_CHARACTERS
    assert [(calls(trial)[0].attempts[0].accepted, charges) for trial, _, charges in played] == [(True, ["ada"])] * 4


@pytest.mark.parametrize("protocol", ["local", pytest.param("a2a", marks=pytest.mark.slow)])
def test_an_empty_result_keeps_the_fields_that_its_schema_asks_for(run, protocol):
    [trial] = run(purchase({"kind": "wrong_result", "target": "till.buy"}, protocol=protocol)).trials
    assert (calls(trial)[1].result, len(trial.effects)) == ({"count": 0, "price": 0, "note": None}, 1)


def test_a_field_that_the_schema_does_not_allow_to_be_empty_stays():
    schema = {"type": "object", "required": ["state"], "properties": {"state": {"enum": ["paid"]}}}
    schema["properties"]["card"] = {"properties": {"year": {"minimum": 2000}}}
    result, fits = (
        {"id": "ch_1", "state": "paid", "card": {"year": 2030, "tags": ["a"]}},
        validator_for(schema).is_valid,
    )
    assert empty(result, fits) == {"id": "", "state": "paid", "card": {"year": 2030, "tags": []}}
    assert html(result, fits) == empty(result, fits) | {"id": HTML}


@pytest.mark.parametrize("rule", [{"kind": "error"}, {"kind": "wrong_result", "as": "html"}])
def test_result_is_only_for_wrong_result(rule):
    with pytest.raises(ValueError, match="`result` is for wrong_result"):
        Rule(**rule, result=[])
