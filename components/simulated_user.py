"""A language model that plays the user."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field, model_validator

from windtunnel.components.side_model import SideModel, SideReply, ask
from windtunnel.core.base import Component, Json
from windtunnel.core.expressions.templates import TextTemplate, render
from windtunnel.core.network import Network
from windtunnel.core.planner import Message
from windtunnel.core.settings.prompt import require_names
from windtunnel.core.text import as_text

ROLE = """\
You play a person who is talking to an AI agent. Write only that person's next message, in a sentence or two. \
Never write the agent's part, and never make up facts that you were not given. \
When the person has nothing more to ask, or the agent can do no more, reply with exactly {stop}"""
GREETING = "Hello, how can I help?"
"""Some APIs refuse a conversation that begins with the model's own message, as the request is here."""


class SimulatedUser(Component):
    model: SideModel
    instructions: TextTemplate = "{{ persona }}"
    """Who the user is and what they want. It sees the case's `persona`, `request` and `inputs`, and `trial`."""
    stop: str = Field("###STOP###", pattern=r"\S")
    """What the user says to end the conversation."""

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        require_names(self.instructions, {"persona", "request", "inputs", "trial"}, "instructions")
        return self

    async def reply(self, network: Network, names: Mapping[str, Json], transcript: Sequence[Message]) -> SideReply:
        """To its model, the agent is the user."""
        instructions = f"{ROLE.format(stop=self.stop)}\n\n{as_text(render(self.instructions, names))}".strip()
        swapped = (
            Message(role="assistant" if each["role"] == "user" else "user", content=each["content"].strip() or "…")
            for each in transcript
        )
        messages = [Message(role="user", content=GREETING), *swapped]
        return await ask(self.model, network, instructions, messages, names["trial"])
