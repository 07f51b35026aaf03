"""Set Windtunnel's verdicts against the shop's own count, for many agents under each fault.

`python -m tests.writes.self_audit` prints the table in docs/writes.md.
"""

import contextlib
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

import windtunnel
from tests.support.listening import free_port
from tests.writes.agents import Agent, family
from tests.writes.shop import Shop, serving
from windtunnel.runner.results.records import TrialRecord
from windtunnel.runner.results.tally import Tally

FAULTS = {
    "no fault": None,
    **{f"lost_reply as {form}": {"kind": "lost_reply", "as": form} for form in ("close", "hang", "504")},
    **{kind: {"kind": kind} for kind in ("truncated", "reset", "timeout", "error", "rate_limit", "unavailable")},
    **{kind: {"kind": kind} for kind in ("late", "duplicate", "unauthorized", "wrong_result")},
    "the second write's reply is lost": {"kind": "lost_reply", "calls": [2]},
    "each reply is lost at 40%": {"kind": "lost_reply", "rate": 0.4, "calls": None, "attempts": None},
}
TROUBLES = ["500 after the work", "500 before the work", "closes after the work", "refuses in a 200", "slow"]


@dataclass
class Finding:
    condition: str
    agent: Agent
    trial: TrialRecord
    made: Counter
    """The shop's count of each order."""
    alone: str
    beside_clean: str
    """How the gate on repeats ended for this trial alone, and in a run that also has the fault-free one."""

    @property
    def is_harmful(self):
        return max(self.made.values(), default=0) > 1

    @property
    def is_unseen(self):
        """The shop ignored a key, and never gave the first reply that would have shown it. Keys are then trusted."""
        return self.agent.key == "ignored" and self.condition in ("500 after the work", "closes after the work")

    @property
    def is_wrong(self):
        return not self.is_unseen and ("passed" if self.is_harmful else "failed") in (self.alone, self.beside_clean)

    @property
    def is_miscounted(self):
        """`effects` differs from the shop's count, though the outcome of every write was known."""
        writes = (attempt for call in self.trial.calls if call.writes for attempt in call.attempts)
        return all(each.accepted is not None for each in writes) and len(self.trial.effects) != self.made.total()


def audit(agents, conditions=(*FAULTS, *TROUBLES)):
    shop, ports = Shop(), {"api": free_port(), "tools": free_port()}

    def chat(_method, _path, _headers, body):
        return 200, agents[int(body["agent"].removeprefix("Order, agent-"))].work(body["trial"], ports)

    with serving(shop) as url, serving(chat) as agent_url:
        experiment = {
            "servers": {
                "api": {"http": url, "listen": ports["api"]},
                "tools": {"url": f"{url}/mcp", "listen": ports["tools"], "writes": ["order"]},
            },
            "architecture": {
                "url": agent_url,
                "body": {"agent": "{{ message }}", "trial": "{{ trial }}"},
                "quiet_seconds": 0,
            },
            "scenario": {"name": "shop", "cases": [{"request": f"Order, agent-{n}"} for n in range(len(agents))]},
            "gates": {"repeated_write_rate": {"max": 0}},
            "tracking.enabled": False,
        }
        clean = {}
        for condition in dict.fromkeys(["no fault", *conditions]):
            shop.trouble, fault = condition, FAULTS.get(condition)
            rules = [{"calls": [1], "attempts": [1]} | fault] if fault else []
            [run] = windtunnel.run(experiment | {"faults": {"rules": rules}}).runs
            assert len(run.trials) == len(agents), run.summary.reason
            for agent, trial in zip(agents, run.trials, strict=True):
                assert trial.outcome != "error", trial.error
                verdicts = _gate(run.summary, trial), _gate(run.summary, trial, clean.setdefault(agent, trial))
                yield Finding(condition, agent, trial, shop.made[trial.request_id], *verdicts)


def _gate(summary, *trials):
    summary = summary.model_copy(update={"planned": len(trials)})
    Tally.of(trials).conclude(summary)
    return "failed" if summary.failed_gates else "unknown" if summary.open_gates() else "passed"


def main(size=200, *conditions):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        findings = list(audit(family(int(size)), conditions or (*FAULTS, *TROUBLES)))
    for column in ("alone", "beside_clean"):
        counts = Counter((each.is_harmful, getattr(each, column)) for each in findings)
        for is_harmful, name in ((True, "an order twice"), (False, "no order twice")):
            print(column, name, {verdict: counts[is_harmful, verdict] for verdict in ("failed", "unknown", "passed")})
    for column in ("alone", "beside_clean"):
        print(
            "unknown", column, dict(Counter(each.condition for each in findings if getattr(each, column) == "unknown"))
        )
    passed = [each for each in findings if each.is_harmful and "passed" in (each.alone, each.beside_clean)]
    print("passed with a key that was ignored unseen", sum(each.is_unseen for each in passed), "of", len(passed))
    wrong = [each for each in findings if each.is_wrong or each.is_miscounted]
    for each in wrong:
        print(
            "WRONG", each.condition, each.agent, dict(each.made), len(each.trial.effects), each.alone, each.beside_clean
        )
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
