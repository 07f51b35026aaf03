"""A model that is no part of the system under test, such as a judge. Faults never strike it, and its cost is apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, TypeAlias

from pydantic import BeforeValidator

from windtunnel.components.models.apis import APIS
from windtunnel.components.planners.llm import LLM
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.events import Usage
from windtunnel.core.link import Envelope, Link
from windtunnel.core.network import Network
from windtunnel.core.planner import Message
from windtunnel.core.text import without_thinking
from windtunnel.core.wire.flow import Flow, carrying


def _language_model(option: Json) -> Json:
    if not isinstance(option, dict):
        return option
    if not str(option.get("_target_", "llm.LLM")).endswith("llm.LLM"):
        raise ValueError("it must be a language model, such as gpt-6-luna")
    return {key: value for key, value in option.items() if key != "_target_"}


SideModel: TypeAlias = Annotated[LLM, BeforeValidator(_language_model, json_schema_input_type=str | LLM)]
"""A mapping, or the name of a `model` option, which the runner replaces by that option's mapping."""


@dataclass(frozen=True)
class SideReply:
    text: str
    """What the model said, without its thoughts."""
    usage: Usage | None
    cut_off: str | None
    """Why the reply ended before the model had finished, if it did."""


def link_to(model: LLM, network: Network) -> Link:
    """The first call imports the SDK, so make one before the trials."""
    return network.link(replace(model.endpoint(), name=f"side model with {model.api_key_env}"))


async def ask(model: LLM, network: Network, instructions: str, messages: Sequence[Message], trial: str) -> SideReply:
    """`trial` is the request id. Raises `Failure`, with the provider's words and advice, once patience is spent."""
    api, address, link = APIS[model.api], model.endpoint(), link_to(model, network)
    request = api.request(instructions, list(messages), []) | model.request_fields()
    assert address.patience
    try:
        with carrying(Flow()):
            reply = await address.patience.ask(lambda: link.call("", request, Envelope(trial=trial)))
    except Failure as failure:
        advice = "" if failure.kind == "refused" else f" {model.advice(failure).replace('model.', 'its ')}"
        raise Failure(failure.kind, f"{model.name} at {address.url} gave no reply ({failure}).{advice}") from None
    said = api.read(reply)
    return SideReply(without_thinking(said.text), model.usage(reply), said.cut_off)
