import json
import re
from pathlib import Path
from uuid import uuid4

import pytest
from junitparser import JUnitXml

from tests.comparison.stored import PLANNER, store, sweep, trial, trials
from windtunnel.core.events import Attempt, CallEvent, EffectEvent
from windtunnel.runner.results.effects import assess
from windtunnel.runner.results.records import Conditions

GATE = ("compare", "--fail-on-regression", "old", "new")


def test_compare_prints_its_findings_and_writes_a_report(windtunnel):
    store("old", trials(10))
    store("new", trials(30), choices={"recovery": "safe"})
    out = windtunnel("compare", "old", "new").out
    assert "recovery=safe did best" in out
    assert PLANNER in out
    report = Path(re.search(r"^Report: (.+)$", out, re.MULTILINE)[1])
    assert report.parent.parent == Path("logs/comparisons").resolve()
    assert {file.name for file in report.parent.iterdir()} == {"report.html", "comparison.json"}


def test_names_reach_the_terminal_as_text(windtunnel):
    sweep("s", "recovery", {"[/red]:smile:": trials(10), "\x1b[2J\x9b": trials(30)})
    out = windtunnel("compare", "s").out
    assert "[/red]:smile:" in out
    assert not {"\x1b", "\x9b"} & set(out)


def test_one_run_is_nothing_to_compare(windtunnel):
    store("old", trials(10))
    assert "two different runs" in windtunnel("compare", "old", "old", expect=2).err


@pytest.mark.parametrize(
    ("passes", "status", "words"),
    [(20, 1, "success_rate fell from 90% to 50%"), (34, 0, "is too small to judge it"), (40, 0, "No regression")],
)
def test_the_gate_fails_on_a_drop_beyond_chance(windtunnel, passes, status, words):
    store("old", trials(36))
    store("new", trials(passes), choices={"recovery": "none"})
    assert words in windtunnel(*GATE, expect=status).out


def test_the_gate_fails_on_new_harm_that_no_check_noticed(windtunnel):
    store("old", trials(40))
    store("new", trials(40, orders=2))
    assert "duplicate_effect_rate rose from 0% to 100%" in windtunnel(*GATE, "--junit", "out.xml", expect=1).out
    document = JUnitXml.fromfile("out.xml")
    [[[failure]]] = list(document)[2:]
    assert document.failures == 1
    assert "duplicate_effect_rate rose" in failure.message


@pytest.mark.parametrize("repeats", [1, 2, 3, 40])
def test_harm_that_the_baseline_never_did_fails_at_once_and_is_said_first(windtunnel, repeats):
    store("old", trials(repeats, repeats))
    store("new", [trial("a", n, orders=2 if n == 0 else 1) for n in range(repeats)])
    out = windtunnel(*GATE, expect=1).out
    [stored] = Path("logs").glob("**/comparison.json")
    for first in (out, json.loads(stored.read_text())["findings"][0]):
        assert first.startswith("Regression: duplicate_effect_rate rose from 0% to")


def writing(*effects, of=4, **fields):
    """Trials in which a server with no ledger is seen to accept these."""
    records = trials(of, of, orders=0, **fields)
    for record in records:
        seen = {"at_ms": 1, "service": "bank", "arguments": {}, "observed": True}
        record.events += [EffectEvent(**seen, **{"identity": each["operation"]} | each) for each in effects]
    return records


PAY, NOTE = {"operation": "pay"}, {"operation": "note"}
UNCLEAR = PAY | {"identity": "another", "doubt": "bank.pay differs in memo."}


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        (writing(NOTE, NOTE, PAY), writing(NOTE, PAY, PAY), 1, "at bank.pay. The baseline never did that"),
        (writing(PAY, of=2), [*writing(PAY)[:3], writing(PAY, PAY)[3]], 1, "from 0% to 25%"),
        (writing(PAY, PAY), writing(PAY, PAY), 0, "No regression found"),
        (writing(PAY, PAY), writing(PAY), 0, "No regression found"),
        (writing(PAY), writing(PAY, UNCLEAR), 3, "differs in memo"),
        (writing(PAY, UNCLEAR), writing(PAY, UNCLEAR), 0, "No regression found"),
        (writing(PAY, UNCLEAR), writing(PAY, PAY), 3, "the baseline may have done so too"),
        ([*writing(PAY)[:3], writing(PAY, UNCLEAR)[3]], writing(PAY, PAY), 1, "from 0% to 100%"),
        ([*writing(PAY)[:3], writing(PAY, PAY)[3]], writing(PAY, PAY), 3, "4 paired trials is too small"),
        (writing(PAY), writing(), 3, "the run saw no write"),
        (writing(), writing(), 0, "No regression found"),
        (trials(3, 3), trials(0, 3), 3, "success_rate fell from 100% to 0%"),
        (trials(2, 4), trials(2, 4, claims_done=True), 3, "the baseline did not measure it"),
    ],
)
def test_the_gate_passes_only_on_evidence(windtunnel, old, new, status, words):
    for name, records in (("old", old), ("new", new)):
        store(name, records, conditions=Conditions(observes_writes=True))
    assert words in windtunnel(*GATE, expect=status).out


