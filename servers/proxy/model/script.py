"""`model=scripted` in one trial: the conversation that the agent sends decides the plan's next step.

Frameworks reword results and errors, so the plan reads a call's outcome from what the proxy delivered for it.
"""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from windtunnel.components.models.api import Completion, ToolCall, ToolUse
from windtunnel.core.errors import Failure, GaveUp, SetupError
from windtunnel.core.events import CallEvent, FaultEvent
from windtunnel.core.planner import Answer, Call, Result, Task
from windtunnel.core.text import as_text, clip, printable
from windtunnel.core.trial.completions import consult
from windtunnel.servers.proxy.model.tool_names import tool_for
from windtunnel.servers.proxy.session import Delivery, ProxySession


@dataclass(eq=False)
class _Turn:
    """One reply of the model. A reply that was lost, or an agent that starts over, makes the turns a tree."""

    task: Task
    """As the plan left it, for the user's next message to go on from."""
    heard: int
    """How many messages the conversation had."""
    earlier: Sequence[Sequence[Result]]
    """The results of each turn that led to it, since the user's latest message."""
    delivered_before: int
    message: Completion
    calls: Sequence[Call] = ()
    results: list[Result] = field(default_factory=list)
    """Fixed when the agent first reports them, so that a later repeat of a call can't change them."""


class Script:
    """Answers one request."""

    def __init__(self, session: ProxySession) -> None:
        trial, self._session = session.trial, session
        self._all_turns: list[_Turn] = trial.conversation.memory.setdefault("script", [])
        transcript, request = list(trial.conversation.transcript), trial.request
        self._heard = len(transcript)
        before = [turn for turn in self._all_turns if turn.heard < self._heard]
        if before and before[-1].calls:
            # The framework held these calls to ask the user. The answer is for the framework, and the plan goes on.
            transcript, request = list(before[-1].task.transcript), before[-1].task.request
        self._turns: list[_Turn] = [turn for turn in self._all_turns if turn.task.transcript == transcript]
        previous = [turn for turn in self._all_turns if turn not in self._turns]
        self._task = Task(
            prompt=trial.setup.model.prompt_for(trial.setup.scenario, trial.case),
            request=request,
            inputs=trial.inputs,
            trial=trial.token,
            operations=[each for peer in session.peers.values() for each in peer.operations.values()],
            consult=partial(consult, trial, ""),
            transcript=transcript,
            memory=dict(previous[-1].task.memory) if previous else {},
        )
        self.gave_up: str | None = None
        """Why the reply says that the job failed, if it does."""

    async def reply(self, conversation: ToolUse) -> Completion:
        """Raises `Failure` where a provider would refuse the request."""
        history, calls = self._history(conversation), []
        key = f"{self._task.trial}_{len(self._all_turns) + 1}"
        try:
            if isinstance(decision := await self._decide(history), Answer):
                message = Completion(as_text(decision.value), [], id=f"reply_{key}")
            else:
                asked = [self._ask(f"call_{key}_{n}", call, conversation) for n, call in enumerate(decision)]
                message, calls = Completion("", asked, id=f"reply_{key}"), list(decision)
        except GaveUp as reason:
            message, self.gave_up = Completion(f"I failed: {reason}", [], id=f"reply_{key}"), str(reason)
        if conversation.must_call and not calls:
            raise SetupError("The agent's tool_choice forces a tool call, but model=scripted answers in text.")
        self._all_turns.append(_Turn(self._task, self._heard, history, len(self._session.delivered), message, calls))
        return message

    async def _decide(self, history: Sequence[Sequence[Result]]) -> Sequence[Call] | Answer:
        async with aclosing(self._session.trial.setup.model.turns(self._task)) as plan:
            decision = await anext(plan)
            for results in history:
                decision = await plan.asend(results)
        return decision

    def _history(self, conversation: ToolUse) -> Sequence[Sequence[Result]]:
        turn = self._latest_turn(conversation)
        expected = [call.id for call in conversation.calls]
        if turn and turn.message.id == conversation.previous_reply:
            expected += [call.id for call in turn.message.calls]
        if missing := [call_id for call_id in expected if call_id not in conversation.results]:
            raise Failure("invalid", f"The conversation has no result for the tool call {missing[0]}.")
        if turn is None:
            return []
        if turn.calls and not turn.results:
            unclaimed = self._session.delivered[turn.delivered_before :]
            turn.results = [_result(call, turn.calls, unclaimed) for call in turn.calls]
        return [*turn.earlier, turn.results] if turn.calls else turn.earlier

    def _latest_turn(self, conversation: ToolUse) -> _Turn | None:
        by_id = {turn.message.id: turn for turn in self._turns}
        by_id |= {call.id: turn for turn in self._turns for call in turn.message.calls}
        for known in (conversation.previous_reply, *reversed(conversation.results)):
            if known in by_id:
                return by_id[known]
        # The framework gave the calls ids of its own.
        last = [(call.name, call.arguments) for call in conversation.calls[-1:]]
        for turn in reversed(self._turns):
            if any((call.name, call.arguments) in last for call in turn.message.calls):
                return turn
        return None

    def _ask(self, call_id: str, call: Call, conversation: ToolUse) -> ToolCall:
        service, _, name = call.target.partition(".")
        peer = self._session.peers.get(service)
        operation = peer.operations.get(name) if peer else None
        if operation and (tool := tool_for(operation, conversation.tools, self._task.operations)):
            return ToolCall(call_id, tool.name, call.arguments, tool.namespace)
        has_met_fault = any(isinstance(event, FaultEvent) for event in self._session.trial.events)
        if has_met_fault and self._turns and not conversation.tools:  # It lost its servers, or ran out of steps.
            raise GaveUp(f"the agent no longer offers {call.target}")
        offered = clip(printable(", ".join(tool.name for tool in conversation.tools)), 400) or "none"
        raise SetupError(
            f"The plan calls {call.target}, but model=scripted can't tell which of the agent's tools that is. "
            f"The agent offers the model: {offered}."
        )


def _result(call: Call, beside: Sequence[Call], unclaimed: list[Delivery]) -> Result:
    """From the call's last attempt, which is then taken out of `unclaimed`."""
    attempts = [each for each in unclaimed if _spelled(each.event) == call.target]
    if sum(each.target == call.target for each in beside) > 1:
        # Frameworks add defaults to the arguments and drop nulls.
        asked = {name: value for name, value in call.arguments.items() if value is not None}
        attempts = [each for each in attempts if asked.items() <= each.event.arguments.items()]
    if not attempts:
        return Result(failure=Failure("unreachable", f"{call.target} failed: the agent never sent the call"))
    unclaimed.remove(last := attempts[-1])
    if last.failure:
        verb = "refused" if last.failure.kind == "refused" else "failed"
        return Result(failure=Failure(last.failure.kind, f"{call.target} {verb}: {last.failure}"))
    return Result(last.flow.result)


def _spelled(event: CallEvent) -> str:
    """As a plan names it, with the ids that an HTTP path holds."""
    return f"{event.service}.{event.spelled or event.operation}"
