"""Putting secrets back into a model's stored replies, so that a replay can still log in.

A model can only have passed on a secret that it was told, and the replay tells it that secret, or a new one, again.
"""

import json
import re
from collections import defaultdict

from windtunnel.core.blanking import LEARNED, MARK, Secrets, apart, learn
from windtunnel.core.secrets.fields import secret_fields
from windtunnel.core.secrets.names import Hint, hint_in

_IN_FIELD = re.compile(r'(?:(?<![\w-])(?P<name>[\w-]+)(?P<quote>\\*"): ?\\*"(?:\w+ )?)?(?P<mark>\[secret(?: \d+)?\])')


def relearn(blanked: str, whole: str) -> None:
    """Learn the secrets that were blanked in a text, from another copy of it."""
    if len(kept := MARK.split(blanked)) > 1 and (found := re.fullmatch("(.+?)".join(map(re.escape, kept)), whole)):
        for secret in found.groups():
            LEARNED.add(secret)


class Refill:
    """Each trial has its own. A mark keeps the secret that it got, and two marks under one name never get the same."""

    def __init__(self) -> None:
        self._filled: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def __call__(self, reply: str, told: str) -> str:
        """The reply is JSON. A secret that the model made up is lost, so its mark stays."""
        if not MARK.search(reply):
            return reply
        learn(told)
        name_of = {field.value: field.name for field in secret_fields(told)}
        secrets = {span.secret: name_of.get(span.secret, "") for span in apart(Secrets(learns=True).spans(told))}
        return _IN_FIELD.sub(lambda found: self._fill(found, secrets), reply)

    def _fill(self, found: re.Match[str], secrets: dict[str, str]) -> str:
        name, mark, depth = found["name"] or "", found["mark"], len(found["quote"] or '"').bit_length()
        filled = self._filled[name if depth == 1 else "arguments"]  # Arguments in one string share their numbers.
        if mark not in filled:
            unused = {secret: under for secret, under in secrets.items() if secret not in filled.values()}
            filled[mark] = _likeliest(name, unused) or mark
        secret = filled[mark]
        for _ in range(depth):
            secret = json.dumps(secret)[1:-1]
        return found[0].removesuffix(mark) + secret


def _likeliest(name: str, secrets: dict[str, str]) -> str | None:
    """For a password it is the first one that the model was told, and for a token the latest."""
    tokens = [secret for secret, under in secrets.items() if Hint.NONE < hint_in(under) < Hint.PASSWORD]
    same_name = [secret for secret, under in secrets.items() if under == name]
    if hint_in(name) == Hint.PASSWORD:
        return next((secret for secret in [*same_name, *secrets] if secret not in tokens), None)
    return next(reversed(same_name or tokens or list(secrets)), None)
