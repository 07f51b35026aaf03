"""Finding the secrets that a text gives under a name.

It reads the text and parses no format, since formats nest: a URL in JSON in a string of JSON in an event stream.
That serves JSON, forms, queries, XML, multipart bodies and what programs print.
"""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from pydantic_core import SchemaValidator, core_schema

from windtunnel.core.secrets.matching import places
from windtunnel.core.secrets.names import Hint, hint_in, is_secret, looks_random

MAX_NAME = 64
MAX_VALUE = 2**14

_STEMS = (
    "key",
    "token",
    "secret",
    "pass",
    "pwd",
    "auth",
    "jwt",
    "cookie",
    "credential",
    "assertion",
    "verifier",
    "sig",
)
_NAME_SO_FAR = re.compile(r"[\w-]*")
_AFTER_STEM = re.compile(
    r'(?!tokens|\w*+":(?:null|true|false)[,}])'
    rf"(?P<name>[\w-]{{,{MAX_NAME}}}+)(?:\]|%5[Dd])?"
    r"""(?P<joint>(?:\\*+["'])?(?: ?[:=]\s{,3}+|\r\n\r\n)|>)(?P<quote>\\*+["'])?"""
)
"""It turns down the commonest fields at once: a count of tokens, and one that holds no text."""
_BARE = re.compile(r"""[^\s"'\\&<>,;(){}\[\]]+""")
_ENCODED = re.compile(r"""[^\s"'\\&<>#]+""")
_SCHEME = re.compile(r"^(bearer|token|bot|basic) +", re.IGNORECASE)
_AFTER = {
    "://": re.compile(r"""://[^/@\s:"\\]*:([^/@\s"\\]+)@"""),
    "bearer ": re.compile(r"bearer ([\w.~+/-]{15,}[\w~+/-]=*)", re.IGNORECASE),
}
_OTHER_STEMS = "|".join(_STEMS).replace("token", "(?-i:Token|TOKEN)")
_OUTLINE = rf"""(?ix)
    (?: (?:{_OTHER_STEMS}) [^\s:=>,]* | token (?: (?-i:[^s]) [^\s:=>,]* )? )  # a name, but not `tokens`
    (?: \x20?: [a-z]*[^a-z,}}] | \x20?= | > | \r\n\r\n )  # and a value, but not null, true or false
    | ://[^/@\s]*@ | bearer\x20
"""
_WORTH_A_SEARCH = SchemaValidator(core_schema.str_schema(pattern=_OUTLINE))
"""It matches each text that holds a secret field, and few others. pydantic's regex engine is five times as fast."""
_ONLY_IN_URLS = re.compile(r"key|sig|.*signature", re.IGNORECASE)
_STAND_IN = re.compile(r"\[secret|placeholder\d{4}|\$\{|\{\{|\*{3}|^<.*>$|^(null|None|true|false)$")
_LOWER_CASE = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class Field(NamedTuple):
    name: str
    value: str
    spelled: str
    """The value as the text has it, with its escapes."""
    start: int = 0


def is_stand_in(value: str) -> bool:
    """Whether it stands where a secret was or will be."""
    return bool(_STAND_IN.search(value))


def secret_fields(text: str) -> Iterator[Field]:
    if not _WORTH_A_SEARCH.isinstance_python(text.encode(errors="replace")):
        return
    lower = text.lower()
    if len(lower) != len(text):
        lower = text.translate(_LOWER_CASE)
    for stem in filter(lower.__contains__, _STEMS):
        for at in places(stem, lower):
            found = _AFTER_STEM.match(text, at)
            if found and (field := _field(text, found)) and not is_stand_in(field.value):
                yield field
    for sign in filter(lower.__contains__, _AFTER):
        for at in places(sign, lower):
            if (found := _AFTER[sign].match(text, at)) and not is_stand_in(found[1]):
                yield Field("password" if sign == "://" else "token", unquote(found[1]), found[1], found.start(1))


def _field(text: str, found: re.Match[str]) -> Field | None:
    before = text[max(0, found.start() - MAX_NAME) : found.start()]
    begins = found.start() - len(_NAME_SO_FAR.findall(before[::-1])[0])
    name, start = text[begins : found.end("name")], found.end()
    if text[begins - 1 : begins + 2].upper() == "%5B":  # `user[pwd]` in a form
        name = name[2:]
    is_encoded = found["joint"] == "=" and not found["quote"]
    if is_encoded and text[begins - 1 : begins] in ("?", "&") and _ONLY_IN_URLS.fullmatch(name):
        spelled = _matched(_ENCODED, text, start)
        return Field(name, unquote(spelled), spelled, start) if len(spelled) >= 20 else None
    # In data, a vague name is nearly always something else: the key of an object, or of an issue.
    if hint_in(name) == Hint.NONE or (
        hint_in(name) == Hint.VAGUE and name.lower().endswith("key") and not name.isupper()
    ):
        return None

    if quote := found["quote"]:
        spelled = _quoted(text, start, quote)
        value = _unescaped(spelled, times=len(quote).bit_length())
    elif is_encoded:
        value = unquote_plus(spelled := _matched(_ENCODED, text, start))
    elif found["joint"].endswith("\r\n"):
        value = spelled = text[start : start + MAX_VALUE].partition("\r\n")[0]
    elif found["joint"] == ">":
        spelled, _, rest = text[start : start + MAX_VALUE].partition("<")
        value = html.unescape(spelled) if rest.startswith("/") else ""
    else:  # It may be prose or code, as in `password: str`.
        value = spelled = _matched(_BARE, text, start).rstrip(".")
        is_pin = found["joint"][0] in '\\"' and value.isdigit() and len(value) >= 4
        if not (is_pin or (looks_random(value) and re.search(r"\d", value))):
            return None
    if scheme := _SCHEME.match(value):
        value, spelled, start = value[scheme.end() :], spelled[scheme.end() :], start + scheme.end()
    if "/aws4_request" in value:  # The date and the region follow the key's id.
        value = spelled = value.partition("/")[0]
    is_sentence = " " in value.strip() and hint_in(name) != Hint.PASSWORD and not value.startswith("-----BEGIN")
    return Field(name, value, spelled, start) if is_secret(name, value) and not is_sentence else None


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    return found[0] if (found := pattern.match(text, start, start + MAX_VALUE)) else ""


def _quoted(text: str, start: int, quote: str) -> str:
    """Up to the closing quote. In JSON within JSON, that has as many backslashes as the opening one."""
    depth = len(quote)
    for end in re.compile(rf"(?<!\\)\\*+{quote[-1]}").finditer(text, start, start + MAX_VALUE):
        if len(end[0]) % (2 * depth) == depth:
            return text[start : end.end() - depth]
    return ""


def _unescaped(text: str, times: int) -> str:
    with suppress(ValueError):
        for _ in range(times):
            text = json.loads(f'"{text}"')
    return text
