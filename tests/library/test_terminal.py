"""What a newcomer reads in the terminal."""

import pytest

from windtunnel.core.settings.server import Server
from windtunnel.runner.cli.main import main
from windtunnel.runner.results.wording import how_to_start_clean

RUN = ("scenario=enrichment", "protocol=local", "faults=flaky", "recovery=none")


def test_a_run_ends_with_its_answer_and_then_what_to_do(windtunnel):
    done = windtunnel(*RUN)
    *_, answer, next_steps = done.out.split("\n\n")
    assert answer.startswith(f"- {sum(trial.passed for trial in done.trials)} of 12 trials passed")
    failed = next(trial.id for trial in done.trials if not trial.passed)
    assert next_steps.endswith(f" replay {done.folder.path} {failed}\n")
    assert [word for word in ("p50", "median", "messages", "Timing") if word in done.out] == []
    assert "The median trial took" in (done.folder.path / "report.html").read_text()


@pytest.mark.slow
def test_times_are_shown_to_someone_who_asks_about_them(windtunnel):
    out = windtunnel(*RUN, "gates.latency_p95_ms.max=100000").out
    assert all(word in out for word in ("p95 ms", "The median trial took", "Timing is rough"))


@pytest.mark.parametrize(
    ("words", "agent"),
    [
        (["init"], "COMMAND"),
        (["--", "python", "agent.py", "Charge Ada $5"], "python agent.py 'Charge Ada $5'"),
        (["--trust", "--", "./agent", "--help"], "./agent --help"),
        (["sh", "agent.sh"], "sh agent.sh"),
    ],
)
def test_an_agents_command_and_init_lead_to_record(words, agent, capfd):
    assert main(words) == 2
    assert f" record -- {agent}\n" in capfd.readouterr().err


def test_only_a_server_that_we_can_start_again_is_advised_to_be_fresh():
    servers = {
        "stdio": Server(command="shop"),
        "started": Server(url="http://127.0.0.1:{{ port }}/mcp", command="shop", args=["{{ port }}"]),
        "api": Server(http="http://api.test"),
        "fixed": Server(url="http://127.0.0.1:8000/mcp", command="shop"),
    }
    advice = how_to_start_clean(servers, [name for name, server in servers.items() if server.can_be_fresh])
    assert advice == "Give stdio and started `fresh: trial` or a `reset`. Give api and fixed a `reset`."
