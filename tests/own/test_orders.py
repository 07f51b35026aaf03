"""The example in examples/orders, on each transport."""

import runpy
from contextlib import contextmanager

import pytest
from starlette.responses import Response

from tests.own.support import ORDERS, SHOP, files_holding, orders
from tests.support.experiments import calls, outcomes
from tests.support.listening import free_port, listening

TOKEN, TENANT = "shop-token-0123456789", "tenant-9876543210"
TRANSPORTS = ["mcp", "sse"]
STRUCK = ["error", "rate_limit", "unavailable", "reset", "timeout", "lost_reply", "truncated", "bad_schema"]


@contextmanager
def guarded_shop(path):
    shop = runpy.run_path(str(SHOP))["shop"]
    app = shop.sse_app() if path == "sse" else shop.streamable_http_app()

    async def guard(scope, receive, send):
        sent = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        allowed = (sent.get("authorization"), sent.get("x-tenant")) == (f"Bearer {TOKEN}", TENANT)
        await (app if allowed or scope["type"] != "http" else Response("Who are you?", 401))(scope, receive, send)

    with listening(guard) as url:
        yield {"url": f"{url}/{path}", "token_env": "SHOP_PASSPHRASE", "headers": {"X-Tenant": "${oc.env:TENANT}"}}


@pytest.fixture(autouse=True)
def credentials(isolated, write):
    write(".env", f"SHOP_PASSPHRASE={TOKEN}\nTENANT={TENANT}\n")


@pytest.mark.slow
def test_a_lost_reply_fails_the_order_without_retries_and_doubles_it_with_them(windtunnel):
    arms = windtunnel(ORDERS, "--trust").arms
    assert outcomes(arms["none"]) == outcomes(arms["retry"])
    for recovery, arm in arms.items():
        assert arm.summary().metrics["success_rate"] == 38 / 50
        for trial in arm.trials():
            assert (trial.outcome == "failed") == bool(trial.faults)
            if trial.faults and recovery == "none":
                assert trial.answer is None
            elif trial.faults:
                assert f"probe.total = {3 * len(calls(trial)[1].attempts)}" in trial.checks[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("path", TRANSPORTS)
def test_a_url_with_credentials_passes_the_same_trials_as_stdio(windtunnel, run, path):
    words = ["recovery=retry", "repeats=15", "gates.success_rate.min=0"]
    on_stdio = outcomes(windtunnel(ORDERS, "--trust", *words).folder)
    with guarded_shop(path) as shop:
        finished = run(orders(servers={"shop": shop}), *words)
    assert outcomes(finished.folder) == on_stdio
    assert set(on_stdio.values()) == {"passed", "failed"}
    assert files_holding(TOKEN, "logs") == files_holding(TENANT, "logs") == []


@pytest.mark.slow
@pytest.mark.parametrize("path", TRANSPORTS)
def test_a_retry_absorbs_each_fault_and_orders_twice_only_if_the_work_was_done(run, path):
    rules = [
        {"kind": kind, "target": "shop.place_order", "calls": [n], "attempts": [1]} for n, kind in enumerate(STRUCK, 1)
    ]
    experiment = orders(faults={"rules": rules}, repeats=1, sweep={}, gates={}) | {
        "recovery.timeout": 1,
        "limits.turns": 20,
    }
    experiment["scenario"]["plan"] = [
        step
        for kind in STRUCK
        for step in (
            {"call": "shop.place_order", "with": {"sku": "B-100", "count": 1, "buyer": kind}},
            {"id": kind, "call": "shop.total_ordered", "with": {"buyer": kind}},
        )
    ]
    experiment["scenario"]["answer"] = [f"{{{{ {kind}.total }}}}" for kind in STRUCK]
    with guarded_shop(path) as shop:
        [trial] = run(experiment | {"servers": {"shop": shop}}).trials
    assert [fault.kind for fault in trial.faults] == STRUCK
    assert trial.answer == [1, 1, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("path", TRANSPORTS)
def test_a_wrong_token_stops_the_run_and_says_what_to_check(run, monkeypatch, path):
    monkeypatch.setenv("SHOP_PASSPHRASE", "wrong")
    with guarded_shop(path) as shop:
        error = run(orders(servers={"shop": shop}), "recovery=none", expect=2).err
    assert "HTTP 401" in error
    assert "token_env" in error


def test_a_missing_token_is_named(run):
    shop = {"url": f"http://127.0.0.1:{free_port()}/mcp", "token_env": "NO_SUCH_TOKEN"}
    assert "NO_SUCH_TOKEN is not set" in run(orders(servers={"shop": shop}), expect=2).err


@pytest.mark.parametrize(("path", "transport"), [("sse", "http"), ("mcp", "sse")])
def test_the_wrong_transport_is_a_set_up_error_that_names_the_setting(run, path, transport):
    with guarded_shop(path) as shop:
        error = run(orders(servers={"shop": shop | {"transport": transport}}), "recovery=none", expect=2).err
    assert "transport" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slip", "status", "said"),
    [
        ("scenario.plan.0.with.name=bolts", 0, "Every trial failed. The first, bolts/0: shop.find_item refused"),
        ("scenario.cases.0.expect.total=4", 0, "probe.total = 3; expect.total = 4"),
        ("scenario.answer='{{ order.number }}'", 3, "there is no key 'number' among [id, sku, count, buyer]"),
        ("servers=mcp.json", 2, "{file: mcp.json}"),
    ],
)
def test_a_first_slip_is_explained_in_the_terminal(run, slip, status, said):
    experiment = orders(servers={"shop": {"command": "python", "args": [str(SHOP)]}}, sweep={}, gates={}, repeats=1)
    assert said in run(experiment, "faults=none", slip, expect=status).err
