"""`--live`: the real model or service is called with the real credential, and what it says joins the recording."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from windtunnel.components.models.api import ModelApi
from windtunnel.components.models.prices import Prices, dollars, price_of
from windtunnel.core.base import Json
from windtunnel.core.blanking import Secrets
from windtunnel.core.errors import SetupError
from windtunnel.core.events import Usage
from windtunnel.core.settings.recording import RecordingFile
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.messages import Request, Response
from windtunnel.core.wire.redaction import Placeholders, with_real
from windtunnel.core.wire.upstream import HttpUpstream
from windtunnel.servers.proxy.playback.aliases import skeleton
from windtunnel.servers.proxy.playback.capture import Capture, blanked
from windtunnel.servers.proxy.playback.file import Entry
from windtunnel.servers.proxy.playback.model import Told


class Live:
    def __init__(
        self, file: RecordingFile, entries: Sequence[Entry], http: Http, env: Mapping[str, str], prices: Prices | None
    ) -> None:
        """`env` is `architecture.env`, which holds the placeholders."""
        self._file, self._entries, self._http, self._env, self._prices = file, entries, http, env, prices
        self._budget = file.budget
        self._real: dict[str, dict[str, str]] = defaultdict(dict)
        """By origin, the credential for each placeholder that the agent sent there when it was recorded."""
        self._placeholders: Placeholders | None = None
        self._asking: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)
        self.token_urls: set[str] = set()
        """Where the agent gets a token for something that is live. A recorded token would be refused."""

    def prepare(self, name: str, entries: Sequence[Entry]) -> None:
        """Refuse at once what could not be called, or could not be counted against the budget."""
        sent = {placeholder for entry in entries for placeholder in entry.credentials}
        tokens = [each for each in self._entries if each.kind == "token" and _issues_any(each, sent)]
        self.token_urls |= {each.url for each in tokens}
        for entry in (*entries, *tokens):
            for placeholder in entry.credentials:
                self._real[entry.origin] |= self._credential(name, placeholder)
            if entry.kind == "model" and self._budget is not None and not self._price(entry, {}):
                raise SetupError(f"budget needs model.prices, since no price is listed for {_model_in(entry)}.")

    def _credential(self, name: str, placeholder: str) -> dict[str, str]:
        """Empty if no variable holds it: the agent then reads its own from a file, or is issued one."""
        variables = [variable for variable, value in self._env.items() if placeholder in value]
        for variable in variables:
            if value := self._file.credentials.get(variable):
                before, _, after = self._env[variable].partition(placeholder)
                return {placeholder: value.removeprefix(before).removesuffix(after)}
        if variables:
            raise SetupError(f"--live {name} needs {variables[0]}. Set it in the environment or in a .env file.")
        return {}

    @property
    def is_spent(self) -> bool:
        return self._budget is not None and self._budget <= 0

    def turn_to_ask(self, told: Told) -> asyncio.Lock:
        """Trials ask the same thing one at a time. Under a budget they ask everything so, or all would overspend it."""
        return self._asking[() if self._budget is not None else tuple(skeleton(text) for _, text in told.results)]

    async def send(self, origin: str, request: Request) -> Response:
        """The request's path is whole, whatever part of it its server's address has."""
        sent = with_real(replace(request, base_url=origin), self._real[origin])
        return await HttpUpstream(self._http, origin, {})(sent)

    def without_secrets(self, capture: Capture, entry: Entry) -> Entry:
        if self._placeholders is None:
            real = Secrets(value for each in self._real.values() for value in each.values())
            self._placeholders = Placeholders(real, taken=self._file.path.read_text(errors="replace"))
        capture.teach(self._placeholders)
        return blanked(entry, self._placeholders)

    def pay(self, api: ModelApi, entry: Entry, reply: Json) -> Usage | None:
        if (tokens := api.tokens(reply)) is None:
            return None
        tier = {key: str(served).lower() for key, served in api.tier(reply).items()}
        cost = dollars(tokens, price) if (price := self._price(entry, tier)) else None
        if self._budget is not None:
            self._budget -= cost or 0
        return Usage(tokens_in=tokens.input_tokens, tokens_out=tokens.output_tokens, cost_usd=cost)

    def _price(self, entry: Entry, tier: Mapping[str, str]) -> Json:
        return price_of(_model_in(entry), None, entry.url, self._prices, tier)


def _issues_any(entry: Entry, placeholders: set[str]) -> bool:
    reply = json.dumps(entry.reply.messages()) if entry.reply else ""
    return any(each in reply for each in placeholders)


def _model_in(entry: Entry) -> str:
    return str(entry.request.get("model"))
