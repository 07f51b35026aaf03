"""A planner from the user's own Python file."""

import copy
import inspect
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Any

from pydantic import field_validator

from windtunnel.core.planner import Answer, Call, Planner, Task, Turns
from windtunnel.core.settings import risk
from windtunnel.core.usercode import userfile


class OwnPlanner(Planner):
    python: Annotated[str, risk.PYTHON]
    """`file.py[:turns]`: an async generator that does what `Planner.turns` describes."""

    @field_validator("python")
    @classmethod
    def _loads(cls, reference: str) -> str:
        if not inspect.isasyncgenfunction(userfile.load(reference, "turns")):
            raise ValueError(f"{reference} must be an async generator: `async def turns(task)`, with `yield` in it")
        return reference

    async def turns(self, task: Task) -> Turns:
        task = replace(task, inputs=copy.deepcopy(task.inputs))  # A case's trials and checks share its inputs.
        results: Any = None
        async with aclosing(userfile.load(self.python, "turns")(task)) as theirs:
            while True:
                try:
                    decision = await theirs.asend(results)
                except StopAsyncIteration:
                    raise TypeError(f"{self.python} ended without an Answer") from None
                are_calls = isinstance(decision, list | tuple) and all(isinstance(each, Call) for each in decision)
                if not (are_calls or isinstance(decision, Answer)):
                    raise TypeError(f"{self.python} yielded {decision!r}, not a list of Call, or an Answer")
                results = yield decision
