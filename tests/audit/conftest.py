import json
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from windtunnel.runner.cli.main import main

HERE = Path(__file__).parent


@pytest.fixture
def audit(capfd, monkeypatch):
    monkeypatch.setattr("windtunnel.runner.audit.timing.IDLE_SECONDS", 0.01)
    monkeypatch.setattr("windtunnel.runner.audit.timing.DEFERRED_SECONDS", 0.5)

    def start(*words, expect=0):
        """The findings, or what was said if it was refused. `audit.said` is what it printed."""
        shutil.rmtree("logs", ignore_errors=True)
        status, said = main(["audit", *map(str, words)]), capfd.readouterr()
        assert status == expect, said.out + said.err
        assert " \n" not in said.out
        start.said = said.out
        return said.err if status == 2 else saved()["tools"]

    return start


@pytest.fixture
def server(write):
    def command(code, *arguments):
        """A server whose tools are the functions of `code` that have `@tool`."""
        head = f"import sys; sys.path.append({str(HERE)!r})\nfrom kit import *\n"
        write("server.py", f"{head}{textwrap.dedent(code)}\nserve()\n")
        return ["--", sys.executable, "-S", "server.py", *arguments]

    return command


def saved():
    return json.loads(next(Path("logs/audits").glob("*/audit.json")).read_text())


def verdicts(tools):
    return {name: " ".join(filter(None, [each["verdict"], each["false_hint"]])) for name, each in tools.items()}
