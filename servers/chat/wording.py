"""What Aria says when she has no answer, in a guest's words. The technical cause is shown apart, on request."""

from collections.abc import Sequence

from windtunnel.core.errors import FailureKind
from windtunnel.core.text import clip
from windtunnel.servers.chat.agents import Agent

MODEL = "my language model"
MAX_QUOTED = 400

_FAILURES: dict[FailureKind, str] = {
    "refused": "declined that",
    "invalid": "did not accept the request",
    "denied": "did not let me in",
    "gave_up": "could not work out an answer",
    "unreachable": "could not be reached",
    "rate_limited": "is too busy. Try again in a moment",
    "unavailable": "is too busy. Try again in a moment",
    "timeout": "did not answer in time",
    "disconnected": "hung up before it had answered",
    "malformed": "sent a reply that I could not read",
}


def failed(who: str, kind: FailureKind) -> str:
    return f"{who} {_FAILURES.get(kind, 'ran into an error of its own')}."


def model_failed(kind: FailureKind, error: str | None) -> str:
    """Only the provider's own words tell a busy minute from a spent quota, so they are quoted."""
    advice = " If the conversation has grown too long for it, start over." if kind == "refused" else ""
    if error and error.startswith("HTTP "):
        return f"{MODEL.capitalize()} answered with an error: “{clip(error, MAX_QUOTED)}”{advice}"
    return failed(MODEL.capitalize(), kind) + advice


def not_answering(agents: Sequence[Agent]) -> str:
    return f"{_either(agents)} is not answering. It may have stopped or left the network. I am watching for its return."


def unsure(agents: Sequence[Agent]) -> str:
    """For a question that may be for one of these."""
    if all(agent.state != "connected" for agent in agents):
        return f"{_either(agents)} may know, but you have not connected it. I have sent nothing."
    return f"I have sent that to no agent. {_either(agents)} may know."


def stuck(unconnected: Sequence[Agent]) -> str:
    advice = f" I may need {_either(unconnected)}, which you have not connected." if unconnected else ""
    return f"I could not work out an answer to that.{advice}"


def none_connected(found: Sequence[Agent]) -> str:
    ignored = [agent for agent in found if agent.state == "ignored"]
    if any(not agent.is_silent for agent in found if agent not in ignored):
        advice = "Connect one, and ask again."
    elif ignored:
        advice = f"To ask {_either(ignored)}, which you have ignored, choose Show again and connect it."
    else:
        advice = f"{_either(found)} is not answering." if found else "I have found none on this network so far."
    return f"I have nothing on that, and no agent is connected. {advice}"


def _either(agents: Sequence[Agent]) -> str:
    return " or ".join(dict.fromkeys(agent.title for agent in agents))
