"""An agent that is already running. It is sent each request, and meets its faults at the servers' `listen` ports."""

from collections.abc import Iterator
from typing import Annotated, Self

import httpx2
from pydantic import Field, model_validator

from windtunnel.components.architectures.outside import OutsideAgent, ProxiedTrial
from windtunnel.components.architectures.skills import skill_for
from windtunnel.components.protocols import A2A
from windtunnel.core.architecture import Requirements
from windtunnel.core.base import Amount, Json
from windtunnel.core.errors import Failure, SetupError
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.expressions.templates import ExpressionError, Template, render
from windtunnel.core.link import Address, Envelope
from windtunnel.core.network import Directory
from windtunnel.core.settings import risk
from windtunnel.core.settings.server import Server
from windtunnel.core.text import as_text, clip, json_or_text, printable
from windtunnel.core.trial.setup import Setup
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.client import as_failure

MAX_ERROR_CHARS = 16_000


class Deployed(OutsideAgent):
    url: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """Where `body` is posted."""
    agent: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """Or an A2A agent, which is sent the request as text."""
    body: Json = Field(default_factory=lambda: {"message": "{{ message }}"})
    """JSON, with `{{ message }}`, `{{ messages }}` and `{{ trial }}` filled in."""
    answer: Template = "{{ reply }}"
    """A template over `reply`: the response's JSON or text, or the list of its server-sent events."""
    headers: Annotated[dict[str, str], risk.KEY] = Field(default_factory=dict, repr=False)
    token_env: Annotated[str | None, risk.KEY] = None
    """The environment variable that holds the agent's bearer token."""
    quiet_seconds: Amount = 1
    """A trial lasts until the agent has answered, and then made no call for this long."""

    _has_answered: bool = False

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.url) == bool(self.agent):
            raise ValueError("a deployed agent has exactly one of url and agent")
        return self

    def requirements(self) -> Requirements:
        return Requirements(proxy=True, deployed=True)

    def lingers(self) -> float:
        return self.quiet_seconds

    def objections(self, setup: Setup, directory: Directory) -> Iterator[str]:
        yield from super().objections(setup, directory)
        if not setup.listening():
            yield (
                "A deployed agent can't come through the proxy, so no fault would strike it and no call be seen. "
                "Give a server or the model `listen: PORT`, and point the agent at that port."
            )

    async def ask(self, proxied: ProxiedTrial) -> Json:
        headers = Server(url=self.url or self.agent, headers=self.headers, token_env=self.token_env).all_headers()
        try:
            reply = await (self._post if self.url else self._send_task)(proxied.trial, headers)
        except Failure as failure:
            # One that is down, or takes no request, has done nothing that could be scored.
            if failure.kind == "unreachable" or not proxied.agent_works:
                problem = clip(printable(str(failure)), 400)
                raise SetupError(f"The agent at {self.url or self.agent} did not take the request: {problem}") from None
            what, _, output = str(failure).partition(": ")
            raise proxied.crash(f"the agent failed ({what})", output) from None
        try:
            answer = render(self.answer, {"reply": reply})
        except ExpressionError as error:
            problem = f"{error}. The reply was: {clip(printable(as_text(reply)), 400)}"
            if not any(event.type == "fault" for event in proxied.trial.events) and not self._has_answered:
                raise SetupError(f"architecture.answer does not fit the agent's reply: {problem}") from None
            raise proxied.crash("the agent's reply held no answer", problem) from None
        self._has_answered = True
        return answer

    async def _post(self, trial: Trial, headers: dict[str, str]) -> Json:
        body = _with_messages(self.body, trial)
        client = trial.network.http.client(fill(headers, {"trial": trial.token}), faults=False)
        try:
            response = await client.post(fill(self.url, {"trial": trial.token}), json=body)
        except httpx2.RequestError as error:
            raise as_failure(error) from None
        if not response.is_success:
            raise Failure.from_status(response.status_code, response.text[-MAX_ERROR_CHARS:])
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            return [json_or_text(event.data) for event in httpx2.EventSource(response, max_event_size=None)]
        return json_or_text(response.text)

    async def _send_task(self, trial: Trial, headers: dict[str, str]) -> Json:
        assert self.agent
        address = Address("agent", A2A, self.agent, "agent", talks_to_user=True, headers=headers)
        link, operations = await trial.network.open(address)
        if (skill := skill_for(trial, operations)) is None:
            raise SetupError(f"The agent at {self.agent} has no skill that takes plain text.")
        envelope = Envelope(trial=trial.token, inputs=dict(trial.inputs) or None)
        return await link.call(skill.name, {skill.text_argument: trial.request}, envelope)


def _with_messages(body: Json, trial: Trial) -> Json:
    """A value that is `{{ messages }}` alone becomes the conversation, as a list."""
    if isinstance(body, dict):
        return {key: _with_messages(value, trial) for key, value in body.items()}
    if isinstance(body, list):
        return [_with_messages(value, trial) for value in body]
    if body and fill(body, {"messages": ""}) == "":
        return trial.messages()
    return fill(body, {"message": trial.request, "request": trial.request, "trial": trial.token})
