import shutil
from pathlib import Path

from tests.support.experiments import purchase
from tests.support.model import loopback_model
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.runner.results.folder import open_folder

FILES = {"config.yaml", "summary.json", "trials.jsonl", "report.html", "mcp.log", "mcp_summary.log", "evaluation.log"}


def test_a_run_has_its_options_and_settings_as_params(swept, swept_store):
    folder = swept.runs()[0]
    params = swept_store.run_of(folder).data.params
    assert params.items() >= folder.summary().choices.items()
    assert params.items() >= {"protocol": "hybrid", "repeats": "2", "faults.rules.0.kind": "lost_reply"}.items()


def test_a_run_has_every_metric_and_file(swept, swept_store):
    for folder, success in zip(swept.runs(), (0, 1), strict=True):
        logged = swept_store.run_of(folder)
        assert logged.data.metrics == folder.summary().metrics
        assert logged.data.metrics["success_rate"] == success
        assert {each.path for each in swept_store.client.list_artifacts(logged.info.run_id)} == FILES
        assert swept_store.artifact(folder, "trials.jsonl") == folder.trials_file.read_bytes()
        assert "rule-based planner" in logged.data.tags["mlflow.note.content"]


def test_a_sweeps_runs_are_grouped_under_one_that_has_the_comparison(swept, swept_store):
    parent = swept_store.run_of(swept)
    children = [swept_store.run_of(folder) for folder in swept.runs()]
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 2
    assert [child.info.run_name[-18:] for child in children] == ["late 1 (repeats=2)", "late 2 (repeats=2)"]
    assert [each.info.status for each in swept_store.runs()] == ["FINISHED"] * 3
    assert swept_store.client.get_experiment(parent.info.experiment_id).name == "bolts"
    for name in ("report.html", "comparison.json"):
        assert swept_store.artifact(swept, name) == (swept.path / name).read_bytes()


def test_names_that_mlflow_refuses_do_not_cost_a_run_its_metrics(run, store):
    checks = [{"name": name, "assert": "true"} for name in ("pass@3 [0]", "../up", "été", "x" * 300)]
    gates = {"check/pass_3 _0_": {"min": 1}}
    folder = run(purchase(protocol="local", name="Bob's «runs»", gates=gates, scenario={"checks": checks})).folder
    store.upload(folder)
    logged = store.run_of(folder).data.metrics
    assert logged == folder.summary().metrics
    assert sum(name.startswith("check/") for name in logged) == 4


def test_no_secret_reaches_the_store(run, store, monkeypatch):
    key, password = "sk-0f9e8d7c6b5a4f3e", "Hunter2-Hunter2"
    monkeypatch.setenv("SHOP_API_KEY", key)
    with loopback_model(lambda _: f"Your key is {key}", key=key) as model:
        arms = [model.url, model.url.replace("://", f"://bob:{password}@")]
        experiment = purchase(protocol="local", model="local", sweep={"model.base_url": arms})
        sweep = run(experiment, "model.api_key_env=SHOP_API_KEY", tracking=True, expect=None).folder
    assert store.trace(sweep.runs()[0], "three/0").data.spans[0].outputs == "Your key is [secret]"
    assert len(store.runs()) == 3
    stored = b"".join(file.read_bytes() for file in Path("mlruns").rglob("*") if file.is_file())
    assert key.encode() not in stored
    assert password.encode() not in stored


def test_without_tracking_there_is_no_store(run):
    assert "MLflow" not in run(purchase(protocol="local")).out
    assert not Path("mlruns").exists()


def test_a_repeated_upload_doubles_nothing(unsent, store):
    store.upload(unsent)
    unsent.save(unsent.summary().model_copy(update={"mlflow_run_id": None}))  # as if killed before it could be saved
    store.upload(unsent)
    (logged,) = store.runs()
    assert len(store.client.get_metric_history(logged.info.run_id, "success_rate")) == 1
    assert len(store.traces(unsent, linked=False)) == 3


def test_a_run_deleted_meanwhile_is_logged_afresh(unsent, store):
    store.uploader.begin(unsent, None)
    deleted = store.run_of(unsent).info.run_id
    store.client.delete_run(deleted)
    store.upload(unsent)
    (logged,) = store.runs()
    assert logged.info.run_id == unsent.summary().mlflow_run_id != deleted
    assert logged.data.metrics == unsent.summary().metrics
    assert logged.data.params["protocol"] == "local"


def test_a_deleted_experiment_stays_deleted_and_frees_its_name(unsent, store):
    for _ in range(2):
        store.upload(unsent)
        store.client.delete_experiment(store.run_of(unsent).info.experiment_id)
    store.upload(unsent)
    (logged,) = store.runs()
    assert store.client.get_experiment(logged.info.experiment_id).name == "windtunnel"
    assert len(store.traces(unsent)) == 3


def test_a_deleted_sweep_is_logged_afresh_and_keeps_its_runs(swept, store):
    sweep = open_folder(Path(shutil.copytree(swept.path, "sweep")))
    first = sweep.runs()[0]
    store.upload(first, sweep=sweep)
    store.client.delete_run(sweep.summary().mlflow_run_id)
    store.upload(first, sweep=sweep)
    assert store.run_of(sweep).info.lifecycle_stage == "active"
    assert store.run_of(first).data.tags["mlflow.parentRunId"] == store.run_of(sweep).info.run_id


def test_only_the_swept_keys_differ_among_a_sweeps_params_so_they_are_the_comparisons_axes(windtunnel, store):
    words = ["scenario=enrichment", "protocol=local", "faults=none,flaky", "recovery=none,safe", "seed=3"]
    sweep = windtunnel("-m", *words).folder
    for folder in sweep.runs():
        store.upload(folder, "none", sweep)
    first, *others = (store.run_of(folder) for folder in sweep.runs())
    differing = {key for each in others for key, _ in each.data.params.items() ^ first.data.params.items()}
    assert differing == {"faults", "recovery"}
    assert others[-1].data.tags["recovery.writes"] == "once"
    assert first.info.run_name == "faults=none recovery=none (seed=3)"
    assert store.run_of(sweep).info.run_name.startswith("sweep of faults, recovery (seed=3) ")


def test_a_name_says_what_differs_from_the_defaults():
    def name(*words):
        return Study(Invocation(words=words)).jobs[0].label

    assert name("protocol=mcp", "seed=0", "name=mine") == "conference"
    assert name("faults=flaky", "recovery=safe", "seed=3") == "conference faults=flaky recovery=safe seed=3"
    assert name("faults={rules:[{kind:error}]}") == "conference faults=error"


def test_a_trace_names_its_own_run(swept, swept_store):
    for folder in swept.runs():
        named = {each.trace_metadata["mlflow.sourceRun"] for each in swept_store.traces(folder)}
        assert named == {folder.summary().mlflow_run_id}
