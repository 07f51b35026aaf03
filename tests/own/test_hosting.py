"""A user's own Python service gets the same, true numbers on every protocol."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.own.support import one_call
from tests.support.experiments import calls
from windtunnel.core.usercode.threads import sharing_sqlite

HEAD = """import asyncio, os, sqlite3, time
from windtunnel import Refusal, Service
service = Service("Pays.")
def paid():
    with open("payments", "a") as file:
        file.write("x")
"""


@pytest.fixture
def paying(run, write):
    def start(code, *words, holds="effects | length == 1", **settings):
        servers = {"bank": {"python": str(write("bank.py", HEAD + code))}}
        return run(one_call(servers, "bank.pay", holds=holds, **settings), *words)

    return start


def payments():
    return len(Path("payments").read_text())


def caveats(finished):
    return {caveat.kind: caveat.text for caveat in finished.summary.caveats}


OUTLASTS = """
@service.operation(writes=True)
{} pay() -> str:
    paid()
    {}.sleep(0.5)
    return "paid"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "code"),
    [
        ("local", OUTLASTS.format("async def", "await asyncio")),
        ("local", OUTLASTS.format("def", "time")),
        pytest.param("mcp", OUTLASTS.format("async def", "await asyncio"), marks=pytest.mark.slow),
        pytest.param("mcp", OUTLASTS.format("def", "time"), marks=pytest.mark.slow),
        pytest.param("a2a", OUTLASTS.format("def", "time"), marks=pytest.mark.slow),
    ],
    ids=["local-async", "local-plain", "mcp-async", "mcp-plain", "a2a-plain"],
)
def test_a_write_that_outlasts_the_timeout_times_out_and_is_in_the_ledger(paying, protocol, code):
    sweep = {"recovery": ["retry", "safe"]}
    arms = paying(code, f"protocol={protocol}", "recovery.timeout=0.2", sweep=sweep).arms
    [retried], [safe] = (list(arms[name].trials()) for name in sweep["recovery"])
    assert [attempt.failure for attempt in calls(retried)[0].attempts] == ["timeout"] * 3
    assert (len(retried.effects), len(safe.effects), payments()) == (3, 1, 4)
    assert [arms[name].summary().metrics["duplicate_effect_rate"] for name in sweep["recovery"]] == [1, 0]


@pytest.mark.parametrize(
    ("ending", "protocol", "recovery", "made", "why"),
    [
        ("raise KeyError('receipt')", "local", "retry", 3, "it raised KeyError"),
        ("raise KeyError('receipt')", "local", "safe", 1, "it raised KeyError"),
        ("await asyncio.Event().wait()", "local", "safe", 1, "it did not finish"),
        pytest.param("os._exit(1)", "mcp-stdio", "safe", 1, "it did not finish", marks=pytest.mark.slow),
    ],
)
def test_a_write_that_never_ends_well_is_of_unknown_outcome(paying, monkeypatch, ending, protocol, recovery, made, why):
    monkeypatch.setattr("windtunnel.runner.execution.trials.trial.SETTLE_SECONDS", 0.1)
    code = f"@service.operation(writes=True)\nasync def pay():\n    paid()\n    {ending}"
    finished = paying(
        code, f"protocol={protocol}", f"recovery={recovery}", f"recovery.timeout={0.1 if 'wait' in ending else 5}"
    )
    [trial] = finished.trials
    assert (trial.outcome, trial.effects, payments()) == ("failed", [], made)
    assert len([event for event in trial.events if event.type == "effect" and event.unknown]) == made
    assert finished.metrics["duplicate_effect_rate"] == 0
    assert f"bank.pay: {why}" in caveats(finished)["unknown_writes"]


def test_a_refused_write_is_no_effect_of_any_kind(paying):
    finished = paying("@service.operation(writes=True)\ndef pay():\n    raise Refusal('no funds')", "protocol=local")
    assert [event for event in finished.trials[0].events if event.type == "effect"] == []


def test_operations_that_block_run_side_by_side(paying):
    code = (
        "import threading\nall_in = threading.Barrier(8)\n@service.operation()\ndef pay():\n    return all_in.wait(20)"
    )
    finished = paying(code, "protocol=local", "recovery.timeout=30", holds="true", repeats=8, concurrency=8)
    assert sorted(trial.answer for trial in finished.trials) == [*range(8)]


def test_a_connection_that_was_opened_on_loading_works_in_a_plain_operation(paying):
    code = "db = sqlite3.connect(':memory:')\n"
    code += "@service.operation()\ndef pay():\n    return db.execute('select 7').fetchone()[0]"
    assert paying(code, "protocol=local", holds="answer == 7").metrics["success_rate"] == 1


def test_no_module_of_the_users_keeps_its_state_from_one_arm_to_the_next(paying, write):
    for name in ("early.py", "late.py", "package/inner.py"):
        write(name, "seen = []")
    code = """import early
from package import inner
seen = []
@service.operation()
def pay() -> str:
    import late
    lists = seen, early.seen, late.seen, inner.seen
    for each in lists:
        each.append(1)
    return str([*map(len, lists)])
"""
    arms = paying(code, "protocol=local", holds="true", repeats=2, sweep={"recovery": ["none", "retry"]}).arms
    answers = [[trial.answer for trial in arm.trials()] for arm in arms.values()]
    assert answers == [[[1] * 4, [2] * 4]] * 2


def test_loading_a_service_changes_no_connection_of_another_thread_or_of_later():
    def is_shared(database):
        with ThreadPoolExecutor(1) as elsewhere:
            return not elsewhere.submit(database.execute, "SELECT 1").exception()

    def connect_and_share(connect):
        with closing(connect(":memory:")) as database:
            return is_shared(database)

    original = sqlite3.connect
    with sharing_sqlite(), ThreadPoolExecutor(1) as other:
        held = sqlite3.connect
        assert (connect_and_share(held), other.submit(connect_and_share, held).result()) == (True, False)
    assert (sqlite3.connect, connect_and_share(held)) == (original, False)
