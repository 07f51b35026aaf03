"""No finding says more than the trials do, and none that matters is left out."""

import re
from itertools import product
from pathlib import Path

import pytest

from tests.comparison.stored import sweep, trial, trials
from windtunnel.core.events import EffectEvent
from windtunnel.runner.comparison import compare
from windtunnel.runner.report import write_sweep_report
from windtunnel.runner.results.records import Caveat, Conditions
from windtunnel.runner.results.tally import merged_caveats

NO_FAULTS = {"faults": {"rules": []}}


def test_an_arm_that_does_harm_is_not_called_best():
    doubled = [trial("a", n, n < 30, orders=1 if n < 25 else 2) for n in range(40)]
    comparison = compare(sweep("s", "recovery", {"none": trials(10), "retry": doubled}))
    sentence = comparison.findings[0].partition(". ")[0]
    assert sentence.startswith("recovery=retry passed most, and did harm: 75% of trials passed, against 25% for none")
    assert "shop.order took effect twice or more in 15 of 40 trials (38%)" in sentence
    assert comparison.contrasts[0].plain_verdict == "better, but more harm"


def test_a_harmless_arm_leads_one_that_passes_a_little_more_and_does_harm():
    arms = {"none": trials(10), "retry": trials(39, orders=2), "safe": trials(38)}
    assert compare(sweep("s", "recovery", arms)).findings[0].startswith("recovery=safe did well: 95%")


def test_repeated_writes_are_named_as_accepted_and_gate_a_candidate(windtunnel):
    def writes(times):
        seen = {"service": "bank", "operation": "pay", "arguments": {}, "observed": True}
        records = trials(40, orders=0)
        for record in records:
            record.events += [EffectEvent(at_ms=1, **seen) for _ in range(times)]
        return records

    safe, retry = sweep(
        "s", "recovery", {"safe": writes(1), "retry": writes(2)}, conditions=Conditions(observes_writes=True)
    )
    out = windtunnel("compare", "--fail-on-regression", safe.path, retry.path, expect=1).out
    assert "repeated a write: the server accepted the same bank.pay twice or more in 40 of 40 trials" in out
    assert "Whether it acted twice is for `state` or `audit` to show." in out
    assert "repeated_write_rate rose from 0% to 100%" in out
    assert "Accepted twice" in out
    assert "took effect" not in out


def test_a_repeat_that_the_server_is_seen_to_ignore_is_not_the_headline():
    records = trials(40, orders=0)
    for record in records:
        seen = {"service": "bank", "operation": "pay", "arguments": {}, "observed": True}
        record.events += [EffectEvent(at_ms=1, same_reply=again, **seen) for again in (False, True)]
    runs = sweep("s", "recovery", {"none": trials(10), "retry": records}, conditions=Conditions(observes_writes=True))
    first, last = compare(runs).findings
    assert first.startswith("recovery=retry did best")
    assert last.endswith("accepted in 40 trials, but the server's replies or a read of it show that it acted once.")


@pytest.mark.parametrize(("orders", "words"), [((2, 2), ["In each,"]), ((1, 2), ["In the second,"]), ((1, 1), [])])
def test_of_two_runs_that_pass_alike_each_is_charged_with_its_own_harm(orders, words):
    runs = sweep("s", "model protocol", {"a mcp": trials(40, orders=orders[0]), "b a2a": trials(39, orders=orders[1])})
    [finding] = (each for each in compare(runs).findings if "no one setting" in each)
    assert re.findall(r"In (?:each|the \w+),", finding) == words


def test_a_tie_goes_to_the_choice_that_does_no_harm_elsewhere():
    arms = {f"{faults} none": trials(5) for faults in ("flaky", "lost")}
    arms |= {"flaky retry": trials(40, ms=1, messages=1), "lost retry": trials(40, orders=2)}
    arms |= {f"{faults} safe": trials(40) for faults in ("flaky", "lost")}
    findings = " ".join(compare(sweep("s", "faults recovery", arms)).findings)
    assert ("recovery=safe did best" in findings, "recovery=retry did best" in findings) == (True, False)


def test_no_verdict_rests_on_trials_in_error():
    broken = [trial("a", n, **({"outcome": "error"} if n < 20 else {})) for n in range(40)]
    comparison = compare(sweep("s", "protocol", {"mcp": trials(40), "hybrid": broken}))
    assert [(each.pairs, each.verdict) for each in comparison.contrasts] == [(20, "not distinguishable")]
    assert "Findings and differences leave out the trials that ended in error." in comparison.caveats


def test_a_single_trial_of_someone_elses_code_proves_no_always():
    (finding,) = compare(
        sweep("s", "recovery", {"none": trials(0, 1), "safe": trials(1, 1)}, config=NO_FAULTS)
    ).findings
    assert finding.startswith("recovery=safe passed a, which none failed. Whether that is chance takes repeats=3")


