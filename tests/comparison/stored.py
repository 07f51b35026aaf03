"""Made-up runs, stored as the runner stores them."""

from pathlib import Path

import yaml

from windtunnel.core.check import Verdict
from windtunnel.core.events import Attempt, CallEvent, EffectEvent, FaultEvent
from windtunnel.runner.results.folder import RunFolder, SweepFolder
from windtunnel.runner.results.records import Conditions, Summary, SweepSummary, TrialRecord

PLANNER = "These results come from a rule-based planner, not a language model."
FLAKY = {"rules": [{"kind": "error", "rate": 0.3}]}
CHOICES = {"scenario": "shop", "protocol": "mcp", "model": "rules", "faults": "flaky", "recovery": "retry"}


def trial(case="a", repeat=0, passed=True, *, ms=10.0, orders=1, fault=None, messages=2, usage=None, **fields):
    attempt = Attempt(number=1, at_ms=0, ms=ms / 2, messages=messages)
    where = {"service": "shop", "operation": "order"}
    call = CallEvent(id="c1", at_ms=0, ms=ms / 2, role="service", number=1, attempts=[attempt], usage=usage, **where)
    effects = [EffectEvent(at_ms=1, parent="c1", arguments={"item": "bolt"}, **where)] * orders
    faults = [FaultEvent(at_ms=0, parent="c1", kind=fault, rule=0, target="shop.order")] if fault else []
    usual = {
        "id": f"{case}/{repeat}",
        "request_id": "t0",
        "is_assessed": True,
        "started": 0,
        "outcome": "passed" if passed else "failed",
        "checks": [Verdict(name="ordered once", passed=passed, reason=f"{orders} orders")],
        "events": [call, *faults, *effects],
    }
    return TrialRecord(case=case, repeat=repeat, latency_ms=ms, effects=effects, faults=faults, **usual | fields)


def trials(passes, of=40, **options):
    """Repeats of one case, of which the first few pass."""
    return [trial("a", repeat, repeat < passes, **options) for repeat in range(of)]


def store(path, records, *, choices=None, config=None, **summary):
    run, records, choices = RunFolder(Path(path).resolve()), list(records), CHOICES | (choices or {})
    run.path.mkdir(parents=True)
    cases = [{"name": name, "request": "Order."} for name in dict.fromkeys(record.case for record in records)]
    usual = {"seed": 0, "cases": None, "concurrency": 1, "scenario": {"cases": cases}, "faults": FLAKY}
    config = usual | {"choices": choices} | (config or {})
    run.config_file.write_text(yaml.safe_dump(config))
    run.trials_file.write_text("".join(record.model_dump_json() + "\n" for record in records), encoding="utf-8")
    usual = {"status": "complete", "planned": len(records), "conditions": Conditions(has_ledger=True)}
    made = Summary(
        key="made_up", label="shop", choices=choices, **usual | {"name": "shop", "planner": PLANNER} | summary
    )
    rates = [rule.get("rate", 1) for rule in config["faults"]["rules"]]
    made.conditions.set_faults(rates, follows_plan=made.planner == PLANNER)
    made.conditions.concurrency = config["concurrency"]
    run.save(made)
    return run


def sweep(path, keys, arms, **options):
    """`arms` maps the swept values, with a space between them, to trials."""
    runs = [
        store(Path(path, str(job)), records, swept=dict(zip(keys.split(), values.split(), strict=True)), **options)
        for job, (values, records) in enumerate(arms.items())
    ]
    SweepFolder(Path(path)).save(SweepSummary(key="made_up", name="shop", jobs=[run.path.name for run in runs]))
    return runs
