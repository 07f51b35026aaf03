"""The requests of a trial that a fault has held back or doubled, and that are still to reach their servers."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Self, TypeAlias

from windtunnel.core.trial.clock import Clock

Job: TypeAlias = Callable[[], Awaitable[None]]

LATE_REPLY_SECONDS = 3
"""How long past the end of a trial a server may take to answer a write that its caller gave up on."""


class Backlog:
    """A context manager around the agent's work, at whose end all that is left is delivered.

    A server gets these requests one at a time, and the caller's next call waits for them, so their order is fixed.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._held: dict[str, list[tuple[float, Job]]] = defaultdict(list)
        """By server, each with the time at which it was held."""
        self._latest: dict[str, asyncio.Task[None]] = {}
        """By server, the last delivery in its queue."""
        self._overheard: list[asyncio.Task[None]] = []

    def hold(self, server: str, job: Job) -> None:
        self._held[server].append((self._clock.now(), job))

    def holds(self, server: str) -> bool:
        return bool(self._held.get(server))

    def release(self, server: str, before_ms: float = math.inf) -> None:
        held = self._held.get(server)
        while held and held[0][0] < before_ms:
            self.start(server, held.pop(0)[1])

    def start(self, server: str, job: Job) -> None:
        earlier = self._latest.get(server)

        async def in_turn() -> None:
            if earlier:
                await earlier
            await job()

        self._latest[server] = asyncio.create_task(in_turn())

    def overhear(self, read: Callable[[], Coroutine[None, None, None]]) -> None:
        """Read a reply that nobody waits for. It holds up no call."""
        self._overheard.append(asyncio.create_task(read()))

    async def wait(self, server: str) -> None:
        """Until the server has answered all that was started."""
        if (latest := self._latest.get(server)) and not latest.done():
            await asyncio.wait([latest])

    async def finish(self) -> None:
        """Deliver all that is left, outside the trial's latency."""
        for server in self._held:
            self.release(server)
        if self._latest:
            with self._clock.off_the_clock():
                await asyncio.gather(*self._latest.values())
        if self._overheard:
            with self._clock.off_the_clock(), suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*self._overheard), LATE_REPLY_SECONDS)
            self._overheard.clear()

    @property
    def is_empty(self) -> bool:
        tasks = (*self._latest.values(), *self._overheard)
        return not any(self._held.values()) and all(task.done() for task in tasks)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, asyncio.CancelledError):
            for task in (*self._latest.values(), *self._overheard):
                task.cancel()
        else:
            await self.finish()
