"""The runner's side of tracking.

MLflow lives in a child process: its seconds of importing overlap with ours, its memory is not the runner's, and a
server that hangs can be given up on. A run never depends on it, and `resume` uploads whatever is missing.
"""

import os
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from windtunnel.core.errors import SetupError
from windtunnel.core.processes import supervisor
from windtunnel.core.text import clip
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.results.folder import RunFolder, SweepFolder
from windtunnel.runner.terminal import command, say
from windtunnel.runner.tracking import store
from windtunnel.runner.tracking.remembered import settle_store
from windtunnel.runner.tracking.worker import work

START_SECONDS = 120
"""For importing MLflow, and for any step on a database, on a cold and busy machine."""
PATIENCE_SECONDS = 20
"""How long a tracking server may be silent. An upload that makes progress may take as long as it needs."""
STOP_SECONDS = 5
"""For marking the open runs as killed, once the runner has stopped or has been killed."""


class Tracker:
    def __init__(self, configs: list[RunConfig]) -> None:
        self._scrub = Scrubber(configs)
        self._uris = {store.chosen_uri(each.tracking.uri) or "" for each in configs if each.tracking.enabled}
        self._child: tuple[Connection, socket.socket] | None = None
        self._traced = self._traceable = 0
        self._refused: set[RunFolder] = set()
        self._stores: dict[RunFolder, str] = {}
        self._opened: set[str] = set()
        self._sent_to = ""
        self.problems: list[str] = []
        self.ui_words: list[str] = []
        """What `ui` must be told to open the store that was used."""

    def __enter__(self) -> Self:
        if self._uris:
            ours, theirs = Pipe()
            job = partial(work, with_sql=not all(map(store.is_server, self._uris)))
            with theirs, open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
                stdio, env = [nowhere.fileno()] * 3, store.environment() | {"TMPDIR": supervisor.scratch_folder()}
                keeper = supervisor.launch(
                    job, stdio, descriptors=[theirs.fileno()], env=env, term_seconds=STOP_SECONDS
                )
            self._child = ours, keeper
        return self

    def __exit__(self, *_: object) -> None:
        for end in self._child or ():
            end.close()
        self._child = None

    def choose_stores(self, configs: Mapping[RunFolder, RunConfig]) -> None:
        """Call it before any run begins, so that those which never do remember their store too."""
        for run, config in configs.items():
            if config.tracking.enabled:
                self._stores[run] = uri = settle_store(run, config.tracking)
                if uri != (store.chosen_uri(None) or store.default_uri()):
                    self.ui_words = [shlex.quote(f"tracking.uri={store.without_credentials(uri)}")]

    def begin(self, run: RunFolder, config: RunConfig) -> None:
        """It returns once MLflow is idle, so that no trial shares the machine with it."""
        if config.tracking.enabled:
            self._ask("begin", run, config, run, run.sweep())

    def end(self, run: RunFolder, config: RunConfig) -> None:
        summary = run.summary()
        is_due = config.tracking.enabled and not summary.uploaded and run not in self._refused
        if is_due and (summary.metrics or summary.mlflow_run_id):
            if traced := self._ask("end", run, config, run, sweep := run.sweep(), config.tracking.traces):
                self._traced += traced
                self._traceable += int(summary.metrics["trials"])
            if sweep is None:
                self._count_traces()

    def end_sweep(self, sweep: SweepFolder, run: RunFolder, config: RunConfig) -> None:
        """The sweep is in the store of `run`, which is one of its own."""
        if config.tracking.enabled and sweep.summary().mlflow_run_id:
            self._ask("end_sweep", run, config, sweep)
        self._count_traces()

    def _count_traces(self) -> None:
        if self._traced:
            rest = "" if self._traced == self._traceable else ", favouring failures. tracking.traces=all sends the rest"
            counts = f"{self._traced:,} of {self._traceable:,}"
            say(f"Traces sent to MLflow{self._sent_to}: {counts} trials{rest}.", "dim", stderr=True)
        self._traced = self._traceable = 0

    def _ask(self, action: str, run: RunFolder, config: RunConfig, *arguments: Any) -> Any:
        """After one failure nothing more is asked, or each run of a sweep would wait for the same dead server."""
        if self._child is None:
            return None
        uri = self._stores[run]
        shown, later = store.without_credentials(uri), partial(_how_to_upload, uri, run, config)
        self._sent_to = "" if uri == store.default_uri() else f" at {shown}"
        try:
            self._child[0].send((action, uri, *arguments))
            answer = _answer(self._child[0], PATIENCE_SECONDS if store.is_server(uri) else START_SECONDS)
        except store.TracesRefused as error:
            if not self._refused:
                self.problems.append(f"MLflow at {shown} did not take the traces: {self._cause(error)}\n{later()}")
            self._refused.add(run)
            answer = None
        except (OSError, EOFError) as error:
            self.__exit__()
            may_recover = store.is_server(uri) or uri in self._opened
            if isinstance(error, store.StoreFailed) and not may_recover:
                raise SetupError(
                    f"The MLflow store at {shown} can't be used: {self._cause(error)}\n"
                    "Set tracking.uri to sqlite:///FILE or http(s)://SERVER, or set tracking.enabled=false."
                ) from None
            self.problems.append(f"MLflow at {shown} did not take the results: {self._cause(error)}\n{later()}")
            return None
        except KeyboardInterrupt:
            if action != "begin":
                say(f"The upload of the results to MLflow was stopped.\n{later()}", "yellow", stderr=True)
            self._stop(*self._child)
            raise
        self._opened.add(uri)
        return answer

    def _stop(self, connection: Connection, keeper: socket.socket) -> None:
        try:
            connection.close()
            with suppress(OSError):
                keeper.shutdown(socket.SHUT_WR)
                keeper.recv(16)  # Its exit status comes once the open runs are marked.
        finally:
            self.__exit__()

    def _cause(self, error: Exception) -> str:
        return clip(self._scrub(str(error) or "its process ended"), 300)


def _how_to_upload(uri: str, run: RunFolder, config: RunConfig) -> str:
    """The run remembers its store, but not a password in its address, nor how many traces were asked for."""
    words = []
    if (run.config().get("tracking") or {}).get("traces", "sample") != config.tracking.traces:
        words.append(f"tracking.traces={config.tracking.traces}")
    variable = next((name for name, value in os.environ.items() if value == uri), None)
    if variable and store.without_credentials(uri) != uri:
        words.append(f"tracking.uri=${{oc.env:{variable}}}")
    resume = command("resume", *map(shlex.quote, [str((run.sweep() or run).path), *words]))
    return f"They are kept on disk. To upload them later: {resume}"


def _answer(connection: Connection, patience: float) -> Any:
    seconds: float = START_SECONDS
    while connection.poll(seconds):
        state, value = connection.recv()
        if state == "done":
            return value
        if state == "failed":
            raise value
        seconds = patience + value
    raise TimeoutError(f"no answer in {seconds:.0f} s")
