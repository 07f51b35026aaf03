"""The check that is a Python function of the user's."""

import copy
import hashlib
import inspect
from typing import Annotated

from pydantic import field_validator

from windtunnel.core.base import Json
from windtunnel.core.check import Check, Evidence, Verdict
from windtunnel.core.settings import risk
from windtunnel.core.usercode import userfile


class PythonCheck(Check):
    python: Annotated[str, risk.PYTHON]
    """`file.py[:check]`: a function of the facts that returns True or False, or that and a reason."""

    @field_validator("python")
    @classmethod
    def _loads(cls, reference: str) -> str:
        if not callable(userfile.load(reference, "check")):
            raise ValueError(f"the check in {reference} is not a function")
        return reference

    def source(self) -> Json:
        return [self.name, self.python, hashlib.sha256(userfile.path_of(self.python).read_bytes()).hexdigest()]

    async def judge(self, evidence: Evidence) -> Verdict | None:
        outcome = userfile.load(self.python, "check")(copy.deepcopy(evidence.facts))  # Other trials share `expect`.
        match await outcome if inspect.isawaitable(outcome) else outcome:
            case bool(passed):
                return Verdict(name=self.name, passed=passed, reason=f"the function returned {passed}")
            case (bool(passed), str(reason)):
                return Verdict(name=self.name, passed=passed, reason=reason)
            case other:
                raise TypeError(f"{self.python} returned {other!r}, not True or False")
