"""Running a user's plain functions off the event loop, which one that blocks would stall for every caller."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

TURN_SECONDS = 0.05
_LOADING = threading.RLock()
"""Two threads that each wrapped `sqlite3.connect` could leave a wrapper in place."""


class Threaded:
    """Quick calls take turns, as they would on the loop, so they need no locks. One that blocks holds nobody up."""

    def __init__(self, function: Callable[..., Any], turn: threading.Lock) -> None:
        self._function = function
        self._turn = turn
        self._blocks = False

    async def __call__(self, **arguments: Any) -> Any:
        """If the caller stops waiting, the thread goes on: it can't be interrupted."""
        from anyio import CapacityLimiter, to_thread  # The bundled services never need it.

        return await to_thread.run_sync(self._run, arguments, abandon_on_cancel=True, limiter=CapacityLimiter(math.inf))

    def _run(self, arguments: dict[str, Any]) -> Any:
        has_turn = not self._blocks and self._turn.acquire(timeout=TURN_SECONDS)
        began = time.monotonic()
        try:
            return self._function(**arguments)
        finally:
            self._blocks = time.monotonic() - began > TURN_SECONDS
            if has_turn:
                self._turn.release()


@contextmanager
def sharing_sqlite() -> Iterator[None]:
    """A connection that a service opens as it loads must work in the threads of its operations.

    sqlite3 takes that choice only as an argument of `connect`, which the user's code calls, and running every operation
    in the loading thread would let one that blocks stall the rest. So `connect` is wrapped while a service loads. The
    wrapper changes nothing for another thread, or for anyone who still holds it afterwards.
    """
    loading: int | None = threading.get_ident()

    def shared(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() == loading and len(arguments) < 5:  # The fifth argument is `check_same_thread`.
            options.setdefault("check_same_thread", False)
        return connect(*arguments, **options)

    with _LOADING:
        connect, sqlite3.connect = sqlite3.connect, shared
        try:
            yield
        finally:
            sqlite3.connect, loading = connect, None
