"""The user's side of a trial: the request, and each message after it."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from windtunnel.components.scenario import Case
from windtunnel.components.simulated_user import SimulatedUser
from windtunnel.components.system import System
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, GaveUp, SetupError
from windtunnel.core.events import MessageEvent, Usage
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.planner import Message
from windtunnel.core.text import as_text
from windtunnel.core.trial.state import Trial
from windtunnel.runner.results.records import TrialRecord


async def converse(system: System, case: Case, trial: Trial, usages: list[Usage]) -> Json:
    """Return the agent's last message. What a simulated user costs is added to `usages`."""
    shows_no_turns = system.architecture.requirements().outside_agent and bool(case.turns or system.scenario.user)

    async def send(message: str, solve: Callable[[Trial], Awaitable[Json]]) -> Json:
        answer = await trial.respond(message, solve)
        if shows_no_turns:
            trial.log.add(MessageEvent(at_ms=trial.clock.now(), role="assistant", text=as_text(answer)))
        return answer

    later = _later_messages(system.scenario.user, case, trial, usages)
    async with system.architecture.session(trial) as solve, aclosing(later):
        answer = await send(trial.request, solve)
        while not script_failed(trial) and (message := await anext(later, None)) is not None:
            if len(trial.conversation.transcript) == 2 * system.limits.exchanges:
                raise GaveUp(_too_long(system))
            trial.log.add(MessageEvent(at_ms=trial.clock.now(), role="user", text=message))
            answer = await send(message, solve)
    return answer


def _too_long(system: System) -> str:
    return f"the conversation reached its limit of {system.limits.exchanges} exchanges"


def recorded_turns(system: System, trial: TrialRecord) -> list[str]:
    """The user's later messages, as a case's `turns`. One that was past the limit was never sent, and is blank."""
    sent = [event.text for event in trial.events if event.type == "message" and event.role == "user"]
    unsent = [""] if trial.gave_up == _too_long(system) else []
    return [text.replace(trial.request_id, "{{ trial }}") for text in sent] + unsent


def script_failed(trial: Trial) -> str | None:
    """A plan that can't be finished ends and fails its trial under `scripted` as under `rules`."""
    return next((event.gave_up for event in reversed(trial.events) if event.type == "turn"), None)


async def _later_messages(
    user: SimulatedUser | None, case: Case, trial: Trial, usages: list[Usage]
) -> AsyncGenerator[str, None]:
    for turn in case.turns:
        yield fill(turn, {"trial": trial.token})
    names = {"request": case.request_in(trial.token), "inputs": case.inputs, "trial": trial.token}
    names["persona"] = fill(case.persona, {"trial": trial.token})
    stopped = ""
    while user and not stopped:
        try:
            with trial.clock.off_the_clock():
                reply = await user.reply(trial.network, names, trial.conversation.transcript)
        except Failure as failure:
            raise (RuntimeError if failure.kind == "refused" else SetupError)(f"The simulated user {failure}") from None
        usages += filter(None, [reply.usage])
        # In "Yes, go ahead. ###STOP###" the agent must still get its yes.
        message, stopped, _ = reply.text.partition(user.stop)
        if not stopped and (reply.cut_off or not message.strip()):
            raise RuntimeError(f"the simulated user's message was {'cut off' if reply.cut_off else 'empty'}")
        if any(map(str.isalnum, message)) or not stopped:
            yield message.strip()


def transcript_of(trial: Trial) -> list[Message]:
    """Empty for a single request. It ends with the user's message if that got no answer."""
    later = sum(event.type == "message" and event.role == "user" for event in trial.events)
    answered = trial.conversation.transcript
    return [] if not later else answered if len(answered) > 2 * later else trial.messages()
