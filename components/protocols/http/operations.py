"""Which operation an HTTP request calls, and whether it writes."""

import re
from collections.abc import Collection
from functools import lru_cache

from windtunnel.components.protocols.http.model_addresses import model_api_at
from windtunnel.core.base import Json
from windtunnel.core.operation import Operation
from windtunnel.core.text import clip, printable

READS = ("GET", "HEAD", "OPTIONS")
IDEMPOTENT = ("PUT", "DELETE")
"""RFC 9110 lets a client repeat these."""
MAX_GRAPHQL_TOKENS = 20_000

_WORD_WITH_DIGITS = re.compile(
    r"v\d{1,2}(\.\d+)?([a-z]+\d*)?|\d\.\d|oauth2|2fa|3ds2?|s3|ec2|k8s|i18n|ipv[46]|x509|base64|sha\d+|a2a|[bp]2[bcp]"
)
_ID_WITHOUT_DIGITS = re.compile(r".+(@|%40).+|[a-z]{2,8}_(?=.*[A-Z].*[A-Z])[A-Za-z]{10,}")
_READING_METHOD = re.compile(
    r"(?!.*(?:_or_|_and_|Or[A-Z]|And[A-Z]))(?:\w+[./]|(?:eth|net|web3)_|.*\.)?"
    r"(?i:get|list|read|search|find|fetch|describe|lookup|ping|estimate|blockNumber|chainId)(?![a-z])"
)


def operation_named(service: str, name: str, arguments: Json = None, ids: Collection[str] = ()) -> Operation:
    """Find the operation of `METHOD /path` and its arguments. `ids` are those that earlier replies gave out."""
    method, _, path = name.partition(" ")
    calls = [call for message in _messages(arguments) if (call := _graphql(message) or _json_rpc(message))]
    template = " ".join([method, _with_ids_replaced(path, ids), *dict.fromkeys(called for called, _ in calls)])
    asks_for_token = isinstance(arguments, dict) and "grant_type" in arguments
    only_asks = method == "POST" and (asks_for_token or path.endswith(("/search", "/_search")) or model_api_at(path))
    return Operation(
        service,
        template,
        "",
        {"type": "object"},
        writes=any(writes for _, writes in calls) if calls else not (method in READS or only_asks),
        idempotent=method in IDEMPOTENT,
        spelled=None if template == name else name,
    )


def _with_ids_replaced(path: str, ids: Collection[str]) -> str:
    segments = path.split("/")
    for place, (before, segment) in enumerate(zip(["", *segments], segments, strict=False)):
        stem = re.sub(r"(:[A-Za-z]+|\.(json|xml))$", "", segment)
        is_version = before == "api" and re.fullmatch(r"\d|\d{4}-\d\d(-\d\d)?", stem)
        has_digit = any(map(str.isdigit, re.sub(r"%\w\w", "", stem)))
        looks_like_id = (has_digit or _ID_WITHOUT_DIGITS.fullmatch(stem)) and not _WORD_WITH_DIGITS.fullmatch(stem)
        if (looks_like_id and not is_version) or (place > 1 and stem in ids):
            segments[place] = "{id}" + segment.removeprefix(stem)
    return "/".join(segments)


def _messages(arguments: Json) -> list[Json]:
    match arguments:
        case {"body": list(batch)}:
            return batch
        case {"body": str(document)} if len(arguments) == 1 and re.match(r"\s*(query|mutation)\b", document):
            return [{"query": document}]
        case {"body": dict(body), "query": dict()}:
            return [body]
    return [arguments]


def _json_rpc(message: Json) -> tuple[str, bool] | None:
    """The method, and whether it writes. JSON-RPC does not say, so only a name such as `getBalance` is a read."""
    match message:
        case {"jsonrpc": _, "method": str(method)} | {"id": _, "params": _, "method": str(method)}:
            return clip(printable(method), 100), not _READING_METHOD.match(method)
    return None


def _graphql(message: Json) -> tuple[str, bool] | None:
    match message:
        case {"query": str(document)} if "{" in document:
            return _graphql_operation(document, str(message.get("operationName") or ""))
        case {"operationName": str(name), "extensions": {"persistedQuery": _}}:
            return clip(printable(name), 100), not (_READING_METHOD.match(name) or name.endswith("Query"))
    return None


@lru_cache(256)
def _graphql_operation(document: str, chosen: str) -> tuple[str, bool] | None:
    """Its type and its top-level fields, which unlike its name are not for the client to choose."""
    import graphql  # Most runs meet no GraphQL, and need not wait for it.

    try:
        parsed = graphql.parse(document, no_location=True, max_tokens=MAX_GRAPHQL_TOKENS)
    except (graphql.GraphQLError, RecursionError):
        return None
    if (operation := graphql.get_operation_ast(parsed, chosen or None)) is None:
        return None
    fields = {each.name.value for each in operation.selection_set.selections if isinstance(each, graphql.FieldNode)}
    kind = operation.operation.value
    return f"{kind} {','.join(sorted(fields))}".strip(), kind == "mutation"
