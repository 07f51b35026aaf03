"""Writing trials to a run's folder as they end, so that whatever stops the run, every finished trial is on disk."""

import re
from contextlib import ExitStack
from typing import BinaryIO, Self

from windtunnel.core.blanking import Secrets, has_mark
from windtunnel.core.events import CallEvent, EffectEvent
from windtunnel.core.text import as_text, clip
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.results.logs import LOGS, log_lines
from windtunnel.runner.results.records import Probe, TrialRecord
from windtunnel.runner.results.tally import Tally

MAX_STORED_CHARS = 100_000
"""The limit on the result of one call or probe. Checks see all of it when the trial ends."""
CLIPPED_CHARS = MAX_STORED_CHARS - 100
_CLIPPED = re.compile(r"… \[[\d,]+ more characters\]")


class Recorder:
    """Entering it takes up whatever an earlier attempt at the run left."""

    def __init__(self, folder: RunFolder, scrub: Secrets) -> None:
        self.tally = Tally()
        self.earlier_tokens: set[str] = set()
        self._folder = folder
        self._scrub = scrub
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Unbuffered, so that a full disk is met at the trial that it stops.
            self._logs = {name: stack.enter_context((self._folder.path / name).open("wb", 0)) for name in LOGS}
            for trial in self._folder.trials():
                self.tally.add(trial)
                self.earlier_tokens.add(trial.request_id)
                self._log(trial)
            with self._folder.trials_file.open("a+b") as lines:
                lines.seek(0)
                lines.truncate(sum(len(line) for line in lines if line.endswith(b"\n")))
            self._trials = stack.enter_context(self._folder.trials_file.open("ab", 0))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add(self, trial: TrialRecord) -> None:
        trial, line = as_stored(trial, self._scrub)
        _write(self._trials, line + "\n")
        self.tally.add(trial)
        self._log(trial)

    def _log(self, trial: TrialRecord) -> None:
        for name, text in log_lines(trial).items():
            _write(self._logs[name], text)


def _write(file: BinaryIO, text: str) -> None:
    data = text.encode()
    while data:
        data = data[file.write(data) :]


def as_stored(trial: TrialRecord, scrub: Secrets) -> tuple[TrialRecord, str]:
    """The trial as it is kept, and its line. The trial that is given stays whole."""
    line = trial.model_dump_json()
    has_secret = scrub.are_in(line)
    if not has_secret and len(line) <= MAX_STORED_CHARS:
        return trial, line
    trial = TrialRecord.model_validate_json(line)
    trial = scrub.blank(trial) if has_secret else trial
    replies: list[CallEvent | EffectEvent | Probe] = [call for call in trial.calls if call.role != "model"]
    replies += [*trial.probes, *trial.effects, *(event for event in trial.events if event.type == "effect")]
    for reply in replies:
        if len(text := as_text(reply.result)) > MAX_STORED_CHARS:
            reply.result = clip(text, CLIPPED_CHARS)
    for attempt in (attempt for call in trial.calls for attempt in call.attempts):
        if len(text := as_text(attempt.served)) > MAX_STORED_CHARS:
            attempt.served = clip(text, CLIPPED_CHARS)
    return trial, trial.model_dump_json()


def is_altered(text: str) -> bool:
    """Whether `as_stored` clipped this text or blanked a part of it."""
    return has_mark(text) or bool(_CLIPPED.fullmatch(text, CLIPPED_CHARS))
