"""A limit on the CPU time of a block of code, in any thread.

The main thread gets a signal. Other threads get none, so a watchdog raises the error in them. That can't stop a regular
expression, which holds the interpreter until it ends, so there `search` runs in a process of its own.
"""

import ctypes
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

MAX_CPU_SECONDS: float = 2
WATCH_SECONDS = 0.05

_SEARCHER = """
import pickle, re, signal, sys
while sys.stdin.buffer.peek():
    pattern, text, seconds = pickle.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # The signal ends this process.
    match = pattern.search(text)
    pickle.dump(match and (match[0], *match.groups()), sys.stdout.buffer)
    sys.stdout.flush()
"""


class OutOfTime(TimeoutError):
    def __str__(self) -> str:
        return f"it is over the limit of {MAX_CPU_SECONDS} s of CPU time"


def cpu_limit() -> AbstractContextManager[None]:
    return _by_signal() if _in_main_thread() else _WATCHDOG.watching()


def search(pattern: str, text: str) -> tuple[str | None, ...] | None:
    """The first match of a user's pattern, ignoring case: the whole of it, and then each group."""
    compiled = re.compile(pattern, re.IGNORECASE)
    if _in_main_thread() or not isinstance(text, str):
        match = compiled.search(text)
        return match and (match[0], *match.groups())
    searcher: _Searcher = vars(_THREADS).pop("searcher", None) or _Searcher()
    found = searcher.search(compiled, text)
    _THREADS.searcher = searcher  # After an error it is not used again.
    return found


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _by_signal() -> Iterator[None]:
    def out_of_time(*_: object) -> None:
        raise OutOfTime

    callers = signal.signal(signal.SIGVTALRM, out_of_time)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, callers)


class _Watchdog:
    """Its thread runs only while there is something to watch."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[int, float] = {}
        self._is_running = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            self._deadlines[thread] = time.process_time() + MAX_CPU_SECONDS
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._watch, name="windtunnel-cpu-limit", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                if self._deadlines.pop(thread, None) is None:
                    _raise_in(thread, None)  # An error that has not arrived yet must not strike the code that follows.

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                for thread in [each for each, deadline in self._deadlines.items() if time.process_time() > deadline]:
                    del self._deadlines[thread]
                    _raise_in(thread, ctypes.py_object(OutOfTime))
                if not self._deadlines:
                    self._is_running = False
                    return


def _raise_in(thread: int, error: object) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)


class _Searcher:
    """A process that ends with the thread that uses it."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-I", "-S", "-c", _SEARCHER], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        self._stop = weakref.finalize(self, _end, self._process)

    def search(self, pattern: re.Pattern[str], text: str) -> tuple[str | None, ...] | None:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((pattern, str.__str__(text), MAX_CPU_SECONDS), self._process.stdin)
            self._process.stdin.flush()
            found: tuple[str | None, ...] | None = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            self._stop()
            raise OutOfTime from None
        return found


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


_WATCHDOG = _Watchdog()
_THREADS = threading.local()
