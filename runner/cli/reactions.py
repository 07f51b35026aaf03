"""A sweep of outside agents on the scripted model over faults, as a grid of how each agent reacted to each fault."""

from collections import defaultdict

from rich.text import Text

from windtunnel.core.text import clip, printable
from windtunnel.runner.cli.grid import show_grid
from windtunnel.runner.results.reactions import Kind, reaction
from windtunnel.runner.study_results import Results
from windtunnel.runner.terminal import replay_command, say

MARKS: dict[Kind, tuple[str, str]] = {
    "recovers": (".", "green"),
    "fails openly": ("F", "yellow"),
    "fails silently": ("S", "magenta"),
    "hangs": ("H", "magenta"),
    "hides the error from the model": ("M", "magenta"),
    "writes twice": ("W", "bold red"),
    "unclear": ("?", "red"),
}


def has_reactions(results: Results) -> bool:
    """With one trial in each run, a rate would say less."""
    return all(
        "faults" in run.swept and run.summary.planned == 1 and run.choices["model"] == "scripted"
        for run in results.runs
        if run.metrics
    )


def show_reactions(results: Results) -> None:
    rows: dict[str, dict[str, Text]] = defaultdict(dict)
    details: dict[Kind, list[str]] = defaultdict(list)
    for run in results.runs:
        fault = run.swept["faults"]
        agent = " ".join(label for key, label in run.swept.items() if key != "faults") or "the agent"
        for trial in run.trials:
            kind, evidence = reaction(trial, expects_fault=run.summary.conditions.expects_faults)
            rows[agent][fault] = Text(*MARKS[kind])
            line = clip(printable(f"{agent}, {fault}: {evidence}"), 200)
            details[kind].append(f"  {line}\n    {replay_command(run.folder, trial.id)}")
    show_grid(list(dict.fromkeys(run.swept["faults"] for run in results.runs)), list(rows.items()))
    say("   ".join(f"{mark} {kind}" for kind, (mark, _) in MARKS.items()), "dim")
    trials = sum(map(len, details.values()))
    for kind, (_, style) in MARKS.items():
        if details[kind]:
            say(f"\n{len(details[kind])} of {trials}: {kind}", style)
        if details[kind] and (kind not in ("recovers", "fails openly") or len(results.runs) == 1):
            say("\n".join(details[kind]))
