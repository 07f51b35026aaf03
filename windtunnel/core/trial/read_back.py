"""`recovery=verify`: after a write whose outcome is unknown, ask the server whether it went through."""

from collections.abc import Awaitable, Callable

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure, SetupError
from windtunnel.core.events import CallEvent
from windtunnel.core.expressions.templates import ExpressionError, evaluate, render
from windtunnel.core.planner import Result
from windtunnel.core.settings.tool_rules import matches
from windtunnel.core.trial.state import Trial


async def read_back(trial: Trial, write: CallEvent, call: Callable[[str, Json], Awaitable[Result]]) -> Json:
    """Return what the write made, or None if the server does not have it. Raise `Failure` if there is no telling."""
    server = trial.setup.servers.get(write.service)
    names = [write.operation, write.spelled or write.operation]
    reads = (server.verify if server else {}).items()
    glob, read = next((each for each in reads if any(matches(name, [each[0]]) for name in names)), ("", None))
    if read is None:
        raise Failure("invalid", f"servers.{write.service}.verify names no read for it")
    faults_before = _faults_at(trial, write.service)
    try:
        arguments = render(read.arguments, {"arguments": write.arguments})
        result = await call(read.operation(write.service), arguments)
        if result.failure:
            raise result.failure
        return evaluate(read.found, {"arguments": write.arguments, "result": result.value}) or None
    except ExpressionError as error:
        if _faults_at(trial, write.service) > faults_before:
            raise Failure("malformed", f"the read gave a result that makes no sense: {error}") from None
        raise SetupError(f"servers.{write.service}.verify.{glob}: {error}") from None


def _faults_at(trial: Trial, service: str) -> int:
    return sum(event.type == "fault" and event.target.startswith(f"{service}.") for event in trial.events)
