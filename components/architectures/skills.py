"""Choosing which of an A2A agent's skills is given the whole job."""

from collections.abc import Mapping

from windtunnel.components.expressions.filters import matching
from windtunnel.core.operation import Operation
from windtunnel.core.trial.state import Trial


def skill_for(trial: Trial, operations: Mapping[str, Operation]) -> Operation | None:
    """Of those that take plain text, the best match for the first message, so that a conversation stays with one."""
    skills = [vars(each) for each in operations.values() if each.text_argument]
    best = [*matching(skills, trial.messages()[0]["content"], "name", "description"), *skills]
    return operations[best[0]["name"]] if best else None
