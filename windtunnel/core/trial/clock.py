"""A trial's time, which leaves out waits for a provider or a simulated user."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from windtunnel.core.patience import Span, WaitLog
from windtunnel.core.trial.spans import time_within

RECHECK_SECONDS = 0.1


class Clock:
    def __init__(self, token: str, started: float, waits: WaitLog | None) -> None:
        self._token = token
        self._waits = waits
        # Processes agree on the wall clock, but only the monotonic one is safe for durations.
        self._origin = time.perf_counter() - (time.time() - started)
        self.pauses: list[Span] = []

    def now(self) -> float:
        """Milliseconds since the trial began."""
        return round((time.perf_counter() - self._origin) * 1e6) / 1000

    def since(self, at_ms: float) -> float:
        return round((self.now() - at_ms) * 1000) / 1000

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For time that is not the agent's, such as a simulated user's. It counts in no limit and no latency."""
        began = self.now()
        self.note_wait(began, math.inf)
        try:
            yield
        finally:
            self.pauses.append((began, self.now()))
            self.note_wait(*self.pauses[-1])

    def note_wait(self, began: float, until: float) -> None:
        if self._waits:
            self._waits.note_wait(self._token, (began, until))

    def waited_since(self, at_ms: float) -> float:
        return time_within(self._waits.waits(self._token), at_ms, self.now()) if self._waits else 0

    @asynccontextmanager
    async def timeout(self, seconds: float, since_ms: float | None = None) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, but time in which any process waits for the model's provider does not count."""
        async with asyncio.timeout(None) as limit:
            timer = _Timer(self, limit, self.now() if since_ms is None else since_ms, seconds)
            try:
                yield limit
            finally:
                timer.handle.cancel()


class _Timer:
    """When the seconds are up it expires the limit, unless some of them went on waits."""

    def __init__(self, clock: Clock, limit: asyncio.Timeout, began: float, seconds: float) -> None:
        self._clock, self._limit, self._began, self._seconds = clock, limit, began, seconds
        self.handle = asyncio.get_running_loop().call_later(seconds - clock.since(began) / 1000, self._check)

    def _check(self) -> None:
        clock, loop = self._clock, asyncio.get_running_loop()
        waited = clock.waited_since(self._began)
        if clock.since(self._began) - waited >= self._seconds * 1000:
            self._limit.reschedule(loop.time())
        else:
            self.handle = loop.call_later(RECHECK_SECONDS if waited else 0, self._check)
