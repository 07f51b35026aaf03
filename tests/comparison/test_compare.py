import pytest

from tests.comparison.stored import store, sweep, trial, trials
from windtunnel.core.events import Attempt, CallEvent, DiscoveryEvent, Usage
from windtunnel.runner.comparison import Comparison, compare
from windtunnel.runner.results.records import Conditions

NO_FAULTS = {"faults": {"rules": []}}
SAFE = {"recovery": "safe"}


def test_only_arms_that_differ_in_one_setting_are_contrasted():
    arms = {f"{recovery} {protocol}": trials(20) for recovery in ("none", "safe") for protocol in ("mcp", "a2a")}
    contrasts = compare(sweep("s", "recovery protocol", arms)).contrasts
    assert [(each.first, each.second, *each.differs_in) for each in contrasts] == [
        (0, 1, "protocol"),
        (0, 2, "recovery"),
        (1, 3, "recovery"),
        (2, 3, "protocol"),
    ]


def test_trials_pair_by_case_and_repeat_in_whatever_order_they_ended():
    comparison = compare(sweep("s", "recovery", {"none": trials(20), "safe": reversed(trials(32))}))
    (contrast,) = comparison.contrasts
    assert (contrast.pairs, contrast.success.only_first, contrast.success.only_second) == (40, 0, 12)
    assert (contrast.success.value, contrast.success.p) == pytest.approx((0.3, 2 / 2**12))
    assert contrast.verdict == "better"
    assert Comparison.model_validate_json(comparison.model_dump_json()) == comparison


def test_a_verdict_follows_the_corrected_test():
    comparison = compare(sweep("s", "recovery", {"a": trials(20), "b": trials(26), "c": trials(23)}))
    widest = comparison.contrasts[0]
    assert widest.success.p < 0.05 < widest.success.p_holm
    assert widest.verdict == "not distinguishable"
    assert "were not distinguishable at 40 paired trials" in comparison.findings[0]


def test_findings_name_the_best_choice_its_harm_and_its_price():
    doubled = [trial("a", n, n < 24, orders=1 if n < 24 else 2, claims_done=True, ms=30) for n in range(40)]
    arms = {"none": trials(10), "retry": doubled, "safe": trials(40, ms=30, messages=5)}
    best, harm, price = compare(sweep("s", "recovery", arms)).findings
    assert "recovery=safe did best: 100% of trials passed, against 60% for retry and 25% for none" in best
    assert "lead over retry is 40 points" in best
    assert "recovery=retry did harm: shop.order took effect twice or more in 16 of 40 trials (40%)" in harm
    assert "Nothing happened twice with recovery=none or safe" in harm
    assert "5 messages against 2." in price


def test_a_choice_that_wins_only_in_some_circumstances_is_recommended_only_there():
    arms = {"none none": trials(40), "none safe": trials(40), "flaky none": trials(10), "flaky safe": trials(39)}
    best, tie, drop, _outlook = compare(sweep("s", "faults recovery", arms)).findings
    assert best.startswith("With faults=flaky, recovery=safe did best")
    assert "not distinguishable with faults=none" in tie
    assert "cut success from 100% to 25%" in drop
    assert "No drop was distinguishable with recovery=safe" in drop


def test_a_large_sweep_has_few_findings():
    arms = {
        f"{protocol} {recovery}": trials(8 + 10 * rank, ms=10 * (1 + slowness))
        for slowness, protocol in enumerate(["local", "stdio", "mcp", "a2a", "hybrid"])
        for rank, recovery in enumerate(["none", "retry", "safe", "failover"])
    }
    best, tie, _outlook = compare(sweep("s", "protocol recovery", arms)).findings
    assert "recovery=failover did best" in best
    assert "same for every value of protocol" in best
    assert "protocol=local and hybrid differ in cost: a trial takes 10 ms against 50 ms" in tie


