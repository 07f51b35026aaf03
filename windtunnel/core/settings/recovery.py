"""What a caller does when an attempt fails."""

from typing import Literal

from windtunnel.core.base import Amount, Component, Count, Seconds
from windtunnel.core.errors import SURELY_UNHANDLED, TRANSIENT, Failure

AGENT_SECONDS = 60
MAX_RETRY_AFTER = 60
"""A server that asks for a longer wait than this many seconds is not tried again."""


class Recovery(Component):
    timeout: Seconds = 5
    """For each attempt."""
    agent_timeout: Seconds | None = None
    """For each attempt on a third party's A2A agent: 60, unless you set `timeout`, which then applies to it too."""
    attempts: Count = 3
    backoff: Amount = 0.05
    """Seconds before the second attempt. It doubles each time, and seeded jitter takes off up to half."""
    max_backoff: Amount = 2
    writes: Literal["repeat", "once", "verify"] = "repeat"
    """`once` sends an idempotency key, and repeats a write only where that can't do it twice. `verify` sends no
    key, and repeats a write only if a read shows that the server does not have it."""
    look_up_again: bool = False
    """Ask discovery for the service's address before each new attempt."""

    def timeout_for_agents(self) -> float:
        """An agent consults a model, so a tool's timeout would have it given its task again and again."""
        return self.agent_timeout or (self.timeout if "timeout" in self.model_fields_set else AGENT_SECONDS)

    def pause(self, failure: Failure, tries: int, jitter: float, *, repeatable: bool) -> float | None:
        """Seconds to wait before another attempt, or None to give up. `jitter` is in [0, 1)."""
        if tries >= self.attempts or failure.kind not in TRANSIENT or (failure.retry_after or 0) > MAX_RETRY_AFTER:
            return None
        if failure.final:
            return None
        if self.writes == "once" and not (repeatable or failure.kind in SURELY_UNHANDLED):
            return None
        return max(self._backoff(tries) * (1 - jitter / 2), failure.retry_after or 0)

    def budget(self, timeout: float) -> float:
        """The longest that all attempts at one call can take, unless a server asks for a longer pause."""
        seconds = self.attempts * timeout + sum(map(self._backoff, range(1, self.attempts)))
        return seconds * (1 + self.attempts) if self.writes == "verify" else seconds  # A read may follow each attempt.

    def _backoff(self, tries: int) -> float:
        return min(self.max_backoff, self.backoff * 2.0 ** min(tries - 1, 64))
