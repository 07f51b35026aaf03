"""Replacing secrets in whatever is stored or printed."""

import base64
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, Literal, TypeAlias, TypeVar, get_origin

from pydantic import BaseModel
from pydantic_core import to_json

from windtunnel.core.secrets.fields import secret_fields
from windtunnel.core.secrets.matching import Matcher, Span
from windtunnel.core.secrets.names import Hint, hint_in, is_ordinary
from windtunnel.core.secrets.shapes import shaped_fields

MASK = "[secret]"
LEARNED = Matcher()
"""Each credential that this process has seen."""

T = TypeVar("T")
Marker: TypeAlias = Callable[[str, str], str]
"""Given the name of a field and a secret in it, the text to put there."""

MARK = re.compile(r"\[secret(?: \d+)?\]")
_SEALED = re.compile(r"\[secret (gAAAA[\w=-]+)\]")
_OWN_IDS = frozenset({"id", "request_id", "parent", "identity"})
_NAMES = frozenset(
    {"case", "name", "kind", "scores", "closing_status", "mechanism"}
    | {"service", "operation", "spelled", "target", "call", "calls", "agent", "found"}
)
"""The fields of a record that tie it to the config. A password such as `postgres` may be a server's name too."""


def has_mark(text: str) -> bool:
    return bool(MARK.search(text))


def learn(text: str, into: Matcher = LEARNED, *, by_shape: bool = True) -> None:
    """Loading the shapes takes a moment, so they are left out while a call is being timed."""
    for field in chain(secret_fields(text), shaped_fields(text) if by_shape else ()):
        into.add(field.value, field.spelled)


class Marks:
    """Different secrets under one name get different marks, so that two different writes never look the same.

    A number gives nothing away, as a hash of a weak password would. Each name has its own count, so that a token
    which one trial fetched twice does not change the mark of a password.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = {}

    def __call__(self, name: str, secret: str) -> str:
        numbers = self._numbers.setdefault(name, {})
        number = numbers.setdefault(secret, len(numbers) + 1)
        return MASK if number == 1 else f"[secret {number}]"


class Secrets:
    """Calling it blanks a text. If it `learns`, it also blanks those in `LEARNED`, and adds those that it meets."""

    def __init__(self, values: Iterable[str] = (), *, learns: bool = False) -> None:
        self.values = frozenset(values)
        self._known = Matcher(self.values)
        self._learns = learns
        self._key = base64.urlsafe_b64encode(secrets.token_bytes(32))
        self._marks = Marks()

    def __call__(self, text: str) -> str:
        self._learn(text)
        return replaced(text, self.spans(text), lambda span: self._marks("", span.secret))

    def are_in(self, text: str) -> bool:
        self._learn(text)
        return any(self.spans(text))

    def blank(self, value: T, mark: Marker | None = None) -> T:
        """A copy of a record, or of any data, with no secret in it."""
        if self._learns:
            learn(to_json(value, fallback=str).decode())
        blanked: T = self._blank(value, "", mark or Marks(), is_name=False)
        return blanked

    def _blank(self, value: Any, name: str, mark: Marker, *, is_name: bool) -> Any:
        blank = partial(self._blank, mark=mark, is_name=is_name)
        match value:
            case BaseModel():
                update = {
                    field: blank(item, field, is_name=field in _NAMES)
                    for field, item in value
                    if field not in _OWN_IDS and _may_quote(type(value).model_fields[field].annotation, item)
                }
                return value.model_copy(update=update)
            case dict():
                return {blank(key, "", is_name=True): blank(item, str(key)) for key, item in value.items()}
            case list() | tuple():
                return type(value)(blank(item, name) for item in value)
            case str() | int() | float() if self._is_whole_secret(name, value):
                return mark(name, str(value).removesuffix(".0"))
            case str():
                spans = (span for span in self.spans(value) if not (is_name and is_ordinary(span.secret)))
                return replaced(value, spans, lambda span: mark(name, span.secret))
        return value

    def _is_whole_secret(self, name: str, value: str | float) -> bool:
        """Whether it is a secret that is known only by its field's name, or a number that is one."""
        text = str(value)
        if hint_in(name) >= Hint.SURE and any(text in each.only_by_name for each in self._matchers()):
            return True
        digits = text.removesuffix(".0")
        return not isinstance(value, str) and any(span[:2] == (0, len(digits)) for span in self.spans(digits))

    def hide(self, text: str) -> str:
        """Blank a text so that `reveal` can restore it. Each secret is encrypted, and the key is never stored."""
        self._learn(text, by_shape=False)
        sealed = [found.span() for found in _SEALED.finditer(text)]
        spans = (span for span in self.spans(text) if not any(start <= span.start < end for start, end in sealed))
        return replaced(text, spans, lambda span: self._seal(text[span.start : span.end]))

    def _seal(self, secret: str) -> str:
        from cryptography.fernet import Fernet  # Most runs never need it.

        return f"[secret {Fernet(self._key).encrypt(secret.encode()).decode()}]"

    def reveal(self, text: str) -> str:
        def opened(found: re.Match[str]) -> str:
            from cryptography.fernet import Fernet, InvalidToken

            with suppress(InvalidToken):
                return Fernet(self._key).decrypt(found[1]).decode()
            return found[0]

        return _SEALED.sub(opened, text)

    def spans(self, text: str) -> Iterator[Span]:
        for matcher in self._matchers():
            yield from matcher.spans(text)
            for field in secret_fields(text) if matcher.only_by_name else ():
                if field.value in matcher.only_by_name:
                    yield Span(field.start, field.start + len(field.spelled), field.value)

    def _matchers(self) -> list[Matcher]:
        return [self._known, LEARNED] if self._learns else [self._known]

    def _learn(self, text: str, *, by_shape: bool = True) -> None:
        if self._learns:
            learn(text, by_shape=by_shape)


def apart(spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the spans in order, with none overlapping another."""
    done = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.secret)):
        if span.end > done:
            yield span._replace(start=max(done, span.start))
            done = span.end


def replaced(text: str, spans: Iterable[Span], mark: Callable[[Span], str]) -> str:
    pieces, done = [], 0
    for span in apart(spans):
        pieces += [text[done : span.start], mark(span)]
        done = span.end
    return "".join([*pieces, text[done:]])


def _may_quote(annotation: Any, value: Any) -> bool:
    """Not a number that we measured, nor one of a fixed set of words."""
    choices = (annotation, *getattr(annotation, "__args__", ()))
    is_word = isinstance(value, str) and any(get_origin(each) is Literal for each in choices)
    return annotation is Any or not (is_word or isinstance(value, int | float))


NO_SECRETS = Secrets()
