"""The one scheduler, for runs, sweeps, `explore`, `replay` and `--shrink`: they differ in the trials that they plan."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import NamedTuple

from windtunnel.components.scenario import Case
from windtunnel.core.faults.rules import Faults
from windtunnel.runner.execution.trials.overload import Lag, mark_if_overloaded
from windtunnel.runner.execution.trials.silence import watching
from windtunnel.runner.execution.trials.state import ExpectedStates
from windtunnel.runner.execution.trials.trial import run_trial
from windtunnel.runner.results import measures
from windtunnel.runner.results.records import TrialRecord
from windtunnel.servers.fleet import Fleet


class Planned(NamedTuple):
    case: Case
    repeat: int
    faults: Faults
    clean: TrialRecord | None = None
    """The case's fault-free trial, if the run has one."""
    silence: float | None = None
    """The seconds for which an outside agent may do nothing after a fault."""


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

    async def _try(self, planned: Planned, on_fault: Callable[[], None] = lambda: None) -> TrialRecord:
        watch = partial(watching, seconds=planned.silence, on_fault=on_fault) if planned.silence else nullcontext
        trial = await run_trial(
            self._fleet, planned.case, planned.repeat, planned.faults, self._expected, planned.clean, watch
        )
        mark_if_overloaded(trial, self._fleet, planned.faults, self.lag)
        self._budget -= sum(spent(trial) or 0 for spent in measures.SPENDING)
        return trial

    async def run(
        self,
        planned: Iterable[Planned],
        concurrency: int,
        then: Callable[[TrialRecord], Planned | None] = lambda _: None,
        *,
        retry_overloaded: bool = False,
        cores: int | None = None,
    ) -> None:
        """A fault must touch no other trial, so trials whose faults could are run last, and one at a time.

        With `retry_overloaded`, so is a trial that met overload, in place of its first try. `then` may return a
        trial to run next. Only `cores` trials at once are on their way to their first fault: an agent does most of its
        computing as it starts, and after a fault it mostly waits.
        """
        alone: list[Planned] = []
        following: list[Planned] = []
        free_cores = asyncio.Semaphore(cores or concurrency)
        setup = self._fleet.setup

        def together() -> Iterator[Planned]:
            for each in planned:
                if any(map(setup.touches_other_trials, each.faults.rules)):
                    alone.append(each)
                else:
                    yield each

        async def work(pending: Iterator[Planned], retry: bool) -> None:
            while True:
                await free_cores.acquire()
                with ExitStack() as core:
                    core.callback(free_cores.release)
                    if (each := following.pop() if following else next(pending, None)) is None:
                        return
                    if self._budget <= 0 and (setup.language_model or setup.scenario.side_models()):
                        self.over_budget = True
                        return
                    trial = await self._try(each, core.close)
                if retry and trial.overloaded:
                    alone.append(each)
                else:
                    self._on_trial(trial)
                    following.extend(filter(None, [then(trial)]))

        pending = together()
        concurrency = 1 if setup.takes_turns() else concurrency
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(work(pending, retry_overloaded))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        await work(iter(alone), False)
