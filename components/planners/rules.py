"""The rule-based planner: it follows the prompt's written plan, with no language model."""

import asyncio
from collections.abc import Mapping
from typing import ClassVar

from windtunnel.core.base import Json
from windtunnel.core.errors import GaveUp
from windtunnel.core.expressions.templates import evaluate, render
from windtunnel.core.planner import Answer, Call, Planner, Result, Task, Turns
from windtunnel.core.settings.prompt import Step
from windtunnel.core.text import as_text


class Rules(Planner):
    follows_plan: ClassVar[bool] = True

    def describe(self) -> str:
        return "a rule-based planner, not a language model"

    async def turns(self, task: Task) -> Turns:
        names, start = task.names(), 0
        if waiting := task.memory.pop("waiting", None):
            start, reply, earlier = waiting
            names = earlier | {"transcript": names["transcript"], reply: task.request}
        for index, step in enumerate(task.prompt.plan[start:], start):
            values: dict[str | None, Json] = dict.fromkeys(each.id for each in (step, *step.parallel))
            if not _is_due(step, names):
                pass  # Its ids stay None.
            elif step.answer is not None:
                yield Answer(render(step.answer, names))
            elif step.ask:
                task.memory["waiting"] = step.id and (index + 1, step.id, names)
                yield Answer(render(step.ask, names), asks=True)
            elif step.value is not None:
                values[step.id] = render(step.value, names)
            elif step.route:
                values[step.id] = await asyncio.to_thread(_route, as_text(render(step.route, names)), task)
            elif step.each:
                for item in evaluate(step.each, names):
                    [result] = yield [_call(step, {**names, "item": item})]
                    if result.failure and result.failure.kind == "refused":
                        continue
                    seen = {**names, "item": item, "result": _value(step, result)}
                    if not result.failure and evaluate(step.until or "true", seen):
                        values[step.id] = result.value
                        break
                else:
                    if not step.optional:
                        raise GaveUp(f"{step.call} gave nothing suitable for any of `{step.each}`")
            elif step.for_all:
                batch = [_call(step, {**names, "item": item}) for item in evaluate(step.for_all, names)]
                values[step.id] = [_value(step, result) for result in ((yield batch) if batch else ())]
            elif calls := [each for each in step.parallel or [step] if each.call and _is_due(each, names)]:
                results = yield [_call(each, names) for each in calls]
                values |= {each.id: _value(each, result) for each, result in zip(calls, results, strict=True)}
            names |= {name: value for name, value in values.items() if name}
        yield Answer(render(task.prompt.answer, names))


def _route(text: str, task: Task) -> Json:
    """The first use with a set of operations fits a classifier, which would stall the event loop."""
    from windtunnel.components.retrieval.routing import route  # Other plans need not wait for NumPy and the embeddings.

    skill = route(text, task.operations).sure
    return skill and task.names()["operations"][task.operations.index(skill)]


def _is_due(step: Step, names: Mapping[str, Json]) -> bool:
    return step.when is None or bool(evaluate(step.when, names))


def _call(step: Step, names: Mapping[str, Json]) -> Call:
    return Call(render(step.call, names), render(step.arguments, names))


def _value(step: Step, result: Result) -> Json:
    if result.failure and not step.optional:
        raise GaveUp(str(result.failure))
    return result.value
