"""Links into MLflow's pages that open on the latest results. Its own front page shows no runs."""

import json
from urllib.parse import quote, urlencode

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

KEY_TAG = "windtunnel.key"
TRACES_TAG = "windtunnel.traces"
MAX_COMPARED = 50
"""More would not fit in a link."""
RECENT = 5
"""How many runs are compared when the latest is not in a sweep."""

_MEASURED = "metrics.success_rate >= 0"
"""MLflow's comparison plots only the metrics that every run has, so a run that has none yet is left out."""

# MLflow folds a sweep's runs away unless the order is other than its default, which this is by its spelling alone.
_NEWEST_FIRST = {"orderByKey": "attributes.`start_time`"}
_NAME = "attributes.`Run Name`"
_SHOWN_METRICS = ("success_rate", "duplicate_effect_rate", "repeated_write_rate", "trials", "latency_p50_ms")
_SHOWN_GROUPS = ("scenario", "architecture", "protocol", "model", "faults", "recovery", "servers", "registry")
_WIDTHS = {f"metrics.`{name}`": 60 + 6 * len(name) for name in _SHOWN_METRICS}
_WIDTHS |= {f"params.`{name}`": 110 for name in _SHOWN_GROUPS}
_VIEW = _NEWEST_FIRST | {
    "selectedColumns": [*_WIDTHS],
    "columnOrder": [_NAME, *_WIDTHS],
    "columnWidths": {_NAME: 400} | _WIDTHS,
}
_TRACES_VIEW = {"single": {"cols": "start_time,trace_name,run_name,state,input,output,duration"}, "multi": {}}
_RUNS_TAG, _TRACES_VIEW_TAG = "mlflow.sharedViewState.windtunnel", "mlflow.tracesV4ViewState.windtunnel"
VIEW_TAGS = {
    _RUNS_TAG: json.dumps(_VIEW),
    _TRACES_VIEW_TAG: json.dumps({"name": "Windtunnel", "createdAt": 0, "state": json.dumps(_TRACES_VIEW)}),
}
"""The columns of an experiment's tables of runs and of traces. A link can name a view but can't hold one."""


def links(client: MlflowClient, base: str) -> dict[str, str]:
    """Return the links by title. There are none if the store has no run of ours."""

    def link(page: str, **query: str) -> str:
        return f"{base}/#/{page}?{urlencode(query, quote_via=quote, safe=',')}"

    experiments = {experiment.experiment_id: experiment for experiment in client.search_experiments()}
    if not (latest := _runs(client, [*experiments], 1)):
        return {}
    experiment = latest[0].info.experiment_id
    if sweep := latest[0].data.tags.get(MLFLOW_PARENT_RUN_ID):
        in_sweep = f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{sweep}'"
        runs = _runs(client, [*experiments], MAX_COMPARED, in_sweep, _MEASURED)[::-1]
    else:
        runs = _runs(client, [experiment], RECENT, _MEASURED)

    tags = experiments[experiment].tags
    view = {"viewStateShareKey": "windtunnel"} if _RUNS_TAG in tags else _NEWEST_FIRST
    found = {"Runs": link(f"experiments/{experiment}/runs", workflowType="machine_learning", **view)}
    if len(runs) > 1:
        ids, homes = [run.info.run_id for run in runs], sorted({run.info.experiment_id for run in runs})
        found["Compare"] = link("compare-runs", runs=_compact(ids), experiments=_compact(homes))
    if any(TRACES_TAG in run.data.tags for run in runs):
        view = {"traceViewShareKey": "windtunnel"} if _TRACES_VIEW_TAG in tags else {}
        found["Traces"] = link(f"experiments/{experiment}/traces", startTimeLabel="ALL", **view)
    return found


def _runs(client: MlflowClient, experiments: list[str], most: int, *conditions: str) -> list[Run]:
    """Ours, the newest first. A sweep's own run has no params."""
    ours = " AND ".join([f"tags.`{KEY_TAG}` LIKE '%'", "params.scenario LIKE '%'", *conditions])
    return list(client.search_runs(experiments, ours, max_results=most))


def _compact(ids: list[str]) -> str:
    return json.dumps(ids, separators=(",", ":"))
