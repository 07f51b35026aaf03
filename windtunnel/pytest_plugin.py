"""pytest collects `*.windtunnel.yaml`: each gate of each arm is a test.

pytest loads this module in every run, so Windtunnel itself is imported only when there is such a file.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from windtunnel.runner.study_results import Results

_CAVEAT = "windtunnel.caveat"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("windtunnel").addoption(
        "--windtunnel-trust", action="store_true", help="Let *.windtunnel.yaml files start commands and name addresses."
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.endswith((".windtunnel.yaml", ".windtunnel.yml")):
        return ExperimentFile.from_parent(parent, path=file_path)
    return None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """A gate that passed has its caveats too."""
    passed = terminalreporter.stats.get("passed", [])
    lines = [f"{each.nodeid}: {text}" for each in passed for key, text in each.user_properties if key == _CAVEAT]
    if lines:
        terminalreporter.section("Windtunnel caveats")
        terminalreporter.line("\n".join(lines))


class ExperimentFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from windtunnel.core.errors import SetupError
        from windtunnel.in_process import embedded
        from windtunnel.runner.config.jobs import Invocation, Study

        try:
            with embedded("--windtunnel-trust"):
                self._study = Study(Invocation(self.path, trust=self.config.getoption("windtunnel_trust")))
                jobs = self._study.jobs
        except SetupError as error:
            raise self.CollectError(str(error)) from None
        if not any(job.config.gates for job in jobs):
            raise self.CollectError(
                f"{self.path} has no gates, so it could not fail. Add some: `gates: {{success_rate: {{min: 0.9}}}}`."
            )
        for arm, job in enumerate(jobs):
            label = ",".join(f"{key}={value}" for key, value in job.swept.items())
            for metric in job.config.gates:
                yield GateTest.from_parent(self, name=f"{metric}[{label}]" if label else metric, arm=arm, metric=metric)

    @cached_property
    def outcome(self) -> "Results | str":
        """The experiment is run once, for all its tests. A string says why it could not be."""
        from windtunnel.core.errors import SetupError
        from windtunnel.in_process import call
        from windtunnel.runner.execution.sweeps.study import run_study

        try:
            return call(lambda: run_study(self._study))
        except SetupError as error:
            return str(error)


class GateTest(pytest.Item):
    def __init__(self, *, arm: int, metric: str, **node: Any) -> None:
        super().__init__(**node)
        self._arm = arm
        self._metric = metric

    def runtest(self) -> None:
        from windtunnel.core.text import printable

        assert isinstance(self.parent, ExperimentFile)
        if isinstance(results := self.parent.outcome, str):
            pytest.fail(results, pytrace=False)
        run = results.runs[self._arm]
        if run.status == "skipped" and any(each.status != "skipped" for each in results.runs):
            pytest.skip(str(run.summary.reason))
        gate = next(gate for gate in run.gates if gate.metric == self._metric)
        self.user_properties += [(gate.metric, gate.value), ("results", str(run.folder))]
        is_oracle = run.choices.get("model") == "oracle"  # Its pass says nothing of any agent.
        shown = (caveat for caveat in run.caveats if caveat.warns or (is_oracle and caveat.kind == "planner"))
        self.user_properties += [(_CAVEAT, printable(caveat.text)) for caveat in shown]
        if gate.problem:
            lines = [gate.problem, *map(str, run.caveats), f"Results: {run.folder}"]
            lines += [f"Replay:  {gate.replay}"] if gate.replay else []
            pytest.fail("\n".join(line if line.isprintable() else printable(line) for line in lines), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