def test_repeats_of_a_deterministic_run_count_once():
    def copies(passes):
        return [trial(f"case{case}", repeat, case < passes) for case in range(10) for repeat in range(20)]

    comparison = compare(sweep("s", "recovery", {"none": copies(9), "safe": copies(10)}, config=NO_FAULTS))
    (contrast,) = comparison.contrasts
    assert (contrast.pairs, contrast.verdict) == (10, "not distinguishable")
    assert comparison.arms[1].success.low == pytest.approx(0.7225, abs=1e-4)
    assert comparison.arms[1].success_by_faults == {0: comparison.arms[1].success}
    assert comparison.findings[0].startswith("recovery=safe always passes case9, which none always fails.")
    assert contrast.plain_verdict == "better on 1 case"
    assert any("repeats are copies" in caveat for caveat in comparison.caveats)


def test_repeats_that_disagree_or_come_from_a_language_model_are_not_copies():
    flaky = sweep("s", "recovery", {"none": trials(20), "safe": trials(40)}, config=NO_FAULTS)
    model = sweep("t", "recovery", {"a": trials(0), "b": trials(40)}, config=NO_FAULTS, planner="From gpt-4o.")
    assert [compare(runs).contrasts[0].pairs for runs in (flaky, model)] == [40, 40]


@pytest.mark.parametrize(
    ("config", "reason"),
    [({"seed": 1}, "their seeds differ"), ({"scenario": {"cases": [{"name": "a", "request": "?"}]}}, "cases differ")],
)
def test_runs_with_another_seed_or_other_cases_are_not_paired(config, reason):
    comparison = compare([store("a", trials(0)), store("b", trials(40), choices=SAFE, config=config)])
    assert [(each.verdict, each.success, each.costs) for each in comparison.contrasts] == [("not paired", None, {})]
    assert reason in comparison.findings[0]


def test_a_group_is_one_setting_and_where_results_are_kept_is_none():
    quick = store("a", trials(9), config={"recovery": {"timeout": 1, "attempts": 2}, "name": "x", "repeats": 40})
    patient = store("b", trials(9, 30), config={"recovery": {"timeout": 5, "attempts": 3}, "name": "y", "repeats": 30})
    comparison = compare([quick, patient])
    assert comparison.arms[0].label == "recovery=retry(attempts=2 timeout=1)"
    assert [(each.differs_in, each.pairs) for each in comparison.contrasts] == [(["recovery"], 30)]
    assert "only those that both have" in comparison.caveats[-1]


@pytest.mark.parametrize(
    ("named", "called"),
    [
        ({"swept": [{"servers.shop": "v1"}, {"servers.shop": "v2"}], "name": ["old", "new"]}, ["v1", "v2"]),
        ({"name": ["old", "new"], "experiment": ["a", "b"]}, ["old", "new"]),
        ({"experiment": ["over-mcp", "over-a2a"]}, ["over-mcp", "over-a2a"]),
        ({}, ["shop.args.0=v1.py", "shop.args.0=v2.py"]),
    ],
)
def test_servers_that_are_defined_in_place_go_by_the_names_that_the_user_gave(named, called):
    def run(n):
        servers = {"shop": {"command": "python", "args": [f"v{n + 1}.py"], "cwd": str(n) * 60}}
        summary = {key: values[n] for key, values in named.items()}
        return store(f"{n}/run", trials(5), choices={"servers": "custom"}, config={"servers": servers}, **summary)

    assert [arm.settings for arm in compare([run(0), run(1)]).arms] == [{"servers": each} for each in called]


def test_runs_that_differ_in_two_settings_credit_neither():
    comparison = compare([store("a", trials(5)), store("b", trials(35), choices=SAFE | {"protocol": "a2a"})])
    assert "differ in protocol and recovery, so no one setting can take the credit" in comparison.findings[0]


def test_the_absence_of_harm_is_credited_only_to_a_setting_that_changed_alone():
    changes = [SAFE, SAFE | {"protocol": "a2a"}]
    harmless = [store(f"b{index}", trials(40), choices=each) for index, each in enumerate(changes)]
    harm = compare([store("a", trials(40, orders=2)), *harmless]).findings[0]
    assert harm.endswith("Nothing happened twice with recovery=safe.")


