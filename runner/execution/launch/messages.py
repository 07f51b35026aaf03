"""What the driver is asked, and what it answers. A job is a run's position among those that are launched."""

from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Client
from typing import Any, TypeAlias

from windtunnel.runner.results.records import Conditions, Summary


@dataclass(frozen=True)
class Ready:
    """The launcher can take jobs. The answer lists them."""


@dataclass(frozen=True)
class Broken:
    """The launcher gave up."""

    problem: str


@dataclass(frozen=True)
class Begin:
    """The answer is the run's folder and config, or on Ray a RunCopy. It is None if the job is not to be run."""

    job: int
    worker: str
    """Unique to this attempt at the job."""


@dataclass(frozen=True)
class RunCopy:
    """A run as it stands, for a node that can't see its folder."""

    version: str
    config: bytes
    """The saved config, which names environment variables in place of secrets."""
    budget: float | None
    repeats: int
    """Both as `resume` may have changed them."""
    summary: Summary
    trials: bytes


@dataclass(frozen=True)
class Progress:
    """More of a node's `trials.jsonl`."""

    job: int
    worker: str
    offset: int
    lines: bytes
    conditions: Conditions


@dataclass(frozen=True)
class End:
    job: int
    worker: str
    summary: Summary | None = None
    """Only a node sends one. A worker on this machine has saved its own."""
    problem: str | None = None
    """Why the worker has no summary."""


Message: TypeAlias = Ready | Broken | Begin | Progress | End
Ask: TypeAlias = Callable[[Message], Any]


def ask(address: str, message: Message) -> Any:
    """Through the driver's Unix socket."""
    with Client(address) as driver:
        driver.send(message)
        return driver.recv()
