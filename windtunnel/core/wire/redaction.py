"""Placeholders for the credentials in a recording, which must hold no secret and still play back."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TypeVar
from urllib.parse import quote, quote_plus, unquote

from multidict import CIMultiDict

from windtunnel.core.base import Json
from windtunnel.core.blanking import MASK, NO_SECRETS, Secrets, apart, learn, replaced
from windtunnel.core.secrets.matching import Span
from windtunnel.core.secrets.names import Hint, hint_in, is_ordinary
from windtunnel.core.secrets.shapes import shaped_fields
from windtunnel.core.wire.credentials import Credential, Part, in_reply, in_request, user_and_password
from windtunnel.core.wire.messages import Headers, Request, without

T = TypeVar("T")

_KEPT = r"(?:sk|rk|pk)_(?:live|test)_|xox[a-z]-|xapp-|sk-|eyJ[\w-]+\.eyJ[\w-]+\."
"""Clients check how their keys begin, and read a JWT's claims. Without its signature, a JWT opens nothing."""
_PLACEHOLDER = re.compile(rf"(?:{_KEPT})?placeholder(\d{{4}})")


@dataclass(frozen=True)
class Place:
    """Where a credential crossed the wire."""

    placeholder: str
    origin: str
    part: Part
    name: str
    is_issued: bool
    """It was first seen in a reply."""
    is_signed: bool


