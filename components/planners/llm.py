"""The planner that asks a language model, on any of the model APIs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field

from windtunnel.components.models.api import Completion, ToolCall, ToolResult
from windtunnel.components.models.apis import APIS
from windtunnel.components.models.conversation import ModelConversation
from windtunnel.components.models.failures import is_model_gone
from windtunnel.components.models.playback import playback_address
from windtunnel.components.models.prices import Prices, dollars, price_of
from windtunnel.components.models.tools import Toolbox, toolbox
from windtunnel.core.base import Amount, Count, Json, Port, Seconds, one_of
from windtunnel.core.errors import Failure, GaveUp, SetupError, suggestion
from windtunnel.core.events import Event, Usage
from windtunnel.core.expressions.templates import render
from windtunnel.core.link import Address
from windtunnel.core.model import LanguageModel
from windtunnel.core.operation import Operation
from windtunnel.core.patience import Patience
from windtunnel.core.planner import Answer, Call, Planner, Result, Task, Turns
from windtunnel.core.reply import Part
from windtunnel.core.settings import risk
from windtunnel.core.settings.server import secret_from
from windtunnel.core.text import as_text, clip

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NO_REPLY = {"timeout": "timed out", "disconnected": "was disconnected"}
"""Such a call may have been carried out, so the model is not told that it failed."""


class LLM(Planner, LanguageModel):
    name: str
    """What the endpoint calls the model."""
    api: Annotated[str, one_of(APIS)] = "chat"
    base_url: Annotated[str, risk.ADDRESS] = Field(pattern=r"^https?://")
    """As the API's own SDK takes it: with /v1 for `chat` and `responses`, and without for the others."""
    base_url_env: Annotated[str | None, risk.ADDRESS] = None
    """An environment variable that, if set, replaces `base_url`."""
    api_key_env: Annotated[str | None, risk.KEY] = None
    """The environment variable that holds the key, if the endpoint needs one."""
    provider: str | None = None
    """Whose listed prices apply, by its id in genai-prices. By default, whoever is at `base_url`."""
    prices: Prices | None = None
    successor: str | None = None
    """The option to suggest when the provider no longer has this model."""
    params: dict[str, Json] = Field(default_factory=dict)
    """More fields for each request, such as `temperature`. None is sent unless it is set here."""
    timeout: Seconds = 120
    """For each attempt. `recovery.timeout` is for services."""
    patience: Amount = 300
    """Seconds for which the provider's own trouble is waited out, before the run stops to be resumed."""
    listen: Annotated[Port | None, risk.LISTENS] = None
    """The port on which the proxy serves this model to a deployed agent."""
    images: bool | None = None
    """Whether the model is shown the images in results, or a note of each. By default, on any API but `chat`."""
    max_result_chars: Count = 100_000
    """The model is shown no more of one result than this."""

    def describe(self) -> str:
        return f"the language model {self.name}"

    def endpoint(self, api: str | None = None) -> Address:
        return self._addresses[api or self.api]

    def proxy_port(self) -> int | None:
        return self.listen

    def request_fields(self, api: str | None = None) -> dict[str, Json]:
        return {"model": self.name} | (self.params if api in (None, self.api) else {})

    def usage(self, reply: Json, api: str | None = None) -> Usage | None:
        spoken = APIS[api or self.api]
        if (tokens := spoken.tokens(reply)) is None:
            return None
        # A provider may serve another tier than was asked for, so the request counts only if the reply names none.
        asked = self.request_fields(api)
        tier = {key: str(served or asked.get(key)).lower() for key, served in spoken.tier(reply).items()}
        cost = dollars(tokens, price) if (price := self._price(tier)) else None
        return Usage(tokens_in=tokens.input_tokens, tokens_out=tokens.output_tokens, cost_usd=cost)

    def cut_off_and_remark(self, reply: Json) -> tuple[str | None, str | None]:
        said = APIS[self.api].read(reply)
        return said.cut_off, said.text if said.calls and said.text else None

    def schema_changes(self, operations: Sequence[Operation]) -> dict[str, list[str]]:
        return toolbox(tuple(operations), APIS[self.api]).changes

    def has_prices(self) -> bool:
        return self._price({}) is not None

    def advice(self, failure: Failure) -> str:
        address = f"model.base_url or {self.base_url_env}" if self.base_url_env else "model.base_url"
        if failure.kind == "unreachable":
            return f"Start it, or set {address}."
        if is_model_gone(failure):
            successor = f"Its successor is model={self.successor}." if self.successor else "Check model.name."
            return f"The provider has no model {self.name}, or no longer has. {successor}"
        if failure.kind == "timeout":
            return "If the model is only slow, raise model.timeout."
        if failure.kind in ("rate_limited", "unavailable", "internal", "disconnected"):
            return "Resume later, lower concurrency, or raise model.patience."
        if failure.kind == "invalid":
            return f"Check model.params, model.api, model.name and {address}."
        return f"Check {self.api_key_env or 'model.api_key_env'}, model.name and {address}."

    def replaying(self, events: Sequence[Event], token: str) -> Self:
        replaying = self.model_copy()
        replaying._addresses = dict.fromkeys(APIS, playback_address(events, token, self.timeout))
        return replaying

    def _price(self, tier: Mapping[str, str]) -> "ModelPrice | None":
        return price_of(self.name, self.provider, self.base_url, self.prices, tier)

    @cached_property
    def _addresses(self) -> dict[str, Address]:
        """On every API, as an outside agent may call another than `api`."""
        url = os.environ.get(self.base_url_env or "") or self.base_url
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"{self.base_url_env} must start with http:// or https://.")
        try:
            risk.well_formed(url)
        except ValueError as error:
            raise SetupError(f"{self.base_url_env}: {error}.") from None
        key = secret_from(self.api_key_env) if self.api_key_env else "none"
        # This also loads the price list, which would otherwise count against the first trial's time.
        if not self.has_prices() and self.prices:
            raise SetupError(f"No price is listed for {self.name}, so model.prices needs both input and output.")
        return {
            name: Address(
                "model",
                api.transport,
                api.url(url, written_for=APIS[self.api]),
                "model",
                timeout=self.timeout,
                patience=Patience(self.patience, self.timeout),
                headers=api.auth_headers(key),
            )
            for name, api in APIS.items()
        }

    async def turns(self, task: Task) -> Turns:
        api = APIS[self.api]
        instructions = as_text(render(task.prompt.instructions, task.names()))
        # A copy, so that an exchange that breaks off leaves no call without its result.
        earlier = list(task.memory.get("history", ()))
        conversation = ModelConversation(api, task.with_server_instructions(instructions), earlier)
        inputs = f"\n\n{as_text(dict(task.inputs))}" if task.inputs and not earlier else ""
        conversation.add_user_message(task.request + inputs)
        while True:
            box = toolbox(tuple(task.operations), api)
            reply = await task.consult(conversation.request(box.tools) | self.request_fields())
            if reply.failure:
                raise GaveUp(str(reply.failure))
            said = conversation.add_reply(reply.value)
            if said.calls:
                results = yield [Call(box.targets.get(call.name, call.name), call.arguments) for call in said.calls]
                pairs = zip(said.calls, results, strict=True)
                conversation.add_results([self._shown(call, result, said, box) for call, result in pairs])
            elif said.cut_off:
                raise GaveUp(f"the model's reply was cut off ({said.cut_off}) before it had answered")
            else:
                task.memory["history"] = conversation.history
                yield Answer(said.text, asks=said.text.endswith("?"))
                return

    def _shown(self, call: ToolCall, result: Result, said: Completion, box: Toolbox) -> ToolResult:
        """What the model is told of a call."""
        if not result.failure:
            parts = result.reply.parts if result.reply else [Part(result.text)]
            return ToolResult(call.id, list(self._within_limit(parts)), tool=call.name)
        error = str(result.failure)
        if verb := _NO_REPLY.get(result.failure.kind):
            error = error.replace(" failed", f" {verb}", 1)
        elif call.name not in box.targets:
            error = f"there is no tool named {call.name}. {suggestion(call.name, box.targets)}"
        elif said.cut_off and not isinstance(call.arguments, dict):
            error = f"your reply was cut off ({said.cut_off}) in the arguments of this call, so it was not made."
        return ToolResult(call.id, list(self._within_limit([Part(f"Error: {error}")])), is_error=True, tool=call.name)

    def _within_limit(self, parts: Sequence[Part]) -> Iterator[Part]:
        takes_images = APIS[self.api].takes_images if self.images is None else self.images
        text = "\n".join(part.text for part in parts)
        if len(text) > self.max_result_chars:
            yield Part(clip(text, self.max_result_chars))
            return
        for part in parts:
            yield part if takes_images and part.media_type in IMAGE_TYPES else Part(part.text)
