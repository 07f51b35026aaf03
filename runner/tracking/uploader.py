"""What is sent to MLflow. It works from folders alone, so any step can be done again later, and doubles nothing."""

import re
import textwrap
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import cache
from itertools import islice

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.tracing.client import TracingClient
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NOTE

from windtunnel.core.text import as_text, clip
from windtunnel.runner.config.document import leaves
from windtunnel.runner.results.fault_map import FaultMap
from windtunnel.runner.results.folder import RunFolder, SweepFolder
from windtunnel.runner.results.logs import LOGS
from windtunnel.runner.results.map_findings import describe_map
from windtunnel.runner.results.records import Status, Summary, SweepSummary, TrialRecord
from windtunnel.runner.tracking.links import KEY_TAG, TRACES_TAG, VIEW_TAGS
from windtunnel.runner.tracking.store import TracesRefused, root_cause, sqlite_file
from windtunnel.runner.tracking.traces import Trace, sample, trace_id

TRACES_PER_CALL = 50
MAX_NOTE_CHARS = 4000
SLOWEST_BYTES_PER_SECOND = 100_000

_RUN_FILES = ("config.yaml", "summary.json", "trials.jsonl", "report.html", "explore.json", *LOGS)
_SWEEP_FILES = ("report.html", "comparison.json")
_STATUS: dict[Status, str] = {"complete": "FINISHED", "interrupted": "KILLED"}


