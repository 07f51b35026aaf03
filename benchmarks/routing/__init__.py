"""How `scenario=hotel` on `rules` does with labelled questions."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import yaml

from windtunnel.core.base import Json
from windtunnel.core.events import CallEvent
from windtunnel.runner.results.records import TrialRecord

KINDS = ("answerable", "unanswerable", "near", "private")
"""A `near` question is about the subject of a fact, and asks something that the fact does not say."""
FATES = ("right fact", "right, as the nearest", "wrong fact", "other, as the nearest", "sent, no fact", "not sent")


def experiment(questions: str) -> Json:
    """`questions` is `tuning` or `held-out`. Each case is named after its kind."""
    kinds = yaml.safe_load(Path(__file__).with_name(f"{questions}.yaml").read_bytes())
    labelled = [("answerable", each, {"fact": fact}) for fact, asked in kinds["answerable"].items() for each in asked]
    labelled += [(kind, each, {}) for kind in KINDS[1:] for each in kinds[kind]]
    cases = [
        {"name": f"{kind}-{number}", "request": question, "expect": expect}
        for number, (kind, question, expect) in enumerate(labelled)
    ]
    return {"scenario": "hotel", "protocol": "local", "repeats": 1, "tracking.enabled": False, "scenario.cases": cases}


def tally(trials: Iterable[TrialRecord]) -> Counter[tuple[str, str]]:
    """By the kind of question, and what became of it."""
    return Counter((trial.case.partition("-")[0], fate(trial)) for trial in trials)


def fate(trial: TrialRecord) -> str:
    if not any(isinstance(event, CallEvent) for event in trial.events):
        return "not sent"
    if trial.answer.startswith("I have nothing on that"):
        return "sent, no fact"
    if trial.answer.startswith("The nearest thing I know"):
        return "right, as the nearest" if trial.outcome == "passed" else "other, as the nearest"
    return "right fact" if trial.outcome == "passed" else "wrong fact"
