"""A run remembers its store, so that `resume` means the same in any folder and any shell."""

from collections.abc import Sequence
from contextlib import suppress

from windtunnel.runner.config import trust
from windtunnel.runner.config.model import Tracking
from windtunnel.runner.results.folder import RunFolder
from windtunnel.runner.tracking import store


def settle_store(run: RunFolder, tracking: Tracking) -> str:
    """The store that the run has used, or else the one that its config chooses, which is noted in its summary."""
    chosen = store.chosen_uri(tracking.uri) or store.default_uri()
    summary = run.summary()
    noted = summary.tracking_uri
    if not (noted or tracking.uri or "tracking.uri" in summary.swept):  # Older sweeps noted it only in runs that began.
        noted = next(filter(None, (each.summary().tracking_uri for each in (run.sweep() or run).runs())), None)
    uri = noted if noted and noted != _as_noted(chosen) and _still_counts(noted) else chosen
    if not store.sqlite_file(uri):
        trust.remember(_token(_as_noted(uri)))
    if summary.tracking_uri != _as_noted(uri):
        with suppress(OSError):
            run.save(summary.model_copy(update={"tracking_uri": _as_noted(uri)}))
    return uri


def with_tracking(runs: Sequence[RunFolder], words: Sequence[str]) -> list[str]:
    """The words of a `resume`. A run that was sent to MLflow later stays tracked, though its saved config says not."""
    is_tracked = any(run.summary().tracking_uri for run in runs)
    is_decided = any(word.startswith(("tracking.enabled=", "tracking=")) for word in words)
    return [*words, "tracking.enabled=true"] if is_tracked and not is_decided else list(words)


def send_again(runs: Sequence[RunFolder], words: Sequence[str]) -> None:
    """Any tracking setting on the line of a `resume` sends the runs again, and an address replaces their store."""
    if settings := [word for word in words if word.startswith("tracking")]:
        moves = any("uri" in word for word in settings)
        for run in runs:
            summary = run.summary()
            summary.uploaded, summary.tracking_uri = False, None if moves else summary.tracking_uri
            run.save(summary)


def _as_noted(uri: str) -> str:
    return store.sqlite_uri(file) if (file := store.sqlite_file(uri)) else store.without_credentials(uri)


def _still_counts(noted: str) -> bool:
    """Folders get moved and shared. So a file must still be there, and a server be one that this user has chosen."""
    return file.is_file() if (file := store.sqlite_file(noted)) else trust.is_remembered(_token(noted))


def _token(server: str) -> bytes:
    return f"MLflow at {server}".encode()
