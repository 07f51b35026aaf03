"""A scenario: the tasks, the agent's prompt, and how a trial is judged."""

import re
from collections import Counter
from typing import Annotated, Self, TypeAlias

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from windtunnel.components.checks import AnyCheck
from windtunnel.components.checks.assertion import Assertion, Probe
from windtunnel.components.checks.builtin import BuiltinCheck
from windtunnel.components.checks.judge import Judge, JudgeCheck, JudgedClaim
from windtunnel.components.planners.llm import LLM
from windtunnel.components.simulated_user import SimulatedUser
from windtunnel.core.base import Component, Json
from windtunnel.core.errors import suggestion
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.expressions.templates import Expression, as_template, names_in
from windtunnel.core.settings import risk
from windtunnel.core.settings.prompt import Prompt, Step, check_plan, require_names

FACTS = frozenset({"answer", "status", "effects", "calls", "transcript", "request", "inputs", "expect", "trial"})

Claim: TypeAlias = Annotated[
    Annotated[Expression, Tag("(expression)")] | Annotated[JudgedClaim, Tag("(judge)")],
    Discriminator(lambda claim: "(judge)" if isinstance(claim, dict | JudgedClaim) else "(expression)"),
]


class Case(Component):
    name: str = Field(min_length=1)
    request: str
    """What the user asks. `{{ trial }}` in it becomes the trial's token; the rest is plain text."""
    turns: list[str] = Field(default_factory=list)
    """The user's later messages, each sent once the agent has answered the one before."""
    persona: str = ""
    """For the scenario's simulated `user` alone, who speaks after any `turns`."""
    inputs: dict[str, Json] = Field(default_factory=dict)
    """Data that comes with the request."""
    expect: dict[str, Json] = Field(default_factory=dict)
    """What the checks compare against. No planner sees it."""
    solution: Annotated[list[Step] | None, risk.TOOL] = None
    """The calls that solve the case, as steps of a plan. They give `state.expected`. Only `model=oracle` sees them."""

    @field_validator("solution")
    @classmethod
    def _is_a_plan(cls, steps: list[Step] | None) -> list[Step] | None:
        check_plan(steps or [], Prompt.given)
        return steps

    def request_in(self, trial: str) -> str:
        return str(fill(self.request, {"trial": trial}))


class Skill(Component):
    id: str
    description: str
    tags: tuple[str, ...] = ()


class Scenario(Prompt):
    name: str = Field(min_length=1)
    cases: list[Case] = Field(min_length=1)
    skill: Skill | None = None
    """How the whole workflow presents itself when it is served as an agent."""
    user: SimulatedUser | None = None
    """A language model that answers the agent."""
    state: Annotated[Probe | None, risk.TOOL] = None
    """A fault-free read of a server, which checks see as `state.before`, `state.after` and `state.expected`."""
    let: dict[str, Expression] = Field(default_factory=dict)
    """Names for the checks to share, computed in order from the facts."""
    checks: list[AnyCheck] = Field(default_factory=list)
    """With none, a trial passes if the agent answers and repeats no write."""
    claims_done: Claim | None = None
    """Whether the answer says that the job was done, as in `status == 'done'`, or a `judge` of that."""
    scores: dict[str, Expression] = Field(default_factory=dict)
    """Numbers to average over the trials. A score of none is left out."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for kind, items in (("cases", self.cases), ("checks", self.checks)):
            for name, count in Counter(item.name for item in items).items():
                if count > 1:
                    raise ValueError(f"{count} {kind} are named '{name}'")
        if not self.user and (case := next((case for case in self.cases if case.persona), None)):
            raise ValueError(f"the case '{case.name}' has a persona, but the scenario has no `user` to play it")
        known = set(FACTS)
        if self.state:
            require_names(self.state.arguments, {"inputs", "trial"}, "state")
            known.add("state")
        for name, expression in self.let.items():
            require_names(as_template(expression), known, f"let.{name}")
            known.add(name)
        for where, template, probed in self._judging():
            require_names(template, known | {"probe"} if probed else known, where)
        for fact in sorted({fact for judge in self.judges() for fact in judge.evidence or ()} - known):
            raise ValueError(f"a judge's evidence names '{fact}', which is no fact. {suggestion(fact, known)}")
        return self

    def _judging(self) -> list[tuple[str, Json, bool]]:
        """Each template that judges a trial: where it is, itself, and whether it sees a probe."""
        found: list[tuple[str, Json, bool]] = [("claims_done", self._claim_template(), False)]
        found += [(f"scores.{name}", as_template(score), False) for name, score in self.scores.items()]
        for check in self.checks:
            if isinstance(check, Assertion):
                before = [as_template(check.when or "true"), check.probe and check.probe.arguments]
                found.append((f"check '{check.name}'", before, False))
                found.append((f"check '{check.name}'", as_template(check.holds), check.probe is not None))
            elif isinstance(check, JudgeCheck):
                found.append((f"check '{check.name}'", as_template(check.when or "true"), False))
        return found

    def _claim_template(self) -> Json:
        return as_template(self.claims_done if isinstance(self.claims_done, str) else "none")

    def solution_of(self, case: str) -> list[Step] | None:
        return next((each.solution for each in self.cases if each.name == case), None)

    def judges(self) -> list[Judge]:
        claim = [self.claims_done.judge] if isinstance(self.claims_done, JudgedClaim) else []
        return [*(check.by for check in self.checks if isinstance(check, JudgeCheck)), *claim]

    def side_models(self) -> list[LLM]:
        """Those that a trial asks, and that are no part of the system under test."""
        return [judge.model for judge in self.judges()] + ([self.user.model] if self.user else [])

    def derived_from(self, fact: str) -> set[str]:
        """The names that rest on the fact, directly or through `let`, which may reuse its name."""
        derived = {fact}
        for name, expression in self.let.items():
            derived = derived | {name} if derived & names_in(as_template(expression)) else derived - {name}
        return derived

    def claim_reads_status(self) -> bool:
        return bool(self.derived_from("status") & names_in(self._claim_template()))

    def reads_ledger(self) -> bool:
        if any(isinstance(check, BuiltinCheck) for check in self.checks):
            return True
        return "effects" in names_in(self._templates())

    def reads_expected_state(self) -> bool:
        return bool(self.state and re.search(r"\bstate\W+expected\b", str(self._templates())))

    def _templates(self) -> list[Json]:
        return [*(template for _, template, _ in self._judging()), *map(as_template, self.let.values())]

    def probed_services(self) -> list[str]:
        return list(dict.fromkeys(target.partition(".")[0] for target in self.probes()))

    def probes(self) -> list[str]:
        asserted = [check.probe.call for check in self.checks if isinstance(check, Assertion) and check.probe]
        rules = [check.rule for check in self.checks if isinstance(check, BuiltinCheck)]
        return asserted + [rule.probe[0] for rule in rules if rule.probe] + ([self.state.call] if self.state else [])
