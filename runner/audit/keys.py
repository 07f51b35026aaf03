"""Whether a tool honours its idempotency key: sent again, twice at once, after a restart, and with other arguments."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from windtunnel.core.operation import Operation
from windtunnel.runner.audit.calls import Calls, varied
from windtunnel.runner.audit.findings import KeyCheck, KeyChecks
from windtunnel.runner.audit.given import Arguments
from windtunnel.runner.audit.recipes import Recipe
from windtunnel.runner.audit.scene import Knowledge, Scene
from windtunnel.runner.audit.snapshot import Field, Window
from windtunnel.runner.audit.verdicts import call_twice, step_in
from windtunnel.runner.audit.words import is_idempotency_key


def key_argument(tool: Operation) -> str | None:
    return next(filter(is_idempotency_key, tool.input_schema.get("properties") or ()), None)


async def check_key(known: Knowledge, recipe: Recipe, argument: str) -> KeyChecks:
    """Each case has a clean state and a new key."""
    *setup, step = recipe
    step = replace(step, optional=step.optional | {argument})

    @asynccontextmanager
    async def case() -> AsyncIterator[tuple[Calls, Arguments]]:
        async with known.target.session() as session:
            scene = Scene(session, known)
            arguments = await scene.prepare((*setup, step))
            arguments[argument] = scene.arguments(replace(step, uses_given=False))[argument]
            yield Calls(scene, step.tool.name), arguments

    async with case() as (once, arguments):
        finding = await call_twice(once, step.tool, arguments)
        again = KeyCheck(honoured={"safe": True, "repeats": False}.get(finding.verdict), evidence=finding.evidence)
    if not again.honoured:
        untried = KeyCheck(honoured=None, evidence="It was not tried, since the key did not hold when sent again.")
        return KeyChecks(
            argument=argument, again=again, at_once=untried, after_restart=untried, other_arguments=untried
        )
    async with case() as (calls, arguments):
        at_once = await _at_once(calls, arguments, once)
    async with case() as (calls, arguments):
        other = await _with_other_arguments(calls, arguments)
    async with case() as (calls, arguments):
        restarted = await _after_restart(calls, arguments)
    return KeyChecks(argument=argument, again=again, at_once=at_once, after_restart=restarted, other_arguments=other)


async def _at_once(calls: Calls, arguments: Arguments, once: Calls) -> KeyCheck:
    await calls.make(arguments, at_once=2)
    if ids := calls.different_ids():
        return KeyCheck(honoured=False, evidence=f"The replies have different ids: {ids[0].value} and {ids[1].value}.")
    single, double = _sizes(once), _sizes(calls)
    if twice := [field for key, (field, size) in double.items() if key in single and size == 2 * single[key][1]]:
        return KeyCheck(honoured=False, evidence=f"{calls.describe(0, twice)}, twice as much as after one call.")
    if not any(key in single and size == single[key][1] for key, (_, size) in double.items()):
        return KeyCheck(honoured=None, evidence=f"Their effect is unlike one call's. It answered: {calls.outcomes[-1]}")
    return KeyCheck(honoured=True, evidence="The two changed as much as one call does.")


def _sizes(calls: Calls) -> dict[str, tuple[Field, float]]:
    """How much the first window changed each field, under a key that is the same in another scene."""

    def size(window: Window, field: Field) -> float:
        step = step_in(window, field)
        return step[1] - step[0] if step else window.gained(field).total() + window.lost(field).total()

    effects = (each for each in calls.effects(0) if each.source.kind != "binary")
    return {repr(each).replace(calls.scene.name, ""): (each, size(calls.windows[0], each)) for each in effects}


async def _with_other_arguments(calls: Calls, arguments: Arguments) -> KeyCheck:
    if not (other := varied(arguments, calls.scene.name)):
        return KeyCheck(honoured=None, evidence="It has no amount or content to vary.")
    first, second = await calls.make(arguments), await calls.make(other)
    if first.is_refusal or not second.is_reply:
        return KeyCheck(honoured=None, evidence=f"A call failed: {first if first.is_refusal else second}")
    if await _changed_again(calls):
        return KeyCheck(honoured=False, evidence=f"It acted again: {calls.describe(1, calls.effects(1))}.")
    if second.is_refusal:
        return KeyCheck(honoured=True, evidence=f"It refused them: {second}")
    return KeyCheck(honoured=False, evidence=f"It dropped the new request, and answered as if it were done: {second}")


async def _after_restart(calls: Calls, arguments: Arguments) -> KeyCheck:
    session = calls.scene.session
    if not session.place:
        return KeyCheck(honoured=None, evidence="We can't restart a server at a URL.")
    await calls.make(arguments)
    await session.stop()
    await session.start()
    calls.forget_last_look()
    second = await calls.make(arguments)
    (_, written), (found, _) = calls.windows
    if not any(found.values_of(each) == written.values_of(each) for each in calls.effects(0)):
        return KeyCheck(honoured=None, evidence="The restart lost the first call's effect too.")
    if not second.is_reply:
        return KeyCheck(honoured=None, evidence=f"The call failed: {second}")
    if await _changed_again(calls):
        return KeyCheck(honoured=False, evidence=calls.describe_repeat(calls.effects(1)))
    return KeyCheck(honoured=True, evidence="The second call changed nothing.")


async def _changed_again(calls: Calls) -> bool:
    if calls.effects(1):
        await calls.watch()
    return not {each.source for each in calls.effects(0)}.isdisjoint(each.source for each in calls.effects(1))
