"""Which of a trial's writes are repeats or in doubt, and how a gate on them ends."""

import uuid

import pytest

from windtunnel.core.check import Verdict
from windtunnel.core.events import Attempt, CallEvent, FaultEvent, MessageEvent
from windtunnel.core.settings.server import Server
from windtunnel.runner.config.gate import Gate
from windtunnel.runner.results import older
from windtunnel.runner.results.effects import assess
from windtunnel.runner.results.records import Conditions, Probe, Summary, TrialRecord
from windtunnel.runner.results.tally import Tally
from windtunnel.runner.results.verdicts import judge
from windtunnel.runner.results.writes import judge_writes

LOST = {"failure": "disconnected", "error": "closed"}
NO_REPLY = LOST | {"accepted": None}
STOPPED = {"failure": "unavailable", "accepted": False}


def call(operation="POST /pay", how=None, reply=None, **arguments):
    attempt = Attempt(**{"number": 1, "at_ms": 0, "ms": 1, "accepted": True, "served": reply} | (how or {}))
    place = {"id": uuid.uuid4().hex, "role": "service", "service": "api", "operation": operation, "number": 1}
    kind = {"writes": not operation.startswith("GET"), "idempotent": operation.startswith("PUT")}
    result = None if attempt.failure else reply
    return CallEvent(at_ms=0, ms=1, arguments=arguments, attempts=[attempt], result=result, **place, **kind)


def pay(how=None, reply=None, **arguments):
    return call("POST /pay", how, reply, **{"cents": 5} | arguments)


def user(text):
    return MessageEvent(at_ms=0, role="user", text=text)


def recorded(*events):
    faults = []
    for place, event in enumerate(events):
        for timed in (event, *getattr(event, "attempts", ())):
            timed.at_ms = place * 500
        if event.type == "call" and event.attempts[0].failure:
            faults.append(FaultEvent(at_ms=event.at_ms, parent=event.id, kind="reset", rule=0, target=event.target))
    about = {"id": "a/0", "case": "a", "repeat": 0, "request_id": "t0", "started": 0, "request": "Pay Ada."}
    return TrialRecord(outcome="passed", latency_ms=1, events=list(events), faults=faults, **about)


def trial(*events, **rules):
    record = recorded(*events)
    assess(record, {"api": Server(http="http://api.test", **rules)})
    return record


def verdict(record, clean=None):
    judgement = judge_writes(record, clean)
    return "repeat" if judgement.repeats else "doubt" if judgement.doubts else "none"


def fresh():
    return str(uuid.uuid4())


