"""Run agent systems over real protocols under seeded faults, and grade what really happened.

    results = windtunnel.run("orders.yaml", repeats=5, trust=True)
    results.metrics["success_rate"]

Each name is imported when it is first used, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windtunnel.api import compare, load, rescore, run, run_async, test
    from windtunnel.core.architecture import Architecture, Requirements
    from windtunnel.core.base import Component, Json
    from windtunnel.core.check import Check, Evidence, Verdict
    from windtunnel.core.errors import Failure, GaveUp, NotTrusted, Refusal, SetupError
    from windtunnel.core.link import Envelope, Link
    from windtunnel.core.model import LanguageModel
    from windtunnel.core.operation import Operation
    from windtunnel.core.planner import Answer, Call, Planner, Result, Task, Turns
    from windtunnel.core.service import Handler, Service
    from windtunnel.core.trial.state import Trial
    from windtunnel.runner.results.records import Caveat, TrialRecord
    from windtunnel.runner.study_results import Results, Run

__all__ = [
    "Answer", "Architecture", "Call", "Caveat", "Check", "Component", "Envelope", "Evidence", "Failure", "GaveUp",
    "Handler", "Json", "LanguageModel", "Link", "NotTrusted", "Operation", "Planner", "Refusal", "Requirements",
    "Result", "Results", "Run", "Service", "SetupError", "Task", "Trial", "TrialRecord", "Turns", "Verdict", "compare",
    "load", "rescore", "run", "run_async", "test",
]  # fmt: skip

_HOMES = {
    "api": ("compare", "load", "rescore", "run", "run_async", "test"),
    "core.architecture": ("Architecture", "Requirements"),
    "core.base": ("Component", "Json"),
    "core.check": ("Check", "Evidence", "Verdict"),
    "core.errors": ("Failure", "GaveUp", "NotTrusted", "Refusal", "SetupError"),
    "core.link": ("Envelope", "Link"),
    "core.model": ("LanguageModel",),
    "core.operation": ("Operation",),
    "core.planner": ("Answer", "Call", "Planner", "Result", "Task", "Turns"),
    "core.service": ("Handler", "Service"),
    "core.trial.state": ("Trial",),
    "runner.results.records": ("Caveat", "TrialRecord"),
    "runner.study_results": ("Results", "Run"),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
