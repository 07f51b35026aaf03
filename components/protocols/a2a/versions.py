"""A2A's objects as version 1.0 writes them, from 0.3 (over JSON-RPC or REST), earlier versions and the LAD dialect."""

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.text import as_object

_FILE_FIELDS = {
    "name": "filename",
    "mimeType": "mediaType",
    "uri": "url",
    "fileWithUri": "url",
    "bytes": "raw",
    "fileWithBytes": "raw",
}
_STATES = "unspecified submitted working completed failed canceled input-required rejected auth-required"
_STATE_BY_NUMBER = {str(number): state for number, state in enumerate(_STATES.split())}
"""Protobuf's JSON may give an enum as its number."""


def state_of(status: Json) -> str:
    """In lower case, as in `input-required`."""
    state = str(status["state"]).lower().removeprefix("task_state_").replace("_", "-")
    return "canceled" if state == "cancelled" else _STATE_BY_NUMBER.get(state, state)


def with_current_parts(holder: Json, *, wraps_data: bool) -> dict[str, Json]:
    """A message or an artifact. 0.3 over REST calls a message's parts `content`, and `wraps_data` in an object."""
    fields = as_object(holder)
    parts = fields.get("parts") or fields.get("content") or []
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise Failure("malformed", "the message's parts can't be read")
    return fields | {"parts": [_part(part, wraps_data) for part in parts]}


def _part(part: dict[str, Json], wraps_data: bool) -> Json:
    match part:
        case {"file": dict(file)}:
            fields = {_FILE_FIELDS[key]: value for key, value in file.items() if key in _FILE_FIELDS}
            return fields | {"metadata": part.get("metadata")}
        case {"data": data}:
            data = as_object(data).get("data", {}) if wraps_data else data
            is_no_object = as_object(part.get("metadata")).get(
                "data_part_compat"
            )  # The SDK's mark on a list or a text.
            return part | {"data": as_object(data).get("value") if is_no_object else data}
    return part
