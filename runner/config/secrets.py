"""Keeping secrets out of saved config, logs and MLflow."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from windtunnel.core.base import Json
from windtunnel.core.blanking import MASK, MIN_LENGTH, Secrets, is_ordinary
from windtunnel.core.settings.server import Server
from windtunnel.runner.config.document import KeyPath, leaves, map_text
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.side_models import concerns_side_model

INPUT_PREFIX = "WINDTUNNEL_INPUT_"
"""Of the variables that stand in for VS Code's prompts, which are meant for secrets."""

_WORDS = r"(key|token|secret|password|passwd|auth|authorization|cookie|credentials?|(?<![a-z])(?:pat|pass))"
_SECRET_NAME = re.compile(rf"(?:{_WORDS}|passport_number)$", re.IGNORECASE)
_SURELY_SECRET = re.compile(
    r"((api|access|secret|private)[-_]?key|token|secret|password|passwd|authorization|(?<![a-z])(pat|pass))$",
    re.IGNORECASE,
)
_SECRET_INSIDE = re.compile(
    rf"://[^/@\s:]*:([^/@\s]+)@|{_WORDS}=(?P<value>[^&\s]+)|\bbearer (?P<token>[^\s\"]+)", re.IGNORECASE
)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_in_env_file: dict[str, str] = {}


def note_env_file(values: Mapping[str, str]) -> None:
    """Its secrets are blanked even if they are left out of our environment: an agent may read the file itself."""
    _in_env_file.clear()
    _in_env_file.update(values)


def _variables() -> dict[str, str]:
    return {**_in_env_file, **os.environ}


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _secrets_in(path: KeyPath, text: str, before: Json) -> Iterator[tuple[str, bool]]:
    """Each with whether its name leaves no doubt. `--key` and a header may as well hold an ordinary word."""
    flag = before if isinstance(before, str) and before.startswith("-") else ""
    is_header = path[-2:-1] == ("headers",) and path[-1].lower() not in _PLAIN_HEADERS
    if is_header or _SECRET_NAME.search(flag) or _SECRET_NAME.search(path[-1]):
        yield text, bool(_SURELY_SECRET.search(flag) or _SURELY_SECRET.search(path[-1]))
    if flag in ("--header", "-H") and (value := text.partition(":")[2].strip()):
        yield value, False
    for match in _SECRET_INSIDE.finditer(text):
        is_sure = not match["value"] or _SURELY_SECRET.search(
            text[max(0, match.start() - 10) : match.start("value") - 1]
        )
        yield match[1] or match["value"] or match["token"], bool(is_sure)


def masked(words: Sequence[str]) -> Iterator[str]:
    """A command for the trust check to show. Only what looks like a key is blanked, so that no code can hide there."""
    for before, word in pairwise(["", *words]):
        for secret, _ in list(_secrets_in(("args",), word, before)):
            word = word.replace(secret, MASK) if re.fullmatch(r"[\w.~+/=%!*^#@-]+", secret) else word
        yield word


def redacted(value: Json, path: KeyPath = ()) -> Json:
    """The config with each literal secret replaced by the environment variable that must supply it from now on."""
    variables = {secret: name for name, secret in _in_environment().items()}

    def replace_keys(value: Json, path: KeyPath, before: Json = None) -> Json:
        if path == ("choices",) or (path[:1] == ("scenario",) and not concerns_side_model(path)):
            return value
        if isinstance(value, dict):
            return {key: replace_keys(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [replace_keys(item, (*path, str(n)), value[n - 1] if n else None) for n, item in enumerate(value)]
        is_pin = isinstance(value, int) and len(str(value)) >= MIN_LENGTH and _SURELY_SECRET.search(path[-1])
        found = list(_secrets_in(path, str(value), before)) if is_pin or isinstance(value, str) else []
        if not found or "${oc.env:" in str(value):
            return value
        # Only a command's own variable keeps its name. Elsewhere, a file could choose which of the user's is sent.
        is_commands = path[:-1] in (("servers", *path[1:2], "env"), ("registry", "env"), ("architecture", "env"))
        name = re.sub(r"\W", "_", path[-1] if is_commands else "_".join(("windtunnel", *path)).upper())
        for secret, _ in found:
            variables.setdefault(secret, name if secret == str(value) else f"{name}_SECRET")
        return "${oc.decode:" + _reference(name) + "}" if is_pin else _reference(name)

    without_keys = replace_keys(value, path)
    # A secret may be quoted anywhere else too: in a prompt, a case or a check.
    quoted = sorted((each for each in variables if _looks_random(each) and "$" not in each), key=len, reverse=True)
    pattern = re.compile(rf"(\$\{{oc\.env:\w+)|(?<!\\)(\\*)({'|'.join(map(re.escape, quoted))})")

    def replace_quotes(text: str) -> str:
        return pattern.sub(lambda found: found[1] or found[2] * 2 + _reference(variables[found[3]]), text)

    return map_text(without_keys, replace_quotes) if quoted else without_keys


def _reference(variable: str) -> str:
    return "${oc.env:" + variable + "}"


def _looks_random(text: str) -> bool:
    has_both = re.search(r"\d", text) and re.search(r"[A-Za-z]", text)
    return len(text) >= (8 if has_both else 20) and not re.search(r"\s|^/", text)


def _in_environment() -> dict[str, str]:
    """A variable that the run may have no use for must look like a secret too: SORT_KEY=Vienna is none."""
    return {
        name: value
        for name, value in _variables().items()
        if name.startswith(INPUT_PREFIX)
        or (_SURELY_SECRET.search(name) and not is_ordinary(value))
        or (_SECRET_NAME.search(name) and _looks_random(value))
    }


def _in_config(data: Json) -> Iterator[str]:
    named = {value for name, value in _variables().items() if _SURELY_SECRET.search(name)}
    before = None
    for path, value in leaves(data):
        if path[-1] in ("api_key_env", "token_env"):
            yield os.environ.get(str(value), "")
        elif isinstance(value, str | int) and (path[0] != "scenario" or concerns_side_model(path)):
            found = _secrets_in(path, str(value), before)
            yield from (secret for secret, is_sure in found if is_sure or not is_ordinary(secret))
            if value in named and not {"env", "args", "options"}.isdisjoint(path):
                yield str(value)
        before = value


class Scrubber(Secrets):
    """The secrets of some runs, and those in the environment. A server can echo one in an error or a result."""

    def __init__(self, configs: Iterable[RunConfig] = (), servers: Iterable[Server] = ()) -> None:
        parts = [config.model_dump(exclude={"scenario": {"cases"}}, serialize_as_any=True) for config in configs]
        parts.append({"servers": [server.model_dump() for server in servers]})
        super().__init__([*_in_environment().values(), *(each for part in parts for each in _in_config(part))])
