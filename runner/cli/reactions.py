"""A sweep of outside agents on the scripted model over faults, as a grid of how each agent reacted to each fault."""

from collections import defaultdict

from rich.text import Text

from windtunnel.core.text import printable
from windtunnel.runner.cli.grid import STYLES, mark, show_grid, show_key
from windtunnel.runner.results.verdicts import VERDICTS, Verdict, judge
from windtunnel.runner.results.wording import operation_name
from windtunnel.runner.study_results import Results
from windtunnel.runner.terminal import replay_command, say


def has_reactions(results: Results) -> bool:
    """With one trial in each run, a rate would say less."""
    return all(
        "faults" in run.swept and run.summary.planned == 1 and run.choices["model"] == "scripted"
        for run in results.runs
        if run.metrics
    )


def show_reactions(results: Results) -> None:
    rows: dict[str, dict[str, Text]] = defaultdict(dict)
    details: dict[Verdict, list[str]] = defaultdict(list)
    for run in results.runs:
        fault = run.swept["faults"]
        agent = " ".join(label for key, label in run.swept.items() if key != "faults") or "the agent"
        for trial in run.trials:
            found = judge(trial, expects_fault=run.summary.conditions.expects_faults)
            rows[agent][fault] = mark(found.verdict)
            what = ": ".join(filter(None, [f"{agent}, {fault}", operation_name(found.operation), found.what]))
            told = {
                "Done": found.done,
                "Model told": found.model_told,
                "User told": found.user_told,
                "Ended": found.ended,
            }
            lines = [what, *(f"{heading}: {text}" for heading, text in told.items() if text)]
            details[found.verdict].append(
                "  " + "\n    ".join([*map(printable, lines), replay_command(run.folder, trial.id)])
            )
    show_grid(list(dict.fromkeys(run.swept["faults"] for run in results.runs)), list(rows.items()))
    show_key(verdict for verdict in VERDICTS if details[verdict])
    trials = sum(map(len, details.values()))
    for verdict, look in VERDICTS.items():
        if details[verdict]:
            say(f"\n{len(details[verdict])} of {trials}: {look.words}", STYLES[look.tone])
        if details[verdict] and (look.tone in ("harm", "trouble") or len(results.runs) == 1):
            say("\n".join(details[verdict]))
