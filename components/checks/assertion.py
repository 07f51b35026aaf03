"""The check that is an expression, with an optional read of a service."""

import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress

from jinja2.utils import missing
from pydantic import Field

from windtunnel.components.checks.difference import difference
from windtunnel.core.base import Component, Json
from windtunnel.core.check import Check, Evidence, Verdict
from windtunnel.core.expressions.templates import (
    Expression,
    ExpressionError,
    Missing,
    Template,
    as_template,
    evaluate,
    names_in,
    paths_in,
    render,
)
from windtunnel.core.planner import Call
from windtunnel.core.text import as_text, clip

_STATES_ARE_EQUAL = re.compile(r"(state\.[\w.\[\]'\"]+) ?== ?(state\.[\w.\[\]'\"]+)")


class Probe(Component):
    call: str
    arguments: Template = Field(default_factory=dict, alias="with")

    @property
    def service(self) -> str:
        return self.call.partition(".")[0]


class Assertion(Check):
    holds: Expression = Field(alias="assert")
    when: Expression | None = None
    """Judge only the trials for which this holds."""
    probe: Probe | None = None
    """A fault-free read, for servers with no ledger. The assertion sees its result as `probe`."""

    def reads(self, fact: str) -> bool:
        expressions = [as_template(each) for each in (self.holds, self.when) if each]
        return fact in names_in([expressions, self.probe and self.probe.arguments])

    def probes(self, facts: Mapping[str, Json]) -> list[Call]:
        with suppress(ExpressionError):  # `judge` meets the same error, and knows whom to blame.
            if self.probe and (not self.when or evaluate(self.when, facts)):
                return [Call(self.probe.call, render(self.probe.arguments, facts))]
        return []

    async def judge(self, evidence: Evidence) -> Verdict | None:
        facts: ChainMap[str, Json] = ChainMap({}, evidence.facts)  # type: ignore[arg-type]
        try:
            if self.when and not evaluate(self.when, facts):
                return None
            if self.probe:
                facts["probe"] = await evidence.probe(Call(self.probe.call, render(self.probe.arguments, facts)))
            passed = bool(evaluate(self.holds, facts))
        except ExpressionError as error:
            if not is_agents_doing(error, evidence):
                raise
            return Verdict(name=self.name, passed=False, reason=str(error))
        statement = " ".join(self.holds.split())
        return Verdict(name=self.name, passed=passed, reason=statement if passed else self._explain(statement, facts))

    def _explain(self, statement: str, facts: Mapping[str, Json]) -> str:
        if sides := _STATES_ARE_EQUAL.fullmatch(statement):
            actual, wanted = sorted(sides.groups(), key=lambda side: not side.startswith("state.after"))
            if found := difference(evaluate(actual, facts), evaluate(wanted, facts), actual):
                return f"`{statement}` is false: {found}"
        values = []
        for path in paths_in(self.holds):
            try:
                values.append(f"{path} = {clip(as_text(evaluate(path, facts)), 200)}")
            except ExpressionError:
                values.append(f"{path} is undefined")
        return f"`{statement}` is false: {'; '.join(values)}"


def is_agents_doing(error: ExpressionError, evidence: Evidence) -> bool:
    """Whether an expression broke on what the agent did (a misshapen answer, an empty list), not on a typo."""
    answers = (evidence.facts[name] for name in evidence.answer_names)
    match error.__cause__:
        case Missing(container=container, key=key) if isinstance(key, str):
            return container is None or (container is not missing and any(_holds(each, container) for each in answers))
        case Missing():
            return True
        case TypeError() | ValueError():
            return not evidence.answer_names.isdisjoint(names_in(error.template))
    return False


def _holds(value: Json, part: object) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is part or any(_holds(item, part) for item in inner)