class Uploader:
    def __init__(self, uri: str, alive: Callable[[float], None]) -> None:
        """`alive` is called before each slow step, with the extra seconds that it may take."""
        self._alive = alive
        self._local = None
        self._running: set[str] = set()
        self._varying = cache(_varying)
        if file := sqlite_file(uri):
            from windtunnel.runner.tracking.local import LocalStore

            self._local = LocalStore(file)
            self._local.prepare()
            uri = self._local.uri
        self._lock = self._local.lock if self._local else nullcontext()
        with self._lock:
            self._client = MlflowClient(uri)
        self._tracing = TracingClient(uri)

    def begin(self, run: RunFolder, sweep: SweepFolder | None) -> None:
        for logged in self._open(run, sweep).values():
            if logged.info.status != "RUNNING":
                self._client.update_run(logged.info.run_id, "RUNNING")
                self._running.add(logged.info.run_id)

    def end(self, run: RunFolder, sweep: SweepFolder | None, traces: str) -> int:
        """Returns how many trials were sent as traces."""
        logged = self._open(run, sweep)[run]
        run_id, summary = logged.info.run_id, run.summary()
        now, trials = int(time.time() * 1000), int(summary.metrics.get("trials", 0))
        changed = [name for name, value in summary.metrics.items() if logged.data.metrics.get(name) != value]
        changed.sort(key=lambda name: name != "success_rate")  # MLflow's comparison plots the first.
        metrics = [Metric(name, summary.metrics[name], now, trials) for name in changed]
        fault_map = FaultMap.of(run)
        # They quote the agent, and what is indented is not read as Markdown.
        found = [textwrap.indent(each, "    ") for each in describe_map(fault_map)] if fault_map else []
        counts = (
            {"all": fault_map.count(), "judged": fault_map.judged, "new_harm": fault_map.new_harm} if fault_map else {}
        )
        metrics += [Metric(f"cells/{name}", count, now, trials) for name, count in counts.items()]
        caveats = clip("\n\n".join(map(str, [*found, *summary.caveats])), MAX_NOTE_CHARS)
        tags = {"windtunnel.status": summary.status, MLFLOW_RUN_NOTE: caveats}
        self._client.log_batch(run_id, metrics, tags=[RunTag(*tag) for tag in tags.items()])
        self._send_files(run_id, run, _RUN_FILES)
        self._terminate(run_id, _STATUS.get(summary.status, "FAILED"))
        try:
            if traces != "none" or TRACES_TAG in logged.data.tags:
                self._delete_stale_traces(logged, run)
            sent = self._send_traces(logged, summary, {"all": run.trials(), "sample": sample(run)}.get(traces, ()))
        except (MlflowException, NotImplementedError) as error:
            raise TracesRefused(root_cause(error)) from None
        if sent:
            self._client.set_tag(run_id, TRACES_TAG, f"{sent} of {trials} trials")
        self._alive(0)  # If the runner is gone, the folder may be another's by now.
        run.save(summary.model_copy(update={"uploaded": True}))
        return sent

    def end_sweep(self, sweep: SweepFolder) -> None:
        if logged := self._saved_run(sweep.summary()):
            self._send_files(logged.info.run_id, sweep, _SWEEP_FILES)
            statuses = {run.summary().status for run in sweep.runs()} - {"complete", "skipped"}
            was_stopped = statuses & {"interrupted", "pending", "running"}
            status = "KILLED" if was_stopped else "FAILED" if statuses else "FINISHED"
            self._terminate(logged.info.run_id, status)

    def abandon(self) -> None:
        """The runner is stopping, so nothing would ever end the runs that are open."""
        for run_id in list(self._running):
            self._terminate(run_id, "KILLED")

    def _terminate(self, run_id: str, status: str) -> None:
        self._client.set_terminated(run_id, status)
        self._running.discard(run_id)

    def _send_files(self, run_id: str, folder: RunFolder | SweepFolder, names: Iterable[str]) -> None:
        for file in (folder.path / name for name in names):
            if file.exists():
                self._alive(file.stat().st_size / SLOWEST_BYTES_PER_SECOND)
                self._client.log_artifact(run_id, str(file))

    def _delete_stale_traces(self, logged: Run, run: RunFolder) -> None:
        """A trial that was run again has its first try's id, and MLflow would merge the spans and tags of the two."""
        experiment, token = logged.info.experiment_id, None
        began: dict[str, int] = {}
        while True:
            self._alive(0)
            page = self._tracing.search_traces(
                locations=[experiment], run_id=logged.info.run_id, include_spans=False, page_token=token
            )
            began |= {trace.info.trace_id: trace.info.request_time for trace in page}
            if not (token := page.token):
                break
        key = run.summary().key
        ids = ((trace_id(trial, key, experiment), trial) for trial in (run.trials() if began else ()))
        stale = (each for each, trial in ids if each in began and abs(began[each] - trial.started * 1000) > 1)
        while batch := list(islice(stale, TRACES_PER_CALL)):
            self._alive(len(batch))
            self._tracing.delete_traces(experiment, trace_ids=batch)

    def _send_traces(self, logged: Run, summary: Summary, trials: Iterable[TrialRecord]) -> int:
        """Not through MLflow's usual tracing calls: their queue drops traces in a burst, and says nothing."""
        experiment, sent = logged.info.experiment_id, 0
        traces = (Trace(trial, summary, experiment) for trial in trials)
        while batch := list(islice(traces, TRACES_PER_CALL)):
            self._alive(len(batch))
            for trace in batch:
                self._tracing.start_trace(trace.info(logged.info.run_id))
            self._tracing.log_spans(experiment, [span for trace in batch for span in trace.spans])
            sent += len(batch)
        return sent

    def _open(self, run: RunFolder, sweep: SweepFolder | None) -> dict[RunFolder | SweepFolder, Run]:
        """The MLflow runs of these folders, created if need be."""
        opened: dict[RunFolder | SweepFolder, Run] = {}
        summary = run.summary()
        tags = {MLFLOW_RUN_NOTE: summary.planner}
        again = "rescored " * bool(summary.rescored_from)
        swept = " ".join(f"{key}={value}" for key, value in summary.swept.items())
        rest = f" ({summary.unswept})" if summary.unswept else ""
        if sweep:
            keys = ", ".join(summary.swept) or summary.label
            name = f"{again}sweep of {keys}{rest} {sweep.path.name.split('_', 1)[-1]}"
            opened[sweep] = self._find_or_create(sweep, name, {})
            tags[MLFLOW_PARENT_RUN_ID] = opened[sweep].info.run_id
        opened[run] = logged = self._find_or_create(run, again + (swept or summary.label) + rest, tags)
        self._running.update(each.info.run_id for each in opened.values() if each.info.status == "RUNNING")
        if not logged.data.params:
            settings, varying = _settings(run), self._varying(sweep) if sweep else set()
            params = [Param(*each) for each in settings.items() if each[0] not in varying]
            as_tags = [RunTag(*each) for each in settings.items() if each[0] in varying]
            self._client.log_batch(logged.info.run_id, params=params, tags=as_tags)
        if sweep and logged.data.tags.get(MLFLOW_PARENT_RUN_ID) != tags[MLFLOW_PARENT_RUN_ID]:
            self._client.set_tag(logged.info.run_id, MLFLOW_PARENT_RUN_ID, tags[MLFLOW_PARENT_RUN_ID])
        return opened

    def _find_or_create(self, folder: RunFolder | SweepFolder, label: str, tags: dict[str, str]) -> Run:
        summary = folder.summary()
        if logged := self._saved_run(summary):
            return logged
        experiment = self._experiment(summary.name)
        # A runner that was killed just after it created the run has not saved its id.
        found = self._client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{summary.key}'", max_results=1)
        tags = tags | {KEY_TAG: summary.key, "windtunnel.folder": str(folder.path)}
        logged = found[0] if found else self._client.create_run(experiment, tags=tags, run_name=clip(label, 200))
        folder.save(summary.model_copy(update={"mlflow_run_id": logged.info.run_id}))  # type: ignore[arg-type]
        return logged

    def _saved_run(self, summary: Summary | SweepSummary) -> Run | None:
        """None if it was deleted, or is in another store."""
        if summary.mlflow_run_id is None:
            return None
        try:
            logged = self._client.get_run(summary.mlflow_run_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        has_its_key = logged.data.tags.get(KEY_TAG) == summary.key
        return logged if has_its_key and logged.info.lifecycle_stage == "active" else None

    def _experiment(self, name: str) -> str:
        with self._lock:
            found = self._client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active":
                for tag in VIEW_TAGS.items() - found.tags.items():  # An earlier release made it.
                    with suppress(MlflowException):  # On a server, only its owner may be allowed to.
                        self._client.set_experiment_tag(found.experiment_id, *tag)
                return str(found.experiment_id)
            if found:
                self._free_name(found)
            try:
                if self._local:
                    return self._client.create_experiment(name, self._local.artifacts, VIEW_TAGS | self._local.tags)
                return self._client.create_experiment(name, tags=VIEW_TAGS)
            except MlflowException:
                if found := self._client.get_experiment_by_name(name):  # Another machine was quicker.
                    return str(found.experiment_id)
                raise

    def _free_name(self, deleted: Experiment) -> None:
        """A deleted experiment keeps its name. To restore it for good would bring back all its runs."""
        self._client.restore_experiment(deleted.experiment_id)
        self._client.rename_experiment(deleted.experiment_id, f"{deleted.name} (deleted {deleted.experiment_id})")
        self._client.delete_experiment(deleted.experiment_id)


def _varying(sweep: SweepFolder) -> set[str]:
    """The settings that differ only because a swept key does, such as `faults.rules.0.rate` under `faults`.

    They are logged as tags. MLflow's comparison takes the first three params that differ as its axes, by name.
    """
    runs = sweep.runs()
    settings, summary = [_settings(run) for run in runs], runs[0].summary()
    differing = {key for each in settings for key, _ in each.items() ^ settings[0].items()}
    return {key for key in differing if key not in map(_as_key, [*summary.swept, *summary.choices])}


def _as_key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:250]


def _settings(run: RunFolder) -> dict[str, str]:
    """The options by name, then the settings within them. The saved config has no secret, so neither do these."""
    summary = run.summary()
    left_out = ("choices", "scenario", "servers", "tracking", "name", "host", "port")
    params = dict(summary.choices)
    for path, value in leaves({key: value for key, value in run.config().items() if key not in left_out}):
        if value not in (None, {}, []) and not {"_target_", "discovery"} & set(path):
            params.setdefault(".".join(path), as_text(value))
    return {_as_key(key): clip(value, 500) for key, value in (summary.swept | params).items()}