def test_repeats_that_differ_in_harm_are_not_copies():
    sometimes = [trial("a", n, orders=2 if n < 39 else 1) for n in range(40)]
    (contrast,) = compare(sweep("s", "recovery", {"safe": trials(40), "retry": sometimes}, config=NO_FAULTS)).contrasts
    assert contrast.harms["duplicate_effect_rate"].only_second == 39


def test_every_setting_has_a_finding_before_any_price_does():
    keys = ["recovery", "protocol", "architecture", "model", "faults"]
    arms = {
        " ".join(f"v{bit}" for bit in bits): trials(16 if all(bits) else 0, 16, messages=2 + 4 * sum(bits))
        for bits in product((0, 1), repeat=len(keys))
    }
    findings = compare(sweep("s", " ".join(keys), arms)).findings
    for key in keys[:-1]:
        assert any(f"{key}=v1 did best" in finding for finding in findings)
    assert "going from faults=v1 to v0 cut success from 100% to 0%" in " ".join(findings)
    assert "With protocol=v1, architecture=v1, model=v1 and faults=v1, recovery=v1 did best" in " ".join(findings)
    assert not any("costs more" in finding for finding in findings)


def test_scores_have_findings_that_say_when_a_gap_may_be_chance():
    def scored(confidence, flip):
        return [trial("a", n, scores={"confidence": confidence, "luck": n % 2 if n != flip else 1}) for n in range(10)]

    sure, lucky, *_ = compare(sweep("s", "faults", {"few": scored(90, None), "many": scored(30, 0)})).findings
    assert sure == "The score confidence averaged 90 with faults=few; 30 with faults=many."
    assert lucky.endswith("0.5 with faults=few. No difference in it was distinguishable from chance.")


def test_a_large_sweep_is_compared_with_its_leader_and_corrected_for_every_pair():
    runs = sweep("s", "recovery.attempts", {str(n): trials(12 if n == 7 else 0, 12) for n in range(30)})
    comparison = compare(runs)
    assert len(comparison.contrasts) == 29
    assert all(7 in (each.first, each.second) for each in comparison.contrasts)
    assert comparison.contrasts[0].success.p_holm == 2 / 2**12 * (30 * 29 // 2)
    write_sweep_report(Path(), runs, comparison)
    assert Path("report.html").stat().st_size < 30 * 6000


def test_caveats_that_differ_only_in_their_figures_do_not_bury_a_large_sweep():
    merged = merged_caveats([(f"n={n}", [Caveat(kind="errors", text=f"{n} broke.")]) for n in range(50)])
    assert [each.text for each in merged[3:]] == [
        "For n=3: 3 broke.",
        "The like holds for 46 more runs: n=4, n=5, n=6 and 43 others.",
    ]


@pytest.mark.parametrize(
    ("holders", "runs", "scope"),
    [
        ("a", "a", ""),
        ("abc", "abc", "For each of the 3 runs: "),
        ("a", "abc", "For a: "),
        ("ab", "abc", "For each of a and b: "),
        ("abcd", "abcde", "For each of 4 of the 5 runs: "),
    ],
)
def test_a_count_that_several_runs_share_does_not_read_as_their_total(holders, runs, scope):
    caveat = Caveat(kind="errors", text="10 trials ended in error.")
    [merged] = merged_caveats([(run, [caveat] * (run in holders)) for run in runs])
    assert merged.text == scope + caveat.text


def test_the_combinations_with_the_same_verdict_include_the_one_that_is_quoted():
    tied = {("mcp", "a"), ("a2a", "b")}
    arms = {
        f"{protocol} {model} {recovery}": trials(20 if recovery == "safe" or (protocol, model) in tied else 0, 20)
        for protocol, model, recovery in product(["mcp", "a2a"], "abc", ["none", "safe"])
    }
    findings = " ".join(compare(sweep("s", "protocol model recovery", arms)).findings)
    assert "The verdict is the same in 4 of the 6 combinations of protocol and model." in findings


def test_of_three_settings_the_first_finding_says_which_matter_for_success_or_for_harm():
    arms = {
        f"{model} {protocol} {recovery}": trials(20 if recovery == "safe" else 5, 20, orders=1 + (protocol == "a2a"))
        for model, protocol, recovery in product("ab", ["mcp", "a2a"], ["none", "safe"])
    }
    assert compare(sweep("s", "model protocol recovery", arms)).findings[0] == (
        "Of the 3 settings, protocol and recovery matter. Changing only protocol moves duplicate_effect_rate by up to "
        "100 points; recovery moves success by up to 75 points. No difference in success or harm was distinguishable "
        "for model."
    )


def test_more_repeats_are_advised_to_choose_and_never_to_tell_circumstances_apart():
    assert compare(sweep("faults", "faults", {"none": trials(40), "flaky": trials(37)})).outlook is None
    arms = {"none retry": trials(40), "none safe": trials(20), "flaky retry": trials(34), "flaky safe": trials(37)}
    advice = compare(sweep("both", "faults recovery", arms)).outlook.text
    assert "tell faults=flaky recovery=safe and faults=flaky recovery=retry apart" in advice
