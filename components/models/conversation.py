"""A conversation with a model, kept in the form of its API so that what the provider sent goes back unchanged."""

from collections.abc import Sequence

from windtunnel.components.models.api import Completion, ModelApi, ToolCall, ToolResult
from windtunnel.core.base import Json
from windtunnel.core.text import json_or_text, json_pieces, without_thinking


class ModelConversation:
    def __init__(self, api: ModelApi, instructions: str, history: Sequence[Json] = ()) -> None:
        self._api = api
        self._instructions = instructions
        self.history = list(history)

    def request(self, tools: Sequence[Json] = ()) -> dict[str, Json]:
        return self._api.request(self._instructions, list(self.history), list(tools))

    def add_user_message(self, text: str) -> None:
        self.history.append(self._api.user_message(text))

    def add_reply(self, reply: Json) -> Completion:
        """Returns what the model said, less its thoughts. Each call has an id, and its arguments are parsed."""
        said = self._api.read(reply)
        calls, echoed = [], []
        for index, call in enumerate(said.calls):
            is_cut_off = bool(said.cut_off) and index == len(said.calls) - 1
            arguments = _parsed(call.arguments) if not is_cut_off else _parsed_if_whole(call.arguments)
            calls.append(ToolCall(call.id or f"call_{len(self.history)}_{index}", call.name, arguments))
            echoed.append(ToolCall(calls[-1].id, call.name, _sendable(call.arguments, arguments)))
        self.history += self._api.echo(reply, echoed)
        return Completion(without_thinking(said.text), calls, said.cut_off)

    def add_results(self, results: Sequence[ToolResult]) -> None:
        self.history += self._api.results(results)


def _parsed(arguments: Json) -> Json:
    if not (arguments and isinstance(arguments, str)):
        return arguments or {}
    if isinstance(value := json_or_text(arguments), dict):
        return value
    # Two objects may be two calls that a server has run together, so neither is chosen.
    objects = [piece for piece in json_pieces(without_thinking(arguments)) if not isinstance(piece, list)]
    return objects[0] if len(objects) == 1 and objects[0] is not None else arguments


def _parsed_if_whole(arguments: Json) -> Json:
    """Only text shows whether it is whole. A provider that parses arguments for us fills in what was cut off."""
    return json_or_text(arguments) if isinstance(arguments, str) else None


def _sendable(sent: Json, parsed: Json) -> Json:
    """Some servers answer 500 if the history holds arguments that are not a JSON object, even when they wrote them."""
    if not isinstance(parsed, dict):
        return {}
    return sent if isinstance(sent, str) and json_or_text(sent) == parsed else parsed
