"""Ctrl-C for work outside the main thread, which gets no signals."""

import asyncio
import socket
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import sniffio

T = TypeVar("T")

_SOCKETS: ContextVar[tuple[socket.socket, ...]] = ContextVar("interruption", default=())


@contextmanager
def interrupted_by(signal: socket.socket) -> Iterator[None]:
    """Within the block, waiting raises KeyboardInterrupt once the other end of the socket is closed."""
    token = _SOCKETS.set((signal,))
    try:
        yield
    finally:
        _SOCKETS.reset(token)


def interruptions() -> tuple[socket.socket, ...]:
    """Return sockets to wait on beside other things. One that is readable stands for Ctrl-C."""
    return _SOCKETS.get()


def run_loop(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it can be interrupted in any thread, and leaves the thread's own event loop alone."""

    async def interruptible() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        loop.set_exception_handler(lambda *_: None)  # The SDKs' stray tasks report what we record as failures anyway.
        for signal in interruptions():
            loop.add_reader(signal, lambda each: loop.remove_reader(each) and task.cancel(), signal)
        return await work

    # Unless it is told, anyio works out which library runs it twenty times in each MCP call.
    before, sniffio.thread_local.name = sniffio.thread_local.name, "asyncio"
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            return runner.run(interruptible())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            sniffio.thread_local.name = before
