"""The agent card of a hosted service."""

import json

from windtunnel.components.protocols import labels
from windtunnel.core.base import Json
from windtunnel.servers.hosting.host import Host

_MODES = ["text/plain", "application/json"]
_BEARER = {
    "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
    "securityRequirements": [{"schemes": {"bearer": {}}}],
}


def card_of(host: Host, url: str) -> Json:
    details = {
        name: {"input_schema": each.input_schema, "output_schema": each.output_schema, "writes": each.writes}
        for name, each in host.operations.items()
    }
    return {
        "name": host.service.title or host.hosting.name,
        "description": host.service.description,
        "version": "1",
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version} for version in ("1.0", "0.3")
        ],
        "capabilities": {
            "streaming": True,
            "pushNotifications": False,
            "extensions": [{"uri": labels.OPERATIONS, "params": {"json": json.dumps(details)}}],
        },
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [
            {"id": name, "name": _title(name), "description": each.description or name, "tags": each.tags or [name]}
            | ({"examples": each.examples} if each.examples else {})
            for name, each in host.operations.items()
        ],
        **(_BEARER if host.hosting.public and host.hosting.public.token else {}),
    }


def _title(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").capitalize()