def test_the_gate_fails_when_the_same_failures_are_now_hidden(windtunnel):
    store("old", trials(20, claims_done=False))
    store("new", trials(20, claims_done=True))
    assert "false_claim_rate rose from 0% to 50%" in windtunnel(*GATE, expect=1).out


def test_every_run_that_did_harm_is_named(windtunnel):
    sweep("s", "protocol", {"mcp": trials(40, orders=2), "a2a": trials(40, orders=2), "local": trials(40)})
    assert re.search("protocol=mcp did harm: .* So did protocol=a2a\\.", windtunnel("compare", "s").out)


@pytest.mark.parametrize(("repeats", "ours", "status"), [(1, True, 1), (3, False, 1), (1, False, 3), (2, False, 3)])
def test_one_broken_case_is_a_regression_only_where_chance_is_ruled_out(windtunnel, repeats, ours, status):
    for name, broken in (("old", None), ("new", "nuts")):
        records = [trial(case, repeat, case != broken) for case in ("bolts", "nuts") for repeat in range(repeats)]
        store(name, records, config={"faults": {"rules": []}}, conditions=Conditions(self_contained=ours))
    out = windtunnel(*GATE, expect=status).out
    assert "nuts passed in the baseline and failed in the candidate" in out
    assert ("may be chance" in out, "always passes nuts" in out) == (status == 3, status == 1)


@pytest.mark.parametrize(
    ("records", "options", "reason"),
    [
        (trials(40), {"config": {"seed": 1}}, "seeds differ"),
        ([trial("other")], {}, "cases differ"),
        (trials(5, 5), {"status": "interrupted", "planned": 40}, "interrupted, with 5 of 40 trials"),
        ([], {"status": "skipped"}, "skipped"),
    ],
)
def test_a_gate_that_cannot_pair_its_runs_is_an_error(windtunnel, records, options, reason):
    store("old", trials(40))
    store("new", records, **options)
    assert reason in windtunnel(*GATE, expect=2).err


def test_a_baseline_that_broke_cannot_let_a_candidate_pass(windtunnel):
    store("old", trials(0, outcome="error"))
    store("new", trials(3))
    assert "No verdict" in windtunnel(*GATE, expect=3).out


def test_sweeps_are_gated_run_by_run(windtunnel):
    sweep("old", "recovery", {"none": trials(10), "safe": trials(40)})
    sweep("new", "recovery", {"safe": trials(25), "none": trials(10)})
    assert re.findall("Regression: (.+) from", windtunnel(*GATE, expect=1).out) == [
        "success_rate fell with recovery=safe"
    ]
    sweep("fewer", "recovery", {"none": trials(10)})
    assert "counterpart" in windtunnel(*GATE[:3], "fewer", expect=2).err


def charging(first, second, *, is_old):
    """A charge whose reply is lost, and a second, as the last release stored them or as today's does."""
    where = {"service": "pay", "operation": "POST /charges"}
    failures = ("disconnected", None)
    record = trial(orders=0, closing_status="failed", answer="Status: failed", is_assessed=False)
    record.events = []
    for n, (arguments, failure) in enumerate(zip((first, second), failures, strict=True)):
        attempt = Attempt(number=1, at_ms=n * 500, ms=1, accepted=True, failure=failure)
        timing = {"id": f"c{n}", "at_ms": n * 500, "ms": 1, "number": n + 1, "attempts": [attempt]}
        record.events.append(CallEvent(role="service", writes=True, arguments=arguments, **timing, **where))
        record.events.append(EffectEvent(at_ms=n * 500 + 1, arguments=arguments, observed=True, **where))
    record.effects = [event for event in record.events if event.type == "effect"]
    if not is_old:
        assess(record, {})
        record.claims_failed = True
    return [record]


@pytest.mark.parametrize(("is_identical", "status", "words"), [(False, 0, "No regression"), (True, 3, "idempotency")])
def test_an_older_releases_baseline_is_judged_by_todays_rules(windtunnel, is_identical, status, words):
    first, second = ({"body": {"cents": 500, "request_id": str(uuid4())}} for _ in range(2))
    for name in ("old", "new"):
        records = charging(first, first if is_identical else second, is_old=name == "old")
        config = {"servers": {"pay": {"http": "https://pay.test"}}}
        store(name, records, config=config, conditions=Conditions(observes_writes=True))
    out = windtunnel(*GATE, expect=status).out
    assert words in out
    assert re.search(r"run=baseline +1 +100% .* 100% +100%", out)
