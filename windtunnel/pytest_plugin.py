"""pytest collects `*.windtunnel.yaml`: each gate of each arm is a test, and so is `test` of a recorded agent.

pytest loads this module in every run, so Windtunnel itself is imported only when there is such a file.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypedDict

import pytest

if TYPE_CHECKING:
    from windtunnel.runner.config.jobs import Study
    from windtunnel.runner.study_results import Results

_CAVEAT = "windtunnel.caveat"
_NO_NEW_HARM = "no_new_harm"


class _Verdict(TypedDict, total=False):
    """How one test ends. It is plain data, so that xdist's workers can share it."""

    failure: str
    skipped: str
    properties: list[tuple[str, object]]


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


class ExperimentFile(pytest.Module):
    """To pytest it is a module of test functions, so that fixtures of every scope apply to it."""

    def _getobj(self) -> ModuleType:
        from windtunnel.core.errors import SetupError
        from windtunnel.in_process import embedded

        try:
            with embedded("--windtunnel-trust"):
                self._gates = dict(_gates(self._study()))
        except SetupError as error:
            raise self.CollectError(str(error)) from None
        if not self._gates:
            raise self.CollectError(
                f"{self.path} has no gates, so it could not fail. Add some: `gates: {{success_rate: {{min: 0.9}}}}`."
            )
        self._verdicts: dict[str, dict[str, _Verdict]] = {}
        module = ModuleType(self.path.name.partition(".")[0])
        vars(module).update({name: self._test(name) for name in self._gates}, __file__=str(self.path))
        return module

    def _study(self) -> "Study":
        from windtunnel.runner.config.jobs import Invocation, Study

        return Study(Invocation(self.path, trust=self.config.getoption("windtunnel_trust")))

    def _test(self, name: str) -> Callable[..., None]:
        def test(request: pytest.FixtureRequest) -> None:
            self._judge(name, request)

        test.__code__ = test.__code__.replace(co_filename=str(self.path), co_firstlineno=1)  # where pytest says it is
        vars(test)["__test__"] = True
        return test

    def _judge(self, name: str, request: pytest.FixtureRequest) -> None:
        """The experiment is run once for all its tests, or once for each value of a parametrized fixture."""
        parameters = request.node.name.removeprefix(name)
        if parameters not in self._verdicts:
            is_worker = hasattr(self.config, "workerinput")
            self._verdicts[parameters] = self._run_on_one_worker(request, parameters) if is_worker else self._run()
        verdict = self._verdicts[parameters][name]
        request.node.user_properties += map(tuple, verdict.get("properties", ()))
        if "failure" in verdict:
            pytest.fail(verdict["failure"], pytrace=False)
        if "skipped" in verdict:
            pytest.skip(verdict["skipped"])

    def _run_on_one_worker(self, request: pytest.FixtureRequest, parameters: str) -> dict[str, _Verdict]:
        """xdist may hand a file's tests to several workers. The first runs it, and the others read what it found."""
        from filelock import FileLock

        folder: Path = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
        shared = folder / f"windtunnel-{hashlib.sha256(f'{self.path}{parameters}'.encode()).hexdigest()}.json"
        with FileLock(shared.with_suffix(".lock")):
            if not shared.exists():
                shared.write_text(json.dumps(self._run()))
            return dict(json.loads(shared.read_text()))

    def _run(self) -> dict[str, _Verdict]:
        """The file is read again, since fixtures may have set the variables or written the files that it names."""
        from windtunnel.core.errors import SetupError
        from windtunnel.in_process import call
        from windtunnel.runner.config.trust import HOW_TO_TRUST
        from windtunnel.runner.execution.diagnosis.study import run_exploration
        from windtunnel.runner.execution.sweeps.study import run_study

        def run() -> "Results":
            HOW_TO_TRUST.set("--windtunnel-trust")
            if _NO_NEW_HARM in self._gates:
                return run_exploration(self._study(), "test", fails_on_harm=True)
            return run_study(self._study())

        try:
            results = call(run)
        except SetupError as error:
            return {name: {"failure": str(error)} for name in self._gates}
        return {name: _verdict(results, arm, metric) for name, (arm, metric) in self._gates.items()}


def _gates(study: "Study") -> Iterator[tuple[str, tuple[int, str]]]:
    """Each test's name, with its arm and metric. No variable is resolved, as no fixture has run yet."""
    cells = [(cell, study.composed(cell)[0]) for cell in study.settings.cells()]
    for _, tree in cells:
        del tree["hydra"]
    study.require_consent((tree, cell) for cell, tree in cells)
    for arm, (cell, tree) in enumerate(cells):
        label = ",".join(f"{key}={each.label}" for key in study.settings.swept for each in cell if each.key == key)
        if tree.get("recording") and not study.is_sweep:
            yield _NO_NEW_HARM, (arm, _NO_NEW_HARM)
        for metric in tree["gates"] if isinstance(tree.get("gates"), dict) else ():
            yield f"{metric}[{label}]" if label else metric, (arm, metric)


def _verdict(results: "Results", arm: int, metric: str) -> _Verdict:
    from windtunnel.core.text import printable

    run = results.runs[arm]
    if metric == _NO_NEW_HARM:
        return _verdict_of_test(results)
    if run.status == "skipped" and any(each.status != "skipped" for each in results.runs):
        return {"skipped": str(run.summary.reason)}
    gate = next(gate for gate in run.gates if gate.metric == metric)
    is_oracle = run.choices.get("model") == "oracle"  # Its pass says nothing of any agent.
    shown = (caveat for caveat in run.caveats if caveat.warns or (is_oracle and caveat.kind == "planner"))
    verdict: _Verdict = {"properties": [(gate.metric, gate.value), ("results", str(run.folder))]}
    verdict["properties"] += [(_CAVEAT, printable(caveat.text)) for caveat in shown]
    if gate.problem:
        lines = [gate.problem, *map(str, run.caveats), f"Results: {run.folder}"]
        lines += [f"Replay:  {gate.replay}"] if gate.replay else []
        verdict["failure"] = "\n".join(line if line.isprintable() else printable(line) for line in lines)
    return verdict


def _verdict_of_test(results: "Results") -> _Verdict:
    """It fails where `windtunnel test` would. What is listed without failing is shown as a caveat."""
    from windtunnel.core.text import printable
    from windtunnel.runner.results.map_findings import basis, conclusion, findings_of

    [run] = results.runs
    assert run.fault_map
    findings = findings_of(run.fault_map)
    notes = [*basis(run.fault_map), *(caveat.text for caveat in run.caveats if caveat.warns)]
    verdict: _Verdict = {"properties": [("results", str(run.folder))]}
    if not results.exit_status:
        verdict["properties"] += [(_CAVEAT, printable(str(each))) for each in (*findings, *notes)]
        return verdict
    lines = [*filter(None, [run.summary.reason]), conclusion(run.fault_map), *results.problems]
    lines += [gate.problem for gate in run.gates if gate.problem]
    for finding in findings:
        is_new_harm = finding.cell.is_harm and not finding.known
        lines += finding.lines() if is_new_harm else [str(finding)]
    lines += [*notes, f"Report: {run.stored.report}"]
    verdict["failure"] = "\n".join(line if line.isprintable() else printable(line) for line in lines)
    return verdict
