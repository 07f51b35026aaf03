"""The one scheduler, for runs, sweeps, `explore`, `replay` and `--shrink`: they differ in the trials that they plan."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from windtunnel.components.scenario import Case
from windtunnel.core.faults.rules import Faults
from windtunnel.runner.execution.trials.overload import Lag, mark_if_overloaded
from windtunnel.runner.execution.trials.state import ExpectedStates
from windtunnel.runner.execution.trials.trial import run_trial
from windtunnel.runner.results import measures
from windtunnel.runner.results.records import TrialRecord
from windtunnel.servers.fleet import Fleet


class Planned(NamedTuple):
    case: Case
    repeat: int
    faults: Faults


class Scheduler:
    def __init__(
        self, fleet: Fleet, on_trial: Callable[[TrialRecord], None] = lambda _: None, budget: float = math.inf
    ) -> None:
        self._fleet = fleet
        self._on_trial = on_trial
        self._budget = budget
        self._expected = ExpectedStates(fleet)
        self.lag = Lag()
        self.over_budget = False
        """A trial was left out because the budget was spent."""

    async def run_one(self, planned: Planned) -> TrialRecord:
        trial = await self._try(planned)
        self._on_trial(trial)
        return trial

    async def _try(self, planned: Planned) -> TrialRecord:
        trial = await run_trial(self._fleet, *planned, self._expected)
        mark_if_overloaded(trial, self._fleet, planned.faults, self.lag)
        self._budget -= sum(spent(trial) or 0 for spent in measures.SPENDING)
        return trial

    async def run(
        self,
        planned: Iterable[Planned],
        concurrency: int,
        then: Callable[[TrialRecord], None] = lambda _: None,
        *,
        retry_overloaded: bool = False,
    ) -> None:
        """A fault must touch no other trial, so trials whose faults could are run last, and one at a time.

        With `retry_overloaded`, so is a trial that met overload, in place of its first try.
        """
        alone: list[Planned] = []
        setup = self._fleet.setup

        def together() -> Iterator[Planned]:
            for each in planned:
                if any(map(setup.touches_other_trials, each.faults.rules)):
                    alone.append(each)
                else:
                    yield each

        async def work(pending: Iterator[Planned], retry: bool) -> None:
            for each in pending:
                if self._budget <= 0 and (setup.language_model or setup.scenario.side_models()):
                    self.over_budget = True
                    return
                trial = await self._try(each)
                if retry and trial.overloaded:
                    alone.append(each)
                else:
                    self._on_trial(trial)
                    then(trial)

        pending = together()
        concurrency = 1 if setup.takes_turns() else concurrency
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work(pending, retry_overloaded))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        await work(iter(alone), False)
