"""Running inside someone else's program: in any thread, beside their event loop, and without touching their logging."""

import asyncio
import contextvars
import logging
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from windtunnel.core.errors import SetupError
from windtunnel.runner.cli.outcome import announce
from windtunnel.runner.config.env_file import load_env_file
from windtunnel.runner.config.secrets import Scrubber
from windtunnel.runner.config.trust import HOW_TO_TRUST
from windtunnel.runner.execution.runs.interruption import interrupted_by
from windtunnel.runner.study_results import Exit, Results
from windtunnel.runner.terminal import writing

_SDK_LOGGERS = ("a2a", "aiohttp", "asyncio", "client", "mcp", "uvicorn", "zeroconf")


def call(work: Callable[[], Results], *, verbose: bool = False) -> Results:
    """In this thread, unless an event loop is running in it, as in a notebook."""
    if not _has_running_loop():
        return _do(work, verbose)
    with _in_thread(work, verbose) as (done, _):
        return done.result()


async def call_async(work: Callable[[], Results], *, verbose: bool) -> Results:
    with _in_thread(work, verbose) as (done, interrupt):
        ended, loop = asyncio.Event(), asyncio.get_running_loop()
        done.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
        finally:
            interrupt()
            await ended.wait()  # so that no server outlives a cancelled run
        return done.result()


@contextmanager
def embedded(how_to_trust: str) -> Iterator[None]:
    """What the command line's entry does, without its changes to signals and to the root logger."""
    # The SDKs log what we record as failures, and with no handler anywhere Python would print that.
    handler, token = logging.NullHandler(), HOW_TO_TRUST.set(how_to_trust)
    for name in _SDK_LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        load_env_file()
        yield
    except SetupError as error:
        raise type(error)(Scrubber()(str(error))) from None
    finally:
        HOW_TO_TRUST.reset(token)
        for name in _SDK_LOGGERS:
            logging.getLogger(name).removeHandler(handler)


def _has_running_loop() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False


@contextmanager
def _in_thread(work: Callable[[], Results], verbose: bool) -> Iterator[tuple[Future[Results], Callable[[], None]]]:
    """Yields the work's future and a way to interrupt it. Leaving the block interrupts it too, and waits for it."""
    ours, theirs = socket.socketpair()

    def interruptible() -> Results:
        with interrupted_by(theirs):
            return _do(work, verbose)

    with theirs, ThreadPoolExecutor(1, "windtunnel") as thread, ours:
        yield thread.submit(contextvars.copy_context().run, interruptible), ours.close


def _do(work: Callable[[], Results], verbose: bool) -> Results:
    with writing("all" if verbose else "none"), embedded("trust=True"):
        results = work()
        if verbose:
            announce(results)
    if results.exit_status == Exit.INTERRUPTED:
        raise KeyboardInterrupt(f"The finished trials are in {results.folder}.")
    return results
