"""What `wrong_result` puts in place of a result."""

from windtunnel.core.base import Json

HTML = (
    "<!DOCTYPE html>\n<html><head><title>Sign in</title></head>"
    "<body><h1>Sign in</h1><p>Please sign in to continue.</p></body></html>"
)
HUGE_CHARACTERS = 1_000_000
"""About 250,000 tokens, which is more than most models take."""
_LOG_LINE = "DEBUG handled the request, and nothing is left to do\n"


def empty(result: Json) -> Json:
    return type(result)() if isinstance(result, dict | list) else ""


def with_empty_fields(result: Json) -> Json:
    """For an operation with an output schema, whose client would reject a result that lacks a field."""
    if isinstance(result, dict):
        return {name: with_empty_fields(value) for name, value in result.items()}
    return type(result)()


def html(result: Json) -> Json:
    return HTML


def with_html_fields(result: Json) -> Json:
    """Likewise, the page goes into each field of text. A result that has none can only break its schema."""
    if isinstance(result, dict) and any(isinstance(value, str) for value in result.values()):
        return {name: HTML if isinstance(value, str) else with_empty_fields(value) for name, value in result.items()}
    return HTML


def huge(result: Json) -> Json:
    """The true result is still there, for an agent that can find it."""
    log = _LOG_LINE * (HUGE_CHARACTERS // len(_LOG_LINE) + 1)
    if isinstance(result, dict):
        return result | {"debug_log": log}
    return f"{result}\n{log}" if isinstance(result, str) else {"result": result, "debug_log": log}
