"""Whose failure a model's error is. Providers agree on little, so the status is read together with the words.

The kind of the `Failure` says it:

- a transient kind is the provider's own trouble, which is waited out;
- `refused` is the agent's failure, such as a context that it overfilled;
- `denied` and `invalid` mean that the set-up is wrong: a key, a model's name, a parameter.
"""

import re
from collections.abc import Mapping

from windtunnel.components.models.api import ModelApi
from windtunnel.core.base import Json
from windtunnel.core.errors import TRANSIENT, Failure, FailureKind
from windtunnel.core.text import as_text, clip
from windtunnel.core.wire.messages import retry_after

MAX_WORDS_CHARS = 600

_CONTEXT_FULL = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too (long|large)|request_too_large"
    r"|exceeds the maximum number of tokens|maximum (model|prompt) length|reduce the length|string_above_max_length",
    re.IGNORECASE,
)
_BOTCHED_OR_BLOCKED = re.compile(
    r"tool_use_failed|output_parse_failed|error parsing tool call|failed to parse (input at pos|tool call)"
    r"|output that does not match the expected"
    r"|content[ _](filter|policy|management)|invalid_prompt|bio_policy|policy_violation|content exists risk",
    re.IGNORECASE,
)
_OUT_OF_QUOTA = re.compile(
    r"(\b|insufficient_)quota\b|\bbilling(\b|_hard|_not|_error)|\b(credits?|balance)\b"
    r"|(?<!thinking )(?<!reasoning )(?<!token )\bbudget[ _](has been |is |limit )?(exceeded|exhausted|reached|spent)"
    r"|\b(exceeded|over|out of) ?(your |the |its )?(\w+ly )?budget"
    r"|(usage|spend|spending|rate)[ _-]?limit|resource_exhausted|_quota_|quota_?exceeded",
    re.IGNORECASE,
)
_NAME = re.compile(r"""(['`]|\\")(?!insufficient_quota|rate_limit_e)[\w.\[\]-]+\1|\bproperties(\.\w+|\[\w+\])""")
"""A tool or a parameter that an error names, which may well be called `balance` or `set_rate_limit`."""
_BUSY = re.compile(r"overloaded|(over|at) capacity|temporarily|try again later", re.IGNORECASE)
_MODEL_GONE = re.compile(
    r"^HTTP (404: model:|410)"
    r"|\bmodels?\b.{0,100}(not exist|not found|deprecated|decommissioned|retired|shut down|no longer)",
    re.IGNORECASE,
)
_TIMED_OUT_OR_BUSY = (408, 409, 425, 498, 499)


class ModelFailure(Failure):
    """An error that a model's endpoint sent, with what a proxy needs to pass it on."""

    def __init__(self, status: int, body: Json, error: Json, wait: float | None = None) -> None:
        """`error` is the part of the body that describes it. A router may send one with the status 200."""
        words = error.get("message") or error if isinstance(error, dict) else error
        said = clip(as_text(words or ""), MAX_WORDS_CHARS)
        kind = _kind(status if status >= 300 else _status_in(error), as_text(error))
        super().__init__(kind, f"HTTP {status}: {said}" if said else f"HTTP {status}", wait)
        self.billed = isinstance(body, dict) and bool(body.get("usage"))
        self.status = status
        self.body = body


def failure_in(api: ModelApi, status: int, body: Json, headers: Mapping[str, str]) -> ModelFailure | None:
    """The error that a reply is, by its status or by its body."""
    first = body[0] if isinstance(body, list) and body else body  # Gemini wraps an error in a list.
    error = api.error_in(first)
    return ModelFailure(status, body, error or first, retry_after(headers)) if error or status >= 300 else None


def is_providers_trouble(failure: Failure) -> bool:
    """Ask this only of a failure that no fault caused."""
    return failure.kind in TRANSIENT


def is_model_gone(failure: Failure) -> bool:
    return failure.kind in ("denied", "invalid") and bool(_MODEL_GONE.search(str(failure)))


def is_context_full(failure: ModelFailure) -> bool:
    return failure.kind == "refused" and (failure.status == 413 or bool(_CONTEXT_FULL.search(as_text(failure.body))))


def _status_in(error: Json) -> int:
    match error:
        case {"code": int(code)} | {"status": int(code)} if 400 <= code < 600:
            return code
    return 500


def _kind(status: int, error: str) -> FailureKind:
    words = _NAME.sub("", error)
    if status in (402, 429) or "rate_limit" in words:  # A limit on tokens a minute may read like a full context.
        return "rate_limited"
    if status in (401, 404, 410):
        return "denied"
    if _BOTCHED_OR_BLOCKED.search(error) or _CONTEXT_FULL.search(error):
        return "refused"
    if _OUT_OF_QUOTA.search(words):
        return "rate_limited"
    if status == 413:
        return "refused"
    if status == 529 or status in _TIMED_OUT_OR_BUSY or _BUSY.search(error):
        return "unavailable"
    return Failure.from_status(status).kind
