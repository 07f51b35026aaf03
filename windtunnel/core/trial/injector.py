"""Decides which faults a trial meets, and logs them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from windtunnel.core.events import FaultEvent
from windtunnel.core.faults.kinds import Fault
from windtunnel.core.faults.rules import Faults, Site, chance
from windtunnel.core.trial.clock import Clock
from windtunnel.core.trial.log import EventLog


@dataclass
class Injector:
    faults: Faults
    key: tuple[int, str, int]
    """The seed, the case and the repeat, which decide every draw."""
    clock: Clock
    log: EventLog
    is_served: bool = False
    """The calls are those of an agent that we host."""
    moved: dict[str, bool] = field(default_factory=dict)
    """Whether each service that was looked up has moved."""
    lost_sessions: set[tuple[str, str]] = field(default_factory=set)
    """Each service and session id that it no longer knows."""

    def strike(self, site: Site, possible: Callable[[Fault], bool], call_id: str | None = None) -> list[Fault]:
        """Record and return the faults that fire at the site. Of those that fail an attempt, only the first does."""
        struck: list[Fault] = []
        for index, rule in self.faults.firing(*self.key, site):
            fault = rule.fault
            if fault.kills_agent and (self.is_served or self._has_struck(index)):
                continue
            if possible(fault) and not (fault.fails and any(each.fails for each in struck)):
                struck.append(fault)
                place = {"target": site.target, "hop": rule.hop, "call": site.call, "attempt": site.attempt}
                self.log.add(FaultEvent(at_ms=self.clock.now(), parent=call_id, kind=rule.kind, rule=index, **place))
        return struck

    def _has_struck(self, rule: int) -> bool:
        return any(event.type == "fault" and event.rule == rule for event in self.log.events)

    def jitter(self, *key: object) -> float:
        return chance(*self.key, "jitter", *key)
