"""Trouble around a run. A full disk or a bad key says nothing about the system under test, so it must not be scored."""

import shutil
import tempfile

from windtunnel.core.errors import TRANSIENT, Failure, SetupError
from windtunnel.core.events import CallEvent
from windtunnel.core.faults.blame import unstruck_calls
from windtunnel.core.model import LanguageModel
from windtunnel.runner.results.records import TrialRecord

MIN_FREE_BYTES = 2**16


class Stopped(Exception):
    """The run can't go on for now, and `resume` can finish it later."""


class RunHealth:
    def __init__(self, model: LanguageModel | None, *, outside_agent: bool) -> None:
        self._model = model
        self._outside_agent = outside_agent
        self._model_answered = False

    def check(self, trial: TrialRecord) -> None:
        """Raise if the trial must not be counted."""
        if not trial.passed and _is_full(folder := tempfile.gettempdir()):
            raise Stopped(f"The temporary folder {folder} is full, so {trial.id} was not scored. Free some room.")
        for call in trial.calls:
            if call.failure == "ledger":
                raise Stopped(str(call.error).capitalize())
        if not self._model:  # Any calls to a model are a script's, or those of an agent served elsewhere.
            for failure in filter(None, (_outlasting_trouble(call) for call in trial.calls if call.failure)):
                raise Stopped(f"The served agent's model kept failing ({failure}), so the trial was not scored.")
            return
        for call in (call for call in trial.calls if call.role == "model"):
            if not call.failure:
                self._model_answered = True
            elif trouble := _outlasting_trouble(call):
                raise self._reason_to_stop(trouble)
            elif call in unstruck_calls(trial.events) and not self._is_agents(call):
                raise self._reason_to_stop(Failure(call.failure, str(call.error)))

    def _is_agents(self, call: CallEvent) -> bool:
        """A timeout that was not waited out is the trial's own limit, or an outside agent's own."""
        wrote_bad_request = call.failure == "invalid" and self._outside_agent and self._model_answered
        return call.failure in ("refused", "timeout") or wrote_bad_request

    def _reason_to_stop(self, failure: Failure) -> Exception:
        assert self._model
        who, advice = f"The model at {self._model.endpoint().url}", self._model.advice(failure)
        if failure.kind == "unreachable":
            return SetupError(f"{who} can't be reached ({failure}). {advice}")
        if failure.kind not in TRANSIENT or (failure.kind == "malformed" and not self._model_answered):
            return SetupError(f"{who} did not take the request ({failure}). {advice}")
        what = "is out of quota or over its rate" if failure.kind == "rate_limited" else "kept failing"
        return Stopped(
            f"{who} {what} ({failure}). That is not the agent's failure, so the trial was not scored. {advice}"
        )


def _is_full(folder: str) -> bool:
    """An agent or a server that can't write there fails in words of its own, so the disk is asked."""
    disk = shutil.disk_usage(folder)
    return disk.free < MIN_FREE_BYTES < disk.total  # A file system with no limit reports a size of 0.


def _outlasting_trouble(call: CallEvent) -> Failure | None:
    """The provider's trouble, if an attempt ended in it: patience ran out, or an outside agent stopped waiting."""
    waits = (each.waited for each in reversed(call.attempts) if each.waited and each.failure in TRANSIENT)
    return next((Failure(wait.failure, wait.error) for wait in waits), None)
