import shlex
import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path

import pytest

from tests.comparison.stored import PLANNER, store, sweep, trial, trials
from tests.support.browser import chromium
from windtunnel.core.check import Verdict
from windtunnel.core.events import EffectEvent, MessageEvent
from windtunnel.runner.comparison import compare
from windtunnel.runner.report import timelines, write_run_report, write_sweep_report
from windtunnel.runner.results.fault_map import Cell, FaultMap, Row
from windtunnel.runner.results.records import Conditions

MARKUP = "</script><!--<img src=x onerror=alert(1)><b id=injected>'\"&amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser):
    """Write the report of some runs and open it. It may log no error and ask for no other file."""
    page, noise = browser.new_page(), []
    page.on("pageerror", lambda error: noise.append(error))
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or noise.append(request.url))

    def open_report(*runs):
        if len(runs) == 1:
            write_run_report(*runs)
        else:
            write_sweep_report(Path(), runs, compare(runs))
        page.goto((runs[0].report if len(runs) == 1 else Path("report.html").resolve()).as_uri())
        return page

    yield open_report
    page.close()
    assert not noise


def story(page, selector):
    page.locator(selector).first.click()
    page.locator("dialog[open]").wait_for()
    text = page.locator("dialog").text_content()
    page.keyboard.press("Escape")
    return text


@pytest.mark.slow
def test_a_runs_report_opens_with_findings_and_leads_to_a_failures_cause(show):
    doubled = trial("it's late", passed=False, orders=2, fault="lost_reply", claims_done=True)
    run = store("my run", [*trials(3, 3), doubled])
    page = show(run)
    findings = page.inner_text("#findings")
    assert "3 of 4 trials passed: 75% (95% interval 30% to 95%" in findings
    assert "shop.order took effect twice or more in 1 of 4 trials" in findings
    assert PLANNER in findings
    assert "ordered once2 orders" in story(page, "#rows tr")
    assert page.locator(".step .name").all_text_contents() == [
        "shop.order",
        "faultlost_reply",
        "effectshop.order",
        "effect againshop.order",
    ]
    assert shlex.split(page.text_content("dialog pre"))[-3:] == ["replay", str(run.path), "it's late/0"]


@pytest.mark.slow
def test_a_step_of_the_timeline_opens_to_its_arguments(show):
    page = show(store("a", [trial()]))
    page.click("#rows tr")
    page.click(".step:has(.badge.effect) summary")
    assert '{"item": "bolt"}' in page.inner_text("dialog")


@pytest.mark.slow
def test_a_trial_that_failed_with_every_check_ticked_says_why(show):
    page = show(store("a", [trial(), trial("b", outcome="failed", error="shop.order timed out")]))
    assert "1 trial failed because the agent gave up, although the checks show" in page.inner_text("#findings")
    why = "The agent gave up, although its checks show that the work was done: shop.order timed out"
    assert page.text_content("#rows .gist") == why
    assert why in story(page, "#rows tr")


@pytest.mark.slow
def test_a_conversation_is_read_without_a_click_with_its_calls_and_the_models_remarks(show):
    policy = "Our policy is long. " * 100 + "Shall I refund it?"

    said = ["Refund R-101.", policy, "Yes.", "No."]
    record = trial(
        transcript=[{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, said, strict=True)]
    )
    call = record.events[0]
    record.events = [
        call.model_copy(update={"id": "m1", "role": "model", "remark": "Let me look."}),
        call,
        MessageEvent(at_ms=5, role="user", text="Yes."),
        call.model_copy(update={"id": "c2", "at_ms": 6, "failure": "timeout"}),
    ]
    page = show(store("a", [record]))
    page.click("#rows tr")
    page.locator("dialog[open]").wait_for()
    assert page.locator(".conversation li").all_inner_texts() == [
        "User\nRefund R-101.",
        "Agent, while working\nLet me look.",
        "Called shop.order",
        f"Agent\n{policy}",
        "User\nYes.",
        "Called shop.order (timeout)",
        "Agent\nNo.",
    ]


@pytest.mark.slow
def test_of_three_settings_the_one_that_matters_is_open_and_long_names_hide_no_outcome(show):
    arms = {
        " ".join(values): [trial("a_long_name" * 20, n, values[2] == "safe") for n in range(16)]
        for values in product(["mcp", "a2a"], ["one_model" * 12, "another"], ["none", "safe"])
    }
    page = show(*sweep("s", "protocol model recovery", arms))
    assert page.inner_text("#findings li b").strip() == "Of the 3 settings, recovery matters."
    assert page.locator("#contrasts details[open] h3").all_inner_texts() == ["recovery · 4 comparisons"]
    for width in (1200, 800, 390):
        page.set_viewport_size({"width": width, "height": 800})
        outcome = page.locator("#rows .badge").first.bounding_box()
        assert outcome["x"] + outcome["width"] < width - 40 > page.evaluate("document.body.scrollWidth") - 41


