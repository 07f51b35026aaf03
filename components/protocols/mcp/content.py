"""Reading what an MCP server sends: its tools, and their results.

The SDK rejects a whole message for one odd field. That would lose a server for one unused tool, and have a write sent
again because its reply held a new kind of block. So `unvalidated` takes both past the SDK, and they are read here.
"""

import json

from windtunnel.components.protocols import labels
from windtunnel.components.protocols.mending import value_in
from windtunnel.core.base import Json
from windtunnel.core.operation import Operation
from windtunnel.core.reply import Part, Reply
from windtunnel.core.text import as_object, as_text

ORIGINAL = "windtunnel/original"
"""The key in `_meta` under which a tool or a result comes through the SDK as the server sent it."""


def unvalidated(method: str | None, result: Json) -> Json:
    """The result as the SDK's client is given it."""
    match method, result:
        case "tools/list", {"tools": list(tools)}:
            named = (tool for tool in tools if isinstance(as_object(tool).get("name"), str))
            return result | {"tools": [*map(_acceptable, named)], "nextCursor": result.get("nextCursor") or None}
        case "tools/call", {"resultType": "input_required"} if not result.get("inputRequests"):
            pass  # It asks nothing, and the SDK calls again.
        case "tools/call", dict():
            return {"resultType": "complete", "content": [], "_meta": {ORIGINAL: result}}
    return result


def _acceptable(tool: Json) -> Json:
    """The SDK itself needs only the properties, for those that are to be sent as headers too."""
    properties = as_object(as_object(tool.get("inputSchema")).get("properties"))
    schema = {"type": "object", "properties": {name: as_object(each) for name, each in properties.items()}}
    return {"name": tool["name"], "inputSchema": schema, "_meta": {ORIGINAL: tool}}


def tools_in(message: Json) -> list[Json]:
    """The tools in a response to `tools/list`, without any that has no name."""
    match message:
        case {"result": {"tools": list(tools)}}:
            return [tool for tool in tools if isinstance(as_object(tool).get("name"), str)]
    return []


def operation_of(service: str, tool: Json) -> Operation:
    hints, schema = as_object(tool.get("annotations")), as_object(tool.get("inputSchema"))
    # Go and Java servers write an empty field as null, which no schema keyword of these may be.
    schema = {key: value for key, value in schema.items() if value is not None}
    return Operation(
        service=service,
        name=tool["name"],
        description=as_text(tool.get("description") or ""),
        input_schema=schema | ({"properties": as_object(schema["properties"])} if "properties" in schema else {}),
        output_schema=as_object(tool.get("outputSchema")) or None,
        writes=hints.get("readOnlyHint") is not True,
        idempotent=hints.get("idempotentHint") is True,
        tags=tuple(as_object(tool.get("_meta")).get(labels.TAGS, ())),
        examples=tuple(as_object(tool.get("_meta")).get(labels.EXAMPLES, ())),
    )


def is_from_windtunnel(tool: Json) -> bool:
    return labels.TAGS in as_object(tool.get("_meta"))


def text_block(value: Json) -> Json:
    return {"type": "text", "text": as_text(value)}


def failure_label(result: Json) -> Json:
    return as_object(result.get("_meta")).get(labels.FAILURE)


def read_result(result: Json, *, has_schema: bool) -> tuple[Json, Reply]:
    """The value for plans and checks, and the whole reply."""
    content, structured = result.get("content"), result.get("structuredContent")
    parts = [*map(_part, content if isinstance(content, list) else ())]
    texts = [part.text for part in parts]
    if structured is None or (structured == {} and parts and not has_schema):
        return _value(texts), Reply(tuple(parts), result)
    if not _is_repeated_in(texts, structured):
        parts.append(Part(as_text(structured)))
    return structured, Reply(tuple(parts), result)


def _value(texts: list[str]) -> Json:
    """The Python SDK and FastMCP send a list as one block for each item."""
    joined = "\n".join(texts)
    if (value := value_in(joined)) is not joined or len(texts) < 2:
        return value
    items = [*map(value_in, texts)]
    return joined if any(item is text for item, text in zip(items, texts, strict=True)) else items


def _is_repeated_in(texts: list[str], structured: Json) -> bool:
    """Most servers send their structured result as text too. One that is no object comes wrapped under a single key."""
    forms = [structured, *(structured.values() if isinstance(structured, dict) and len(structured) == 1 else ())]
    items = [*map(value_in, texts)]
    return bool(texts) and any(form in items or form in texts or form in (items, texts) for form in forms)


def _part(block: Json) -> Part:
    match block:
        case {"type": "text", "text": text} | {"type": "resource", "resource": {"text": text}}:
            return Part(as_text(text))
        case {"type": "resource", "resource": {"uri": uri, "blob": str(data)} as resource}:
            return Part(f"[resource {uri}]", resource.get("mimeType"), data)
        case {"type": "resource_link", "uri": uri}:
            return Part(f"[resource {uri}]")
        case {"type": "image" | "audio", "mimeType": str(media_type), "data": str(data)}:
            return Part(f"[{media_type}, {len(data.rstrip('=')) * 3 // 4:,} bytes]", media_type, data)
    return Part(json.dumps(block, ensure_ascii=False))
