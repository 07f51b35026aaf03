"""What users of other tools report of real servers."""

import re
import shlex
from pathlib import Path

import psutil
import pytest

from tests.own.awkward import LONG, NAMES, TRIP
from tests.own.support import awkward, one_call
from tests.support.experiments import calls
from tests.support.listening import wait_until
from tests.support.model import loopback_model


def test_a_plan_and_a_fault_can_name_a_dotted_tool(run):
    faults = {"rules": [{"kind": "error", "target": "a.trip.book", "attempts": [1]}]}
    [trial] = run(one_call({"a": awkward()}, "a.trip.book", {"leg": {"to": "Graz"}}, faults=faults)).trials
    assert (trial.outcome, trial.answer["tool"], len(trial.faults)) == ("passed", "trip.book", 1)


def test_a_model_reaches_each_tool_of_two_servers_under_a_legal_name_of_its_own(run):
    def think(chat):
        wanted = [name for name in chat.tools if re.search("search|trip|find", name)]
        return "Done." if chat.results else [(name, {"leg": {"to": "Graz"}}) for name in wanted]

    with loopback_model(think) as model:
        [trial] = run(one_call({"a": awkward("a"), "b c": awkward("b c")}, "a.search"), *model.options).trials
    offered = model.seen[0].tools
    assert len(set(offered)) == 2 * len(NAMES)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in offered)
    tools = ["search", "trip.book", "trip_book", f"{LONG}cheap", f"{LONG}fast"]
    reached = [(result["quirks"][0], result["tool"]) for result in model.seen[-1].results]
    assert reached == [(server, tool) for server in ("a", "b c") for tool in tools]
    assert [(call.service, call.operation) for call in calls(trial)] == reached


def test_a_schema_keeps_only_its_circular_references_and_always_has_properties(run):
    def think(chat):
        book = chat.tools[NAMES.index("trip.book")]
        return "Done." if chat.results else [(book, {"leg": {"to": "A", "then": leg}}) for leg in ({}, {"to": "B"})]

    with loopback_model(think) as model:
        run(one_call({"a": awkward()}, "a.search"), *model.options)
    search, book, *_ = (tool["function"]["parameters"] for tool in model.seen[0].body["tools"])
    assert search == {"type": "object", "properties": {}}
    assert (book["properties"], book["$defs"]) == ({"leg": TRIP["$defs"]["Leg"]}, TRIP["$defs"])
    broken, whole = model.seen[-1].results
    assert 'leg: then: "to" is a required property' in broken
    assert whole["arguments"]["leg"]["then"] == {"to": "B"}


@pytest.mark.parametrize("quirk", ["pages", "same-cursor", "endless", "banner", "spinner"])
def test_the_last_tool_is_found_and_called(run, quirk):
    [trial] = run(one_call({"a": awkward(quirk)}, f"a.{NAMES[-1]}", {"name": "NOTHING"})).trials
    assert trial.answer.startswith("unset")


def test_the_child_that_a_wrapper_leaves_behind_ends_with_the_run(run):
    server = awkward()
    script = f"trap '' TERM HUP; sleep 600 & echo $! > left; {shlex.join([server['command'], *server['args']])}"
    assert run(one_call({"a": {"command": "sh", "args": ["-c", script]}}, "a.search")).metrics["success_rate"] == 1

    def is_gone():
        try:
            return psutil.Process(int(Path("left").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone, 10)


def test_a_server_that_exits_mid_call_fails_that_trial_and_is_back_for_the_next(run):
    first, second = run(one_call({"a": awkward()}, "a.die_once", repeats=2, recovery="none")).trials
    assert (first.outcome, second.outcome) == ("failed", "passed")
    assert "exited with status 1" in first.error
    assert "the disk is on fire" in first.error


def test_a_retry_reaches_the_server_that_was_started_again(run):
    [trial] = run(one_call({"a": awkward()}, "a.die_once")).trials
    assert [attempt.failure for attempt in calls(trial)[0].attempts] == ["disconnected", None]


def test_images_and_resources_become_short_text(run):
    [trial] = run(one_call({"a": awkward()}, "a.media")).trials
    lines = ["[image/png, 300 bytes]", "[audio/wav, 2 bytes]", "a note", "[resource notes://2]", "[resource notes://3]"]
    assert trial.answer.splitlines() == lines


def test_checks_see_all_of_a_huge_result_and_the_model_and_the_record_only_its_start(run):
    size = 20_000_000
    experiment = one_call({"a": awkward()}, "a.big", holds=f"calls[0].result | length == {size}")
    with loopback_model(lambda chat: "Done." if chat.results else chat.call("big", size=size)) as model:
        finished = run(experiment, *model.options, "recovery.timeout=60")
    assert finished.metrics["success_rate"] == 1
    assert model.seen[-1].results[0].endswith("[19,900,000 more characters]")
    assert sum(path.stat().st_size for path in finished.folder.path.iterdir()) < size / 10


def test_a_result_over_the_limit_fails_its_trial_and_says_why(run):
    experiment = one_call({"a": awkward()}, "a.big", {"size": 65 * 2**20}, recovery="none")
    [trial] = run(experiment, "recovery.timeout=60").trials
    assert trial.outcome == "failed"
    assert "over the limit of 64 MiB" in trial.error


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"command": "python", "args": ["-c", "exit('SHOP_DB is not set')"]}, "SHOP_DB is not set"),
        ({"command": "python", "args": ["missing.py"]}, "missing.py"),
        ({"command": "no-such-program"}, "can't run no-such-program"),
        ({"command": "python server.py"}, "put the arguments in args"),
        ({"command": "sh", "args": ["-c", "echo Usage: serve --stdio; exit 3"]}, "Usage: serve --stdio"),
        ({"command": "python", "cwd": "nowhere"}, "nowhere"),
    ],
)
def test_a_server_that_fails_to_start_is_reported_in_its_own_words(windtunnel, write, server, said):
    file = write("a.yaml", one_call({"a": server}, "a.search"))
    error = windtunnel(file, "--trust", expect=2).err
    assert "The server a did not start" in error
    assert said in error


@pytest.mark.slow
def test_a_server_that_never_answers_is_reported_in_its_own_words(run, monkeypatch):
    monkeypatch.setattr("windtunnel.components.protocols.mcp.session.SILENCE_SECONDS", 3)
    server = {"command": "sh", "args": ["-c", "echo Waiting for a sign-in >&2; sleep 600"]}
    error = run(one_call({"a": server}, "a.search"), expect=2).err
    assert "did not answer MCP" in error
    assert "Waiting for a sign-in" in error
