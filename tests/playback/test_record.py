import json
import os
from pathlib import Path

import pytest
import yaml

from tests.playback.conftest import MODEL_KEY, SHOP_KEY

CHARGES = 'print(chat(lambda: call("POST", "/charges", {"cents": 500}, idempotency_key="order-7")))'
EXPERIMENT, RECORDING = Path("agent.windtunnel.yaml"), Path("agent.recording.jsonl")


def test_it_finds_the_hosts_the_writes_and_the_credentials(record):
    finished = record(f"""
call("POST", "/oauth/token", {{"grant_type": "client_credentials"}})
call("GET", "/carts/17")
call("POST", "/carts/17/pay", {{}})
call("POST", "/v1/embeddings", {{"input": "a"}})
call("POST", "/v1/traces", {{"resourceSpans": []}})
open("notes.txt", "w").write(os.environ["SHOP_KEY"])
{CHARGES}""")

    config = yaml.safe_load(EXPERIMENT.read_text())
    assert config["servers"] == {
        "shop": {"http": os.environ["SHOP_URL"], "writes": ["POST /carts/{id}/pay", "POST /charges"]}
    }
    assert all("placeholder" in config["architecture"]["env"][name] for name in ("SHOP_KEY", "MODEL_KEY"))
    kinds = [json.loads(line).get("kind") for line in RECORDING.read_text().splitlines()]
    assert kinds == [None, "token", "http", "http", "http", "telemetry", "model", "http", "model"]
    for key in (SHOP_KEY, MODEL_KEY):
        assert key not in EXPERIMENT.read_text() + RECORDING.read_text() + finished.out
    shown = " ".join(finished.out.split())
    assert shown.startswith("Ada is charged.")
    for part in ("POST /charges with an idempotency key", "/pay with no idempotency key", "changed notes.txt", " test"):
        assert part in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status", "why"),
    [
        (f"{CHARGES}; sys.exit(4)", 3, "exited with status 4"),
        ("print('hello')", 2, "made no HTTP call"),
        ('call("POST", "/charges", {}, authorization="Bearer wrong")', 3, "ended with HTTP 401"),
        ('call("GET", "/charges")', 3, "made no write"),
    ],
)
def test_a_bad_run_is_not_saved_over_a_good_one(record, code, status, why):
    record(CHARGES)
    before = EXPERIMENT.read_text(), RECORDING.read_text()

    finished = record(code, expect=status)

    assert why in finished.out + finished.err
    assert (EXPERIMENT.read_text(), RECORDING.read_text()) == before


@pytest.mark.slow
def test_recording_again_keeps_the_users_edits(record):
    both = 'call("POST", "/quotes", {}); call("POST", "/charges", {})'
    record(both)
    edited = EXPERIMENT.read_text().replace("POST /quotes, ", "").replace("known: []", "known: []  # none yet\nseed: 7")
    EXPERIMENT.write_text(edited)

    record(f'{both}; call("POST", "/refunds", {{}})')

    assert EXPERIMENT.read_text() == edited.replace("[POST /charges]", "[POST /charges, POST /refunds]")


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("scenario: hotel", "has no `recording`"),
        ("recording: ../elsewhere.jsonl", "only a .jsonl file in this folder"),
        ("recording: agent.py", "only a .jsonl file in this folder"),
        ("recording: [", "line 2"),
        ("recording: a.jsonl\nservers: hotel", "written out as keys and values"),
    ],
)
def test_a_file_that_it_cannot_update_is_refused_before_the_agent_runs(record, world, content, why):
    EXPERIMENT.write_text(content)

    assert why in record(CHARGES, expect=2).err
    assert not world.charges
    assert EXPERIMENT.read_text() == content