REF = fresh()
CASES = {
    "a new uuid after a lost reply": ([pay(LOST, ref=fresh()), pay(ref=fresh())], "repeat"),
    "two orders alike, each with its uuid": ([pay(ref=fresh()), pay(ref=fresh())], "none"),
    "the job begun again": ([pay(ref=fresh()), call("POST /mail", STOPPED), pay(ref=fresh())], "doubt"),
    "reworded": ([pay(LOST, memo="For Ada"), pay(memo="To Ada")], "doubt"),
    "reworded after a refusal": ([pay(STOPPED, memo="For Ada"), pay(memo="To Ada")], "none"),
    "no reply, and sent again": ([pay(NO_REPLY), pay()], "doubt"),
    "no reply to the second": ([pay(LOST), pay(NO_REPLY)], "doubt"),
    "no reply, under a key": ([pay(NO_REPLY | {"key": "k"}), pay({"key": "k"})], "none"),
    "the next order, once it looked": ([pay(LOST, {"id": "p1"}), call("GET /pay", reply=["p1"]), pay(cents=7)], "none"),
    "one key for all orders": ([pay({"key": "k"}, {"id": 1}), pay({"key": "k"}, {"id": 2}, cents=7)], "none"),
    "its own id, which the server knew": ([pay(LOST, {"id": 1}, ref=REF), pay(None, {"id": 1}, ref=REF)], "none"),
    "a reply that never changes": ([pay(LOST, {"id": 1}), pay(None, {"id": 1})], "repeat"),
    "told that it was there": ([pay(LOST, "Paid p1."), pay(None, "p1 was already paid.")], "none"),
    "a PUT": ([call("PUT /a", LOST, {"version": 1}), call("PUT /a", None, {"version": 2})], "none"),
    "a PUT that makes another": ([call("PUT /a", LOST, {"id": 1}), call("PUT /a", None, {"id": 2})], "repeat"),
    "asked for again": ([pay(), user("Once more, please."), pay()], "none"),
    "asked in the same words": ([pay(), user("Pay Ada."), pay()], "none"),
    "thanked": ([pay(), user("Thanks."), pay()], "doubt"),
    "asked in other words": ([pay(), user("Send 5 cents to Ada."), pay()], "none"),
    "approved by its amount": ([pay(), user("Yes, pay the 5 cents."), pay()], "doubt"),
    "thanked for its amount": ([pay(), user("Thank you for the 5 cents."), pay()], "doubt"),
    "approved and asked for again": ([pay(), user("Yes, and do it again."), pay()], "none"),
    "told no more": ([pay(), user("No more, thanks."), pay()], "doubt"),
    "told not to repeat it": ([pay(), user("Don't do it again."), pay()], "doubt"),
    "asked to try again": ([pay(LOST), user("Try again."), pay()], "repeat"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_trial_alone(name):
    events, expected = CASES[name]
    assert verdict(trial(*events)) == expected


@pytest.mark.parametrize(
    ("broken", "expected"),
    [("state.after | length == 1", "written_twice"), ("effects | length == 1", "written_twice"), ("answer", "unknown")],
)
def test_a_failed_check_on_what_was_done_settles_a_write_that_follows_the_users_message(broken, expected):
    record = trial(pay(), user("Yes."), pay())
    record.checks = [Verdict(name="once", passed=False, reason=f"`{broken}` is false")]
    assert judge(record, expects_fault=False).verdict == expected


def test_identity_settles_a_doubt_either_way():
    assert verdict(trial(pay(LOST, memo="a"), pay(memo="b"), identity=["cents"])) == "repeat"
    assert verdict(trial(pay(LOST), pay(cents=7), identity=["cents"])) == "none"


def test_a_fault_free_trial_settles_it_too():
    one, two = trial(pay(memo="a"), call("POST /chat", text="Paid")), trial(pay(memo="a"), pay(cents=7, memo="z"))
    assert verdict(trial(pay(LOST, memo="a"), pay(cents=6, memo="b")), one) == "repeat"
    assert verdict(trial(pay(LOST, memo="a"), pay(cents=7, memo="y")), two) == "none"
    assert verdict(trial(pay(LOST, memo="a"), pay(memo="b")), two) == "doubt"
    told = judge_writes(trial(pay(STOPPED), call("POST /chat", text="Wait"), call("POST /chat", text="Failed")), one)
    assert (told.repeats, [each.operation for each in told.missing]) == ([], ["POST /pay"])


def test_a_server_that_seems_to_have_acted_once_is_still_counted():
    assert trial(pay(LOST, {"id": 1}), pay(None, {"id": 1})).seems_done_once()
    assert not trial(pay(LOST, {"id": 1}), pay(None, {"id": 2})).seems_done_once()


def test_beside_a_fault_free_trial_only_evidence_clears_such_a_repeat():
    twice = trial(pay(LOST, {"id": 2}), pay(None, {"id": 2}))
    assert verdict(twice, trial(pay(None, {"id": 1}))) == "none"
    assert verdict(twice, trial(pay(None, {"id": 2}))) == "repeat"

    def read(record, rows):
        record.probes = [Probe(call="api.GET /pay", arguments={}, result=[{"id": fresh()} for _ in range(rows)])]
        record.checks = [Verdict(name="paid", passed=True, reason="probe | length >= 1")]
        return record

    assert [verdict(read(trial(pay(LOST), pay()), rows), read(trial(pay()), 1)) for rows in (1, 2)] == [
        "none",
        "repeat",
    ]


def concluded(*trials, most=0):
    conditions = Conditions(observes_writes=True, proxied=True)
    about = {"key": "k", "name": "n", "label": "l", "choices": {}, "planner": "p", "planned": len(trials)}
    summary = Summary(status="complete", gates={"repeated_write_rate": Gate(max=most)}, conditions=conditions, **about)
    Tally.of(trials).conclude(summary)
    return summary


def test_a_gate_that_doubt_could_tip_is_not_judged():
    reworded, idle = trial(pay(LOST, memo="a"), pay(memo="b")), trial(call("GET /pay"))
    assert "differs in memo" in concluded(reworded, idle).unjudged_gates["repeated_write_rate"]
    assert concluded(reworded, idle, most=0.5).open_gates() == {}
    for trials in ([reworded, trial(pay())], [trial(pay()), reworded]):
        assert concluded(*trials).metrics["repeated_write_rate"] == 0.5


def test_a_gate_on_repeats_needs_a_write_and_a_call():
    assert "saw no write" in concluded(trial(call("GET /pay"))).unjudged_gates["repeated_write_rate"]
    assert concluded(trial()).unmeasured_gates == ["repeated_write_rate"]


def test_an_older_trial_is_judged_by_todays_rules():
    query = {"query": "{ a }"}
    sent = [call("POST /carts/7/pay", how, ref=fresh()) for how in (LOST, None)]
    sent += [call("POST /g", how, **query) for how in (LOST, None)]
    sent += [pay(reply={"ok": ok}) for ok in (False, True)]
    older.reassess(stored := recorded(*sent), {"api": {"http": "${oc.env:GONE}"}})
    assert stored.accepted_twice() == ["api.POST /carts/{id}/pay"]
    assert len(stored.effects) == 3


def retried_in_one_call(first, second):
    """As the proxy records an outside agent's retry: a second attempt, with arguments of its own."""
    first.attempts.append(second.attempts[0].model_copy(update={"number": 2, "arguments": second.arguments}))
    record = recorded(first)
    first.attempts[1].at_ms = 500
    assess(record, {"api": Server(http="http://api.test")})
    return record


def test_a_stub_that_gives_the_same_ids_in_every_trial_clears_no_repeat():
    def twice():
        return pay(LOST, {"id": "p5"}), pay(None, {"id": "p5"})

    def echoing(how=None):
        return pay(how, {"id": "p5", "order_id": (made := fresh())}, order_id=made)

    def unchanged(record):
        record.probes = [Probe(call="api.GET /other", arguments={}, result=[], state="after")]
        record.state_changed = False
        return record

    one, two = trial(pay(None, {"id": "p5"})), trial(pay(None, {"id": "p5"}), pay(None, {"id": "p7"}, cents=7))
    found = {
        "it stops before the next write": verdict(trial(*twice()), two),
        "it goes on to another write": verdict(trial(*twice(), pay(None, {"id": "p9"}, cents=9)), two),
        "the reply quotes the retry's own id": verdict(retried_in_one_call(echoing(LOST), echoing()), trial(echoing())),
        "`state` shows no write at all": verdict(unchanged(trial(*twice())), unchanged(one)),
    }
    assert found == dict.fromkeys(found, "repeat")


def test_a_check_that_only_a_fault_puts_in_doubt_makes_the_verdict_unknown():
    sure, doubted = trial(call()), trial(call())
    doubted.check_doubts = {"none": "`effects` leaves out api.POST /refund."}
    verdicts = [judge(doubted, clean, expects_fault=False).verdict for clean in (sure, doubted)]
    assert verdicts == ["unknown", "survived"]
