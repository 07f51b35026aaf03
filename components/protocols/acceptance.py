"""Whether a server accepted a call, read from the JSON of its reply when a fault kept that reply from the SDK.

Each function gives None for a message that does not say.
"""

from windtunnel.core.base import Json

_NOT_DONE = ("failed", "rejected", "canceled", "cancelled", "input_required", "auth_required")


def of_mcp(message: Json) -> bool | None:
    match message:
        case {"error": dict()} | {"result": {"isError": True} | {"resultType": "input_required"}}:
            return False
        case {"result": dict()}:
            return True
    return None


def of_http(body: Json) -> bool:
    """Only the status can say no."""
    return True


def of_a2a(message: Json) -> bool | None:
    """In any version, over JSON-RPC or REST. A task that is still under way has been accepted."""
    match message:
        case {"error": dict()}:
            return False
        case {"result": inner} | {"task": inner} | {"statusUpdate": inner}:
            return of_a2a(inner)
        case {"status": {"state": str(state)}}:
            return not state.lower().replace("-", "_").endswith(_NOT_DONE)
        case {"message": dict()} | {"parts": list()}:
            return True
    return None