class Placeholders(Secrets):
    """Each secret gets one of its own, of letters and digits, so that it is the same in every encoding.

    Learn every exchange before blanking any: a secret may be quoted before it is sent under its name.
    """

    def __init__(self, known: Secrets = NO_SECRETS, taken: str = "") -> None:
        super().__init__(known.values)
        self._last = max(map(int, _PLACEHOLDER.findall(taken)), default=0)
        self._of: dict[str, str] = {}
        self._is_issued: dict[str, bool] = {}
        self._places: dict[Place, None] = {}

    def learn(self, origin: str, request: Request, headers: Headers | None = None, body: bytes = b"") -> None:
        """The headers and the body are the reply's."""
        self._note(origin, in_request(request), is_reply=False)
        self._note(origin, self._under_any_name(origin, request), is_reply=False)
        self._note(origin, in_reply(headers or CIMultiDict(), body), is_reply=True)
        shaped = shaped_fields(body.decode(errors="replace"))
        self._note(origin, (Credential("body", each.name, each.value) for each in shaped), is_reply=True)

    def _under_any_name(self, origin: str, request: Request) -> Iterator[Credential]:
        """Those that we know already or can tell by their shape, such as a bot's token in a path."""
        path, _, query = request.path.partition("?")
        texts: list[tuple[Part, str, str]] = [("path", "", origin + path), ("query", "", query)]
        texts += [("header", name.lower(), value) for name, value in request.headers.items()]
        texts.append(("body", "", (request.content or b"").decode(errors="replace")))
        named = {each.value for each in in_request(request)}
        for part, name, text in texts:
            learn(text, self._known)
            for span in apart(self.spans(text)):
                if not (span.secret in named or is_ordinary(span.secret)):
                    yield Credential(part, name, span.secret)

    def _note(self, origin: str, credentials: Iterable[Credential], *, is_reply: bool) -> None:
        for each in credentials:
            self._known.add(each.value, each.spelled)
            is_issued = self._is_issued.setdefault(each.value, is_reply)
            if is_issued or not is_reply:
                place = Place(self._placeholder(each.value), origin, each.part, each.name, is_issued, each.is_signed)
                self._places[place] = None

    def _placeholder(self, secret: str) -> str:
        if secret not in self._of:
            pair = [unquote(each) for each in user_and_password(secret) or ()]
            if not self._of.keys().isdisjoint(pair):
                self._of[secret] = _basic(*(self._of.get(each, each) for each in pair))
            else:
                self._last += 1
                kept = re.match(f"({_KEPT})(?=.{{8}})", secret)
                self._of[secret] = f"{kept[0] if kept else ''}placeholder{self._last:04}"
        return self._of[secret]

    def blank(self, value: T, mark: object = None) -> T:
        learn(value if isinstance(value, str) else json.dumps(value, default=str), self._known)
        return super().blank(value, lambda _, secret: self._placeholder(secret))

    def __call__(self, text: str) -> str:
        return self.blank(text)

    def blank_stream(self, events: Sequence[Json]) -> list[Json]:
        """A model streams a secret in pieces, each at the same place in an event of its own."""
        copies: list[Json] = json.loads(json.dumps(events))
        slots: dict[str, list[tuple[Json, Json]]] = {}
        for event in copies:
            for path, holder, key in _texts(event):
                slots.setdefault(path, []).append((holder, key))
        for group in slots.values():
            pieces = self._blank_pieces([holder[key] for holder, key in group])
            for (holder, key), piece in zip(group, pieces, strict=True):
                holder[key] = piece
        return self.blank(copies)

    def _blank_pieces(self, pieces: list[str]) -> Iterator[str]:
        """The placeholder goes into the piece in which its secret begins."""
        whole = "".join(pieces)
        learn(whole, self._known)
        spans = list(apart(self.spans(whole)))
        for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True):
            start = end - len(piece)
            within = (
                Span(max(0, each.start - start), min(end, each.end) - start, each.secret * (each.start >= start))
                for each in spans
                if each.start < end and each.end > start
            )
            yield replaced(piece, within, lambda span: span.secret and self._placeholder(span.secret))

    def places(self) -> list[Place]:
        return list(self._places)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Each variable that held a credential that was sent, with the placeholder in it.

        The key that signs a request is never sent. It is taken to be named like one that is, as with `AWS_`.
        """
        sent = {secret for secret, is_issued in self._is_issued.items() if not is_issued}

        def holds(name: str, value: str, secrets: set[str]) -> bool:
            if value.strip() in secrets:
                return hint_in(name) > Hint.NONE or not is_ordinary(value.strip())
            spans = (span for span in self.spans(value) if span.secret in secrets)
            return any(not is_ordinary(span.secret) or value[span.end :].startswith("@") for span in spans)

        signed = {place.placeholder for place in self._places if place.is_signed}
        signing = {secret for secret in sent if self._of[secret] in signed}
        families = {name.partition("_")[0] for name, value in environment.items() if holds(name, value, signing)}
        found = {}
        for name, value in environment.items():
            if name.partition("_")[0] in families and hint_in(name) >= Hint.SURE and value:
                self._known.add(value)
            elif not holds(name, value, sent):
                continue
            found[name] = self._of.get(value.strip()) or self.blank(value)
        return found


def _texts(value: Json, path: str = "") -> Iterator[tuple[str, Json, Json]]:
    """The path of each text, with what holds it and its key there. Parallel tool calls differ in their `index`."""
    if isinstance(value, dict):
        path += str(value.get("index", value.get("output_index", "")))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(item, str):
            yield f"{path}/{key}", value, key
        else:
            yield from _texts(item, f"{path}/{key}")


def _basic(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(text))


def masked_placeholders(value: Json) -> Json:
    """With all placeholders alike, to compare a request that held a real key with the one that was recorded."""
    return json.loads(_PLACEHOLDER.sub(MASK, json.dumps(value)))


def with_real(request: Request, real: Mapping[str, str]) -> Request:
    """The request with the real value for each of these placeholders, escaped as its place requires."""

    def filled(text: str, escape: Callable[[str], str] = str) -> str:
        return _PLACEHOLDER.sub(lambda found: escape(real[found[0]]) if found[0] in real else found[0], text)

    def header(value: str) -> str:
        scheme, _, token = value.partition(" ")
        pair = user_and_password(token) if scheme.lower() == "basic" else None
        return f"{scheme} {_basic(*map(filled, pair))}" if pair else filled(value)

    headers = CIMultiDict((name, header(value)) for name, value in request.headers.items())
    path, mark, query = request.path.partition("?")
    target = filled(path, partial(quote, safe=":/")) + mark + filled(query, quote_plus)
    kind, text = headers.get("content-type", ""), (request.content or b"").decode(errors="surrogateescape")
    body = filled(text, quote_plus if "urlencoded" in kind else _in_json if "json" in kind else str)
    if body == text:
        return replace(request, path=target, headers=headers)
    headers = without(headers, "content-encoding", "content-length")
    return replace(request, path=target, headers=headers, body=body.encode(errors="surrogateescape"))


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]
