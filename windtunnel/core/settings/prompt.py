"""What an agent is told about its job: instructions for a language model, and a plan for `rules`."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from windtunnel.core.base import Component
from windtunnel.core.errors import suggestion
from windtunnel.core.expressions.templates import Expression, Template, TextTemplate, as_template, names_in


class Step(Component):
    """One of `call`, `parallel`, `value`, `route`, `ask` or `answer`."""

    model_config = ConfigDict(serialize_by_alias=True)

    id: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    """The name under which later steps see the result. It is none if the step was skipped or failed."""
    when: Expression | None = None
    call: TextTemplate | None = None
    """`service.operation`."""
    arguments: Template = Field(default_factory=dict, alias="with")
    optional: bool = False
    """Go on if the call fails."""
    each: Expression | None = None
    """Try the call with each `item` of this list in turn, and keep the first result that is not a refusal..."""
    until: Expression | None = None
    """...and for which this holds. It sees `item` and `result`."""
    for_all: Expression | None = None
    """Make the call for every `item` of this list at once. The result is the list of results."""
    parallel: list["Step"] = Field(default_factory=list)
    """Calls to make at once."""
    value: Template = None
    """Compute something without a call."""
    route: TextTemplate | None = None
    """Find the one of `operations` that this text is clearly meant for. The result is none if that is unsure."""
    ask: TextTemplate | None = None
    """Put this question to the user. With an `id`, the plan goes on with the reply; without, it starts over on it."""
    answer: Template = None
    """Finish here with this answer."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        kinds = (self.call, self.parallel, self.value is not None, self.route, self.ask, self.answer is not None)
        if sum(map(bool, kinds)) != 1:
            raise ValueError("a step has exactly one of call, parallel, value, route, ask and answer")
        if not self.call and (self.arguments or self.each or self.for_all or self.optional):
            raise ValueError("with, each, for_all and optional belong to a call")
        if self.each and self.for_all:
            raise ValueError("a call has each or for_all, not both")
        if self.until and not self.each:
            raise ValueError("until needs each")
        if any(step.each or step.for_all or not step.call for step in self.parallel):
            raise ValueError("parallel holds plain calls only")
        return self

    def templates(self) -> list[Template]:
        """Its own, without those of its `parallel` steps."""
        tests = [as_template(each) for each in (self.when, self.each, self.until, self.for_all) if each]
        return [self.call, self.arguments, self.value, self.route, self.ask, self.answer, tests]


def require_names(template: Template, known: Iterable[str], where: str) -> None:
    """Catch a misspelt name when the config is read, not in the middle of a run."""
    names = set(known)
    for name in sorted(names_in(template) - names):
        raise ValueError(f"{where} uses the undefined name '{name}'. {suggestion(name, names)}")


def check_plan(plan: Iterable[Step], given: Iterable[str]) -> set[str]:
    """Require that each step reads only names defined before it, and return the names that there are at the end."""
    known = set(given)
    for index, outer in enumerate(plan):
        steps = [outer, *outer.parallel]
        for step in steps:
            in_loop = {"item", "result"} if step.each else {"item"} if step.for_all else set()
            require_names(step.templates(), known | in_loop, f"plan step {step.id or index}")
        known |= {step.id for step in steps if step.id}
    return known


class Prompt(Component):
    given: ClassVar[frozenset[str]] = frozenset({"request", "inputs", "trial", "operations", "transcript"})
    """The names that a plan starts with."""

    instructions: TextTemplate = ""
    """The language model's system prompt."""
    plan: list[Step] = Field(default_factory=list)
    """The steps that `model=rules` follows."""
    answer: Template = ""
    """What `model=rules` says at the end. If it is a mapping or a list, a language model's answer is read as JSON."""

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        require_names(self.instructions, self.given, "instructions")
        require_names(self.answer, check_plan(self.plan, self.given), "answer")
        return self

    def steps(self) -> list[Step]:
        return [step for outer in self.plan for step in (outer, *outer.parallel)]

    def solution_of(self, case: str) -> list[Step] | None:
        """Only a scenario has cases."""
        return None

    def targets(self) -> Iterator[str]:
        """The operations that the plan names outright."""
        return (step.call for step in self.steps() if step.call and not names_in(step.call))

    def services(self) -> set[str] | None:
        """Those that the plan calls. None if it decides on one as it goes."""
        names = {step.call.partition(".")[0] for step in self.steps() if step.call}
        return None if any("{" in name for name in names) else names
