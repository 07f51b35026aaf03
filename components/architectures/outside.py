"""What the architectures for someone else's agent share: the proxy around a trial, and how a crash is reported."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from windtunnel.core.architecture import Architecture, Requirements
from windtunnel.core.base import Json
from windtunnel.core.errors import Ending, GaveUp, SetupError
from windtunnel.core.events import FaultEvent
from windtunnel.core.faults.blame import is_failing
from windtunnel.core.network import Directory
from windtunnel.core.proxy import Proxy, ProxySession
from windtunnel.core.text import clip, printable
from windtunnel.core.trial.calls import Peer, connect
from windtunnel.core.trial.setup import Setup
from windtunnel.core.trial.state import Trial

_AFTER_FRAMES = re.compile(r'^([ |]*)  File ".*\n(?:\1 .*\n)*\1([A-Za-z_].*)', re.MULTILINE)
"""In a Python traceback, also one inside an exception group, the line that follows the frames."""
STACK_TRACE = re.compile(
    r"Traceback \(most recent call last\)|^\s+(at|from) .*:\d+|^goroutine \d+|panicked at", re.MULTILINE
)
_NAMED_ERROR = re.compile(r"^\W*((?:[\w.$]*(?:Error|Exception)(?: \[\w+\])?|panic): .*)", re.MULTILINE)


@dataclass(frozen=True)
class ProxiedTrial:
    """A trial whose servers and model the proxy is serving."""

    trial: Trial
    proxy: Proxy
    session: ProxySession
    peers: list[Peer]

    @property
    def agent_works(self) -> bool:
        return self.proxy.agent_works or bool(self.session.reached)

    def crash(self, what: str, output: str = "", ending: Ending | None = None) -> GaveUp:
        """One line with the fault that came before and the exception, and below it the agent's own output."""
        faults = [event for event in self.trial.events if isinstance(event, FaultEvent)]
        last = max(reversed(faults), key=is_failing, default=None)
        after = f"after {last.kind} on {last.target}" if last else "with no fault injected"
        line = clip(printable(last_exception(output)), 300)
        summary = f"{what} {after}: {line}" if line else f"{what} {after}"
        return GaveUp(
            summary if output.strip() == line else f"{summary}\n{output.strip()}",
            ending or ("crashed" if STACK_TRACE.search(output) else None),
        )


class OutsideAgent(Architecture):
    """An agent that does its own planning and recovery, and whose calls go through the proxy."""

    @abstractmethod
    async def ask(self, proxied: ProxiedTrial) -> Json:
        """Send the agent the user's latest message, and return its answer."""

    def requirements(self) -> Requirements:
        return Requirements(proxy=True)

    def lingers(self) -> float:
        """How many seconds without a call show that the agent has finished. A command has when it exits."""
        return 0

    def objections(self, setup: Setup, directory: Directory) -> Iterator[str]:
        if setup.recovery.writes == "verify":
            yield "An outside agent does its own recovery, so recovery=verify would do nothing. Use recovery=retry."
        if setup.recovery.writes == "once":
            yield "An outside agent does its own recovery, and our keys would flatter it. Use recovery=retry."

    @asynccontextmanager
    async def session(self, trial: Trial) -> AsyncIterator[Callable[[Trial], Awaitable[Json]]]:
        if (proxy := trial.network.proxy) is None:
            raise SetupError("An outside agent runs only in trials. Choose another architecture.")
        peers = [await connect(trial, address) for address in trial.network.directory.services.values()]
        async with proxy.admit(trial, peers, self.lingers()) as session:
            proxied = ProxiedTrial(trial, proxy, session, peers)
            yield lambda _: _unless_halted(session, self.ask(proxied))

    async def solve(self, trial: Trial) -> Json:
        async with self.session(trial) as answer:
            return await answer(trial)


async def _unless_halted(session: ProxySession, answer: Awaitable[Json]) -> Json:
    asking = asyncio.ensure_future(answer)
    session.halted.add_done_callback(lambda _: asking.cancel())
    try:
        await asking
    except (asyncio.CancelledError, GaveUp):
        task = asyncio.current_task()
        if not session.halted.done() or (task and task.cancelling()):
            raise
    if session.halted.done():
        raise session.halted.result()
    return asking.result()


def last_exception(output: str) -> str:
    """The line that says what went wrong, in a traceback of Python's or a stack trace of another language's."""
    output = re.sub(r"\x1b\[[0-9;]*m", "", output)
    before_exit = output.partition("\nException ignored ")[0]  # These come as the interpreter ends.
    lines = [line for _, line in _AFTER_FRAMES.findall(before_exit)] or _NAMED_ERROR.findall(output)
    return str((lines or output.strip().splitlines() or [""])[-1]).strip()
