"""Finding known secrets in text: whole, escaped or cut short."""

import html
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from windtunnel.core.secrets.names import Hint, hint_in, is_ordinary

MIN_LENGTH = 6
"""To blank a shorter secret wherever it stands would wreck ordinary words."""
MIN_PIECE = 4
"""Of the part of a secret that clipping has left."""
RECENT = 64
"""This many spellings are each searched for. Older ones are looked up, so a long run does not slow down."""
MAX_SECRETS = 20_000
"""Past this, the older half of those that were learned is forgotten."""

_STEP = 8
_ELLIPSES = ("…", "...", r"\u2026")


class Span(NamedTuple):
    start: int
    end: int
    secret: str


class Matcher:
    def __init__(self, declared: Iterable[str] = ()) -> None:
        self.only_by_name: set[str] = set()
        """These are too short or too common to be searched for, and count only in a field that is named for them."""
        self._declared = {form: each.strip() for each in declared for form in _forms(each.strip())}
        self._learned: dict[str, str] = {}
        self._secret_of: dict[str, str] = {}
        self._recent: deque[str] = deque(maxlen=RECENT)
        self._short: set[str] = set()
        self._by_piece: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._declared or self._learned or self.only_by_name)

    def add(self, secret: str, spelled: str = "") -> None:
        secret, spelled = secret.strip(), spelled.strip() or secret.strip()
        if len(secret) < MIN_LENGTH or (is_ordinary(secret) and hint_in(secret) > Hint.NONE):
            self.only_by_name.add(secret)
            return
        if spelled in self._secret_of:
            return
        if len(self._learned) >= MAX_SECRETS:
            self._forget_older_half()
        self._learned[secret] = spelled
        for form in {spelled, *_forms(secret)} - self._secret_of.keys():
            self._secret_of[form] = secret
            self._recent.append(form)
            if len(form) < 2 * _STEP:
                self._short.add(form)
                continue
            # Wherever the form stands in a text, one of these pieces starts at a multiple of the step.
            for end in range(len(form) - _STEP + 1, len(form) + 1):
                self._by_piece.setdefault(form[end - _STEP : end], []).append(form)

    def _forget_older_half(self) -> None:
        kept = list(self._learned.items())[MAX_SECRETS // 2 :]
        self._learned, self._secret_of, self._short, self._by_piece = {}, {}, set(), {}
        self._recent.clear()
        for secret, spelled in kept:
            self.add(secret, spelled)

    def spans(self, text: str) -> Iterator[Span]:
        forms = {*self._declared, *self._recent, *self._short}
        if len(self._secret_of) > RECENT:
            pieces = {text[at : at + _STEP] for at in range(0, len(text), _STEP)}
            forms.update(form for piece in pieces & self._by_piece.keys() for form in self._by_piece[piece])
        is_clipped = bool(forms) and any(each in text for each in _ELLIPSES)
        for form in forms:
            secret = self._declared.get(form) or self._secret_of[form]
            for start in places(form, text):
                if self._stands_alone(form, text, start):
                    yield Span(start, start + len(form), secret)
            if is_clipped and (form in self._declared or not is_ordinary(form)):
                yield from (Span(start, end, secret) for start, end in _clipped(form, text))

    def _stands_alone(self, form: str, text: str, start: int) -> bool:
        """A number must not be part of a longer one. A word that was learned must not be, nor be a field's name."""
        before, after = text[max(0, start - 1) : start], text[start + len(form) : start + len(form) + 4]
        if form.isdigit():
            return not (before.isdigit() or after[:1].isdigit())
        if form in self._declared or not is_ordinary(form):
            return True
        return not (re.match(r"\w", before) or re.match(r"""\w|\\*["']:|=""", after))


def _clipped(form: str, text: str) -> Iterator[tuple[int, int]]:
    for start in places(form[:MIN_PIECE], text):
        end = start + _shared(form, text[start : start + len(form)])
        if text.startswith(_ELLIPSES, end) or text.startswith(_ELLIPSES, end - 1):
            yield start, end
    for end in (each + MIN_PIECE for each in places(form[-MIN_PIECE:], text)):
        length = _shared(form[::-1], text[max(0, end - len(form)) : end][::-1])
        if text.endswith(_ELLIPSES, 0, end - length):
            yield end - length, end


def _forms(secret: str) -> set[str]:
    """It may be quoted in a URL, a form or XML, on one line, in JSON, or in JSON within JSON."""
    forms = {secret}
    if not re.fullmatch(r"[\w.-]*", secret, re.ASCII):
        decoded = unquote(secret), unquote_plus(secret)
        encoded = (encode(secret, safe, errors="replace") for encode in (quote, quote_plus) for safe in ("", "/"))
        for text in {secret, *decoded, *encoded, html.escape(secret), " ".join(secret.split())}:
            once = {text, repr(text)[1:-1], *_escaped(text)}
            forms.update(once, *map(_escaped, once))
    return {form for form in forms if len(form) >= MIN_LENGTH and form not in "[secret]"}


def _escaped(text: str) -> set[str]:
    plain = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return plain | {each.replace("/", r"\/") for each in plain}


def places(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def _shared(one: str, other: str) -> int:
    """How many characters two texts begin with in common."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
