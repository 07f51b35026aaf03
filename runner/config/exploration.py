"""Which faults `explore` and `test` try, and where."""

from typing import Annotated

from pydantic import Field

from windtunnel.core.base import Component, Count, one_of
from windtunnel.core.faults.kinds import KINDS

_FAULTS = [*KINDS, *(f"{name}:{form}" for name, kind in KINDS.items() for form in kind.forms)]


class Exploration(Component):
    target: str | None = None
    """A glob on `service.operation`, or a service, or `model`. By default every call."""
    kinds: list[Annotated[str, one_of(_FAULTS)]] | None = Field(None, min_length=1)
    """By default all that apply but `duplicate`, which no agent can cause. `lost_reply:504` names one form."""
    every_attempt: bool = True
    """Where the caller tries again after a fault, also try that fault on every attempt, until the caller gives up."""
    concurrency: Count | None = Field(None, le=1024)
    """Cells at once. By default as many as keep every core busy, unless they could disturb each other."""
