import shutil
from pathlib import Path

import pytest

from tests.support.docs import DOCS, assert_shows, blocks, commands

EXAMPLE = DOCS.parent / "examples/billing"


@pytest.mark.slow
def test_the_billing_agent_charges_twice_until_one_line_is_changed(windtunnel, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("logs", "mlruns"))
    shown = [
        output
        for block in blocks("record-and-test.md")
        for command, output in commands(block)
        if "windtunnel" in command
    ]

    assert_shows(windtunnel("test", "--trust", expect=1).out, shown[0])
    agent = Path("agent.py")
    agent.write_text(agent.read_text().replace('# headers["Idempotency-Key"]', 'headers["Idempotency-Key"]'))
    assert_shows(windtunnel("test", "--trust").out, shown[1])
