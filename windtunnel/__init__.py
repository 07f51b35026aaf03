"""Run agent systems over real protocols under seeded faults, and grade what really happened.

    results = windtunnel.run("orders.yaml", repeats=5, trust=True)
    results.metrics["success_rate"]

Each name is imported when it is first used, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windtunnel.api import compare, load, rescore, run, run_async
    from windtunnel.core.errors import Failure, NotTrusted, Refusal, SetupError
    from windtunnel.core.planner import Answer, Call, Planner, Result, Task
    from windtunnel.core.service import Service
    from windtunnel.runner.results.records import Caveat, TrialRecord
    from windtunnel.runner.study_results import Results, Run

__all__ = [
    "Answer", "Call", "Caveat", "Failure", "NotTrusted", "Planner", "Refusal", "Result", "Results", "Run", "Service",
    "SetupError", "Task", "TrialRecord", "compare", "load", "rescore", "run", "run_async",
]  # fmt: skip

_HOMES = {
    "api": ("compare", "load", "rescore", "run", "run_async"),
    "core.errors": ("Failure", "NotTrusted", "Refusal", "SetupError"),
    "core.planner": ("Answer", "Call", "Planner", "Result", "Task"),
    "core.service": ("Service",),
    "runner.study_results": ("Results", "Run"),
    "runner.results.records": ("Caveat", "TrialRecord"),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
