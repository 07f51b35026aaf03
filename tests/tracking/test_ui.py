import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.experiments import purchase
from tests.support.listening import free_port
from windtunnel.runner.tracking.links import links


@pytest.fixture
def copied(swept):
    """The sweep's store, in the test's folder."""
    shutil.copytree(swept.path.parent / "mlruns", "mlruns")


def start(spawn):
    process, found = spawn("ui", "port=0"), {}
    for line in process.stdout:
        found.update(re.findall(r"^(\w+): +(http\S+)", line))
        if "Ctrl-C" in line:
            return process, found
    pytest.fail(process.stderr.read())


@pytest.mark.slow
def test_ui_serves_a_moved_store_from_one_process_on_loopback(copied, swept, spawn):
    folder = swept.runs()[0]
    run_id = folder.summary().mlflow_run_id
    Path("mlruns/artifacts", run_id, "artifacts/mcp.log").write_text("from the new place")
    process, found = start(spawn)
    address = urlsplit(found["Runs"])
    with urlopen(f"http://{address.netloc}/get-artifact?path=mcp.log&run_uuid={run_id}", timeout=60) as reply:
        assert reply.read() == b"from the new place"
    server = psutil.Process(process.pid)
    assert [each.laddr for each in server.net_connections() if each.status == "LISTEN"] == [("127.0.0.1", address.port)]
    assert server.children() == []  # So none can outlive it.
    process.terminate()
    assert process.wait(60) == 130
    assert process.stderr.read() == ""


@pytest.mark.slow
def test_the_links_open_on_the_runs_their_comparison_and_the_traces(copied, swept, spawn):
    _, found = start(spawn)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.goto(found["Runs"])
        for folder in swept.runs():
            name = page.get_by_role("link", name=folder.summary().label)
            expect(name).to_be_visible(timeout=90_000)
            page.wait_for_function("e => e.scrollWidth <= e.clientWidth", arg=name.element_handle())  # not cut short
        expect(page.get_by_text("success_rate", exact=True)).to_be_visible()
        page.goto(found["Compare"])
        expect(page.get_by_text("Comparing 2 Runs")).to_be_visible(timeout=90_000)
        page.goto(found["Traces"])
        expect(page.get_by_text("Buy 3 bolts.")).to_have_count(4, timeout=90_000)
        expect(page.get_by_text(f"recovery={swept.runs()[0].summary().label}")).to_have_count(2, timeout=90_000)


@pytest.mark.slow
def test_the_links_follow_the_latest_run(copied, unsent, store):
    store.upload(unsent, "none")
    found = links(store.client, "")
    assert list(found) == ["Runs"]  # One run has nothing to be compared with, and this one has no traces.
    assert found["Runs"].startswith(f"/#/experiments/{store.run_of(unsent).info.experiment_id}/runs?")


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "There is no MLflow store at"),
        (["prot=1"], "Did you mean 'port'?"),
        (["port=70000"], "port must be a number"),
        (["port"], "port needs a value"),
        (["tracking.uri=./mlruns"], "ui opens a sqlite:/// store or an http(s):// server"),
    ],
)
def test_ui_refuses_bad_input_and_creates_nothing(words, problem, windtunnel):
    assert problem in windtunnel("ui", *words, expect=2).err
    assert not Path("mlruns").exists()


@pytest.mark.slow
def test_ui_says_when_its_port_is_in_use(copied, windtunnel):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        finished = windtunnel("ui", f"port={taken.getsockname()[1]}", expect=2)
    assert "already in use. Choose another port=" in finished.err


def test_ui_says_when_the_store_or_the_server_cannot_be_read(windtunnel, write):
    write("notes.db", "These are my notes. " * 100)
    for uri in ("sqlite:///notes.db", f"http://127.0.0.1:{free_port()}"):
        assert "can't be read" in windtunnel("ui", "port=0", f"tracking.uri={uri}", expect=2).err


@pytest.mark.slow
def test_compare_leaves_out_a_run_that_has_no_metrics_yet(run, store):
    sweep = run(purchase(protocol="local", sweep={"seed": [0, 1, 2]})).folder
    *ended, begun = sweep.runs()
    for folder in ended:
        store.upload(folder, "none", sweep)
    store.uploader.begin(begun, sweep)
    link = links(store.client, "")["Compare"]
    assert [each.summary().mlflow_run_id in link for each in sweep.runs()] == [True, True, False]