@pytest.mark.slow
def test_a_sweeps_trials_can_be_filtered_and_paged(show):
    page = show(*sweep("s", "recovery", {"none": trials(30, 150, fault="reset"), "safe": trials(149, 150)}))
    assert "recovery=safe did best" in page.inner_text("#findings")
    assert page.inner_text(".verdict").split() == ["better", "p", "<", "0.001"]
    page.click("#next")
    assert page.inner_text("#count") == "21 to 40 of 300"
    page.fill("#search", "RESET")
    page.select_option("#outcome", "failed")
    assert page.inner_text("#count") == "1 to 20 of 120"
    page.select_option("#run", label="recovery=safe")
    assert page.inner_text("#count") == "No trial matches"
    page.fill("#search", "")
    assert "✕ ordered once" in story(page, "#rows tr:has-text('a/149')")


@pytest.mark.slow
def test_markup_from_models_servers_and_users_stays_text(show):
    check = Verdict(name=MARKUP, passed=False, reason=MARKUP)
    record = trial(MARKUP, passed=False, answer=MARKUP, request=MARKUP, error=MARKUP, checks=[check], fault=MARKUP)
    record.events[0].result = MARKUP
    hostile = store("a", [record, trial()], choices={"recovery": MARKUP}, metrics={MARKUP: 1}, warnings=[MARKUP])
    for runs in ([hostile], [hostile, store("b", [record, trial()])]):
        page = show(*runs)
        assert MARKUP in page.inner_text("#findings")
        assert story(page, "#rows tr").count(MARKUP) >= 8
        assert page.locator("img, #injected").count() == 0


@pytest.mark.slow
def test_success_is_drawn_against_a_swept_fault_rate(show):
    def run(recovery, rate, passes):
        rules = [{"kind": "error", "rate": rate}] if rate else []
        options = {"choices": {"recovery": recovery}, "config": {"faults": {"rules": rules}}}
        return store(f"{recovery}{rate}", trials(passes), **options)

    cells = [("none", 0.5, 10), ("none", 0, 40), ("none", 0.1, 30), ("safe", 0.1, 40), ("safe", 0.5, 36)]
    page = show(*(run(*cell) for cell in cells))
    assert page.locator("#fault-rate circle").all_text_contents() == [
        *(f"recovery=none: {rate}%" for rate in (100, 75, 25)),
        *(f"recovery=safe: {rate}%" for rate in (100, 90)),
    ]


@pytest.mark.slow
def test_a_fault_map_speaks_of_faults_and_gives_each_cells_command(show):
    run = store("a", [trial("a", 0, fault="error"), trial("a", 1, False, fault="lost_reply", orders=2)])
    cells = {
        "error": Cell(verdict="survived", trial="a/0", command="first"),
        "lost_reply": Cell(verdict="written_twice", trial="a/1", command="second"),
    }
    fault_map = FaultMap(trial="a/0", kinds=[*cells, "crash"], rows=[Row(target="shop.order", call=1, cells=cells)])
    run.fault_map_file.write_text(fault_map.model_dump_json())
    page = show(run)
    findings = page.inner_text("#findings")
    assert "Harm in 1 of 2 cells." in findings
    assert "shop.order: after a lost reply." in page.inner_text("#what-went-wrong")
    assert "%" not in findings
    assert page.locator("button.cell").count() == 2
    assert story(page, "button.harm").endswith("'a/1'")


@pytest.mark.slow
def test_when_not_every_timeline_fits_failures_keep_theirs_and_the_page_says_so(show, monkeypatch):
    monkeypatch.setattr(timelines, "MOST_TIMELINES", 3)
    page = show(store("a", trials(4, 6)))
    assert "2 of the 2 trials that did not pass, and 1 of the 4 that did" in page.inner_text("#trials")
    held = ["Timeline" in story(page, f"#rows tr:nth-child({row + 1})") for row in range(6)]
    assert (held[:2], sum(held)) == ([True, True], 3)


