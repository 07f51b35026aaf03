"""Results as JUnit XML, for a CI's test page: a suite for each run."""

from collections.abc import Iterator
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from windtunnel.core.errors import SetupError
from windtunnel.core.text import printable
from windtunnel.runner.results.fault_map import Cell, FaultMap, Place
from windtunnel.runner.results.map_findings import Finding, conclusion
from windtunnel.runner.study_results import Exit, Results, Run


def write_junit(results: Results, file: Path) -> None:
    suites = [_suite(run) for run in results.runs]
    if results.verdict not in (None, Exit.DONE):
        suites.append(_verdict(results))
    document = JUnitXml("windtunnel")
    # `add_testsuite` would merge two runs that have the same label and metrics.
    document.extend(suites)  # type: ignore[no-untyped-call]
    document.update_statistics()  # type: ignore[no-untyped-call]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        document.write(str(file), pretty=True)
    except OSError as error:
        raise SetupError(f"{file} can't be written: {error.strerror}. The results are in {results.folder}.") from None


def _suite(run: Run) -> TestSuite:
    suite = TestSuite(printable(run.label))
    for name, value in (*run.metrics.items(), *((f"caveat/{each.kind}", each.text) for each in run.caveats)):
        suite.add_property(printable(name), printable(str(value)))
    suite.add_testcases(list(_tests(run)))
    return suite


def _verdict(results: Results) -> TestSuite:
    """An exit status that no one run accounts for."""
    kind = Failure if results.verdict == Exit.GATE_FAILED else Error
    case, suite = TestCase("exit status", "windtunnel"), TestSuite("all runs")
    case.result = [kind(printable(" ".join(results.problems) or results.exit_status.name.lower()))]
    suite.add_testcase(case)
    return suite


def _tests(run: Run) -> Iterator[TestCase]:
    """Each gate is a test. So is each cell of an exploration, or else with no gates each trial."""

    def test(
        name: str, kind: type[Failure | Error | Skipped], problem: str | None, replay: str | None = None
    ) -> TestCase:
        case = TestCase(printable(name), printable(f"{run.summary.name}.{run.label}"))
        if problem is not None:
            result = kind(printable(problem))
            result.text = "\n".join(map(printable, [problem, *([f"Replay: {replay}"] if replay else [])]))
            case.result = [result]
        return case

    if fault_map := run.fault_map:
        yield from (_cell(test(str(place), Error, None), fault_map, place, cell) for place, cell in fault_map.cells())
        if run.status == "complete" and not (fault_map.is_conclusive or fault_map.new_harm):
            yield test("run", Error, conclusion(fault_map))
    if run.status != "complete":
        yield test("run", Skipped if run.status == "skipped" else Error, run.summary.reason or run.status)
    elif run.gates:
        for gate in run.gates:
            kind = Error if run.metrics.get("errors") or gate.metric in run.summary.open_gates() else Failure
            yield test(gate.metric, kind, gate.problem, gate.replay)
    elif not fault_map:
        for trial in run.stored.trials():
            kind = Error if trial.outcome == "error" else Failure
            case = test(trial.id, kind, None if trial.passed else trial.why(), run.replay_command(trial.id))
            case.time = trial.latency_ms / 1000
            yield case


def _cell(case: TestCase, fault_map: FaultMap, place: Place, cell: Cell) -> TestCase:
    """New harm fails. Known harm, and a cell that could not be judged, are skipped."""
    finding = Finding([(place, cell)], fault_map.is_known(place, cell))
    story = "\n".join(line if line.isprintable() else printable(line) for line in finding.lines())
    if cell.is_harm or cell.verdict in ("unknown", "error"):
        kind = Error if cell.verdict == "error" else Failure if cell.is_harm and not finding.known else Skipped
        case.result = [result := kind(printable(str(finding)))]
        result.text = story
    elif cell.verdict != "survived":
        case.system_out = story
    return case
