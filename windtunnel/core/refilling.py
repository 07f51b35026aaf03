"""Putting secrets back into a model's stored replies, so that a replay can still log in.

A model can only have passed on a secret that it was told, and the replay tells it that secret, or a new one, again.
"""

import json
import re

from windtunnel.core.blanking import LEARNED, MARK, Secrets, apart, learn
from windtunnel.core.secrets.fields import secret_fields
from windtunnel.core.secrets.names import Hint, hint_in

_IN_FIELD = re.compile(
    r'(?:(?<![\w-])(?P<name>[\w-]+)(?P<quote>\\*"): ?\\*"(?:\w+ )?)?(?P<mark>\[secret(?: (?P<n>\d+))?\])'
)


def relearn(blanked: str, whole: str) -> None:
    """Learn the secrets that were blanked in a text, from another copy of it."""
    if len(kept := MARK.split(blanked)) > 1 and (found := re.fullmatch("(.+?)".join(map(re.escape, kept)), whole)):
        for secret in found.groups():
            LEARNED.add(secret)


def refilled(reply: str, told: str) -> str:
    """The reply is JSON. A token's mark becomes the latest token, and a password's the one of its number."""
    if not MARK.search(reply):
        return reply
    learn(told)
    name_of = {field.value: field.name for field in secret_fields(told)}
    secrets = list(dict.fromkeys(span.secret for span in apart(Secrets(learns=True).spans(told))))

    def fill(found: re.Match[str]) -> str:
        name = found["name"] or ""
        is_password = hint_in(name) == Hint.PASSWORD
        tokens = [each for each in secrets if each in name_of and hint_in(name_of[each]) != Hint.PASSWORD]
        of_its_kind = [each for each in secrets if (each in tokens) != is_password]
        if not (fitting := [each for each in secrets if name_of.get(each) == name] or of_its_kind or secrets):
            return found[0]
        secret = fitting[: int(found["n"] or 1)][-1] if is_password else fitting[-1]
        for _ in range(len(found["quote"] or '"').bit_length()):
            secret = json.dumps(secret)[1:-1]
        return found[0].removesuffix(found["mark"]) + secret

    return _IN_FIELD.sub(fill, reply)