def test_errors_count_as_not_passed_and_unfinished_runs_are_named():
    broken = store("a", trials(40, outcome="error"))
    partial = store("b", trials(10, 10), choices=SAFE, status="interrupted", planned=40)
    skipped = store("c", [], choices={"protocol": "local"}, status="skipped", reason="crash needs a process")
    comparison = compare([broken, partial, skipped])
    assert [each.unpaired for each in comparison.contrasts] == ["in every pair of trials one ended in error"]
    caveats = " ".join(comparison.caveats)
    assert "Stopped after 10 of 40 trials" in caveats
    assert "was skipped, and has no trials. crash needs a process" in caveats
    assert "40 trials ended in error, counted as not passed" in caveats
    assert "nothing to compare" in compare([skipped]).findings[0]


@pytest.mark.parametrize(
    ("count", "options", "doubts"),
    [
        (30, {}, []),
        (29, {}, ["fewer than 30 trials"]),
        (30, {"config": {"concurrency": 4}}, ["trials ran concurrently"]),
        (30, {"conditions": Conditions(parallel_jobs=True)}, ["runs shared the machine"]),
        (30, {"conditions": Conditions(harness_lag_p99_ms=200)}, ["the harness lagged"]),
    ],
)
def test_latency_from_contended_or_small_runs_is_marked(count, options, doubts):
    runs = [store("a", trials(9)), store("b", trials(9, count), **options)]
    assert compare(runs).contrasts[0].latency_doubts == doubts


def test_tokens_and_dollars_are_compared_only_where_both_arms_have_them():
    def using(tokens):
        return trials(40, usage=Usage(tokens_in=tokens, tokens_out=10, cost_usd=tokens / 1000))

    priced, free, _ = compare(
        sweep("s", "model", {"big": using(300), "small": using(100), "rules": trials(40)})
    ).contrasts
    assert (priced.costs["tokens"].value, priced.costs["cost_usd"].value) == pytest.approx((-200, -0.2))
    assert set(free.costs) == {"latency_ms", "messages"}


def test_each_moment_of_a_trial_goes_to_one_phase_however_calls_nest_and_overlap():
    def call(role, *attempts):
        made = [Attempt(number=1, at_ms=at, ms=ms, backoff_ms=pause) for at, ms, pause in attempts]
        return CallEvent(id=str(attempts), at_ms=0, role=role, service="s", operation="o", number=1, attempts=made)

    events = [
        DiscoveryEvent(at_ms=0, ms=10, mechanism="registry"),
        call("model", (2, 5, 0)),
        call("model", (10, 20, 0)),
        call("agent", (30, 60, 0)),
        call("service", (35, 10, 30), (75, 10, 0)),
        call("service", (35, 15, 0)),
    ]
    (arm,) = compare([store("a", [trial(ms=100, events=events)])]).arms
    assert arm.latency.phases == {"discovery": 10, "model": 20, "calls": 35, "backoff": 25, "other": 10}


def test_a_price_quotes_only_what_is_dearer():
    arms = {"none": trials(10, ms=100, messages=1), "safe": trials(40, ms=30, messages=5)}
    assert compare(sweep("s", "recovery", arms)).findings[1].endswith("a trial takes 5 messages against 1.")


@pytest.mark.parametrize(("parallel", "told"), [(False, True), (True, False)])
def test_a_modest_gap_in_time_is_a_finding_only_on_a_quiet_machine(parallel, told):
    runs = sweep("s", "recovery", {"none": trials(40, ms=40), "safe": trials(40, ms=55)})
    for run in runs:
        run.save(run.summary().model_copy(update={"conditions": Conditions(parallel_jobs=parallel)}))
    assert ("differ in cost" in compare(runs).findings[0]) == told


@pytest.mark.parametrize(
    ("reported", "said"), [(0, "reports no usage"), (1, "for 1 of the model's 2 replies"), (2, None)]
)
def test_replies_without_usage_are_counted_in_a_warning(reported, said):
    records = [trial("a", n, usage=Usage(tokens_in=1, tokens_out=1) if n < reported else None) for n in range(2)]
    for record in records:
        record.calls[0].role = "model"
    [arm] = compare([store("a", records)]).arms
    assert [said in each.text for each in arm.caveats if each.kind == "no_usage"] == [True] * bool(said)
