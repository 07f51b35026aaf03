"""Waiting out a model provider's own trouble. It says nothing about the agent, so `recovery` has no part in it."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Protocol, TypeAlias, TypeVar

from windtunnel.core.errors import TRANSIENT, Failure

T = TypeVar("T")
Span: TypeAlias = tuple[float, float]
"""From when and until when, in milliseconds since a trial began."""

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 20
FEW_TRIES = 5
"""The limit for broken replies that are billed, or that come from an endpoint which has sent nothing else."""

ON_TROUBLE: ContextVar[Callable[[Failure, float], None] | None] = ContextVar("on_trouble", default=None)
"""Is told of each failure that will be waited out, and of the seconds of patience left, for the user's sake."""


class WaitLog(Protocol):
    """Where every process that works on a trial notes its waits, since all their time limits must leave them out."""

    def note_wait(self, trial: str, span: Span) -> None:
        """It replaces an earlier note with the same start."""

    def waits(self, trial: str) -> list[Span]: ...


@dataclass
class Patience:
    """How long the trouble of one endpoint is waited out."""

    seconds: float
    timeout: float
    """The seconds that each request may take."""
    has_answered: bool = False
    is_spent: bool = False
    """One request outlasted it and none has been answered since, so the next is not waited for as well."""

    async def ask(
        self, send: Callable[[], Awaitable[T]], on_failure: Callable[[Failure, float], None] = lambda *_: None
    ) -> T:
        """Send until the provider answers. `on_failure` is told of each of its failures, and of the pause after."""
        deadline = None
        for tries in count(1):
            try:
                return await self._once(send)
            except Failure as failure:
                if failure.kind not in TRANSIENT:
                    raise
                deadline = deadline or time.monotonic() + self.seconds
                pause = self._pause(failure, tries, left := deadline - time.monotonic())
                on_failure(failure, pause or 0)
                if pause is None:
                    failure.final, self.is_spent = True, self.is_spent or left <= 0
                    raise
                if tell := ON_TROUBLE.get():
                    tell(failure, left)
            await asyncio.sleep(pause)
        raise AssertionError("unreachable")

    async def _once(self, send: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(self.timeout):
                reply = await send()
        except TimeoutError:
            raise Failure("timeout", f"no reply in {self.timeout:g} s") from None
        self.has_answered, self.is_spent = True, False
        return reply

    def _pause(self, failure: Failure, tries: int, left: float) -> float | None:
        """Seconds until the next request, or None to give up."""
        if failure.kind == "unreachable" and not self.has_answered:
            return None  # A wrong address is far likelier than an outage.
        if tries >= FEW_TRIES and (failure.billed or (failure.kind == "malformed" and not self.has_answered)):
            return None
        if self.is_spent or left <= 0 or (failure.retry_after or 0) > left:
            return None
        backoff = min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * 2.0 ** min(tries - 1, 16))
        return min(left, max(backoff * random.uniform(0.5, 1), failure.retry_after or 0))