@pytest.mark.slow
def test_runs_without_trials_still_get_a_page_that_says_why(show):
    skipped = store("a", [], status="skipped", reason="crash needs a process")
    others = [store(name, trials(1, 1), choices={"recovery": name}) for name in ("none", "safe")]
    for runs in ([skipped], [skipped, *others]):
        assert "crash needs a process" in show(*runs).inner_text("#findings")


@pytest.mark.slow
def test_a_repeated_write_shows_in_the_table_the_search_and_the_timeline(show):
    twice = trial("-5-degrees", orders=0)
    twice.events += [EffectEvent(at_ms=1, service="bank", operation="pay", arguments={}, observed=True) for _ in "12"]
    oracle = "These results come from an oracle."
    conditions = Conditions(has_ledger=True, observes_writes=True)
    run = store("a", [trial("a"), trial("b", orders=2), twice], conditions=conditions, planner=oracle)
    page = show(run)
    assert page.inner_text("#success td[data-label='Accepted twice']") == "33%"
    for words, found in {"done twice": "b/0", "accepted twice": "-5-degrees/0", "bank.pay": "-5-degrees/0"}.items():
        page.fill("#search", words)
        assert page.locator("#rows th").all_text_contents() == [found]
    assert oracle in story(page, "#rows tr")
    assert page.locator(".step .badge.effect, .step .badge.harm").all_text_contents() == ["accepted", "accepted again"]
    assert shlex.split(page.text_content("dialog pre"))[-3:] == [str(run.path), "--", "-5-degrees/0"]

    page.fill("#search", "")
    page.select_option("#outcome", "done twice")
    page.goto("about:blank")
    page.go_back()
    assert page.locator("#rows tr").count() == (1 if page.input_value("#outcome") else 3)


NOTHING_HIDDEN = """() => {
  const box = (element) => element.getBoundingClientRect();
  const shown = (selector, root = document) => [...root.querySelectorAll(selector)].filter((each) => box(each).width);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const outside = shown("section > .scroll td, #contrasts td, .cell").filter((each) => box(each).right > innerWidth);
  const overprinted = shown("svg").flatMap((svg) =>
    shown("text", svg).filter((a, _, all) => all.some((b) => a !== b && meet(box(a), box(b)))));
  return [...outside, ...overprinted].map((each) => each.outerHTML);
}"""


@pytest.mark.slow
def test_a_sweeps_page_has_its_warnings_and_scores_and_hides_nothing_on_a_phone(show):
    def run(rate):
        records = [trial("a", n, ms=3.0**n, orders=2, claims_done=True, scores={"trust": rate}) for n in range(9)]
        rules = [{"kind": "error", "rate": rate, "target": "registry.*"}]
        return store(str(rate), records, config={"faults": {"rules": rules}}, swept={"faults.rules.0.rate": str(rate)})

    page = show(*map(run, (0.01, 0.05, 0.1, 0.5, 1)))
    assert page.inner_text("#warnings") == "No fault fired."
    assert page.locator("#success .flag").count() == page.locator("#fault-rate .hollow").count() == 5
    assert page.locator("#scores td b").all_text_contents() == ["0.01", "0.05", "0.1", "0.5", "1"]
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(NOTHING_HIDDEN) == []

    mapped = store("map", [trial()])
    cells = {f"fault_number_{n}": Cell(verdict="written_twice", trial="a/0", command="") for n in range(15)}
    rows = [Row(target="conference_discovery.get_conference_details", call=2, cells=cells)]
    FaultMap(trial="a/0", kinds=list(cells), rows=rows).save(mapped)
    assert show(mapped).evaluate(NOTHING_HIDDEN) == []
    assert page.locator("button.cell").last.inner_text() == "W fault number 14"


def test_a_score_below_zero_has_its_zero_line_at_zero():
    run = store("a", [trial("a", repeat, scores={"profit": score}) for repeat, score in enumerate([-1, 3])])
    write_run_report(run)
    assert '<line class="zero" x1="25.0%"' in run.report.read_text()


def test_a_runs_report_does_not_wait_for_scipy():
    script = (
        "import sys, pathlib, windtunnel.runner.report as report, windtunnel.runner.results.folder as folder;"
        "report.write_run_report(folder.open_folder(pathlib.Path('a')));"
        "assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    )
    run = store("a", trials(1, 2))
    subprocess.run([sys.executable, "-c", script], check=True)
    assert run.report.exists()


def test_trials_are_streamed_and_not_held():
    write_run_report(store("warm", trials(1, 2)))
    run = store("a", trials(500, 1000, answer="words " * 3000))
    tracemalloc.start()
    try:
        write_run_report(run)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < run.trials_file.stat().st_size / 3
