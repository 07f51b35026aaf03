"""What the name of a variable, a header or a field says about its value."""

import re
from enum import IntEnum
from functools import lru_cache


class Hint(IntEnum):
    NONE = 0
    WEAK = 1
    """Other words follow the one that means a secret, as in `API_KEY_PROD`."""
    VAGUE = 2
    """It may as well be something else, such as `SORT_KEY`."""
    SURE = 3
    PASSWORD = 4
    """People choose it, so it may be an ordinary word."""


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_HINTS = {
    Hint.PASSWORD: r"password|passwd|passphrase|\b(?<!old )pwd",
    Hint.SURE: r"(api|access|secret|private|signing|subscription) ?key|token|secret|authorization|\b(pat|pass|jwt)"
    r"|client assertion|code verifier|passport number",
    Hint.VAGUE: r"key|auth|cookie|credentials?",
}
_NO_SECRET = re.compile(
    r"idempoten|dedup|public key|websocket key|^client (request )?token$"
    r"|\b(page|next|prev|previous|continuation|continue|pagination|paging|cursor|sync|delta|resume|progress) ?token"
    r"|\bnext \w+ token|cursor$|(?<!access key) id$"
    r"| (url|uri|endpoint|host|file|path|dir|env|name|type|method|count|limit|usage|length|at|arn|version)$"
)


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def is_no_secret(name: str) -> bool:
    """`ClientToken` is AWS's idempotency key, while `client_token` is Vault's credential."""
    return bool(_NO_SECRET.search(_words(name))) and name.lower() != "client_token"


@lru_cache(maxsize=4096)
def hint_in(name: str) -> Hint:
    if is_no_secret(name):
        return Hint.NONE
    words = _words(name)
    for hint, pattern in _HINTS.items():
        if re.search(f"({pattern})$", words):
            return hint
    return Hint.WEAK if re.search(f"({_HINTS[Hint.PASSWORD]}|{_HINTS[Hint.SURE]}) ", words) else Hint.NONE


def is_ordinary(text: str) -> bool:
    """Whether it could be a word or a number that has nothing to do with a secret."""
    return bool(re.fullmatch(r"[^\W\d]{,15}|[\d.]{,11}", text))


def looks_random(text: str) -> bool:
    has_both = re.search(r"\d", text) and re.search(r"[A-Za-z]", text)
    return len(text) >= (8 if has_both else 20) and not re.search(r"\s|^/|^\w+://", text)


def is_secret(name: str, value: str) -> bool:
    """Whether a value that nobody has declared a secret is one. The vaguer its name, the more it must look like one."""
    match hint_in(name):
        case Hint.PASSWORD:
            return bool(value) and not (name.lower() == "pwd" and value.startswith("/"))
        case Hint.SURE:
            return not is_ordinary(value)
        case Hint.VAGUE | Hint.WEAK:
            return looks_random(value)
    return False
