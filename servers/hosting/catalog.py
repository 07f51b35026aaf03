"""Finding a service by what the config calls it: a bundled one by name, or the user's own by file."""

import importlib
import inspect
from pathlib import Path
from typing import Any

from pydantic import ValidationError, validate_call

from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.service import Service
from windtunnel.core.settings.server import Server
from windtunnel.core.usercode import userfile
from windtunnel.core.usercode.threads import sharing_sqlite
from windtunnel.servers import domains


def bundled() -> dict[str, str]:
    """Name → module. A bundled service is a public module, in a domain's folder, that defines `service`."""
    paths = Path(domains.__file__).parent.glob("*/[a-z]*.py")
    return {path.stem: f"{domains.__name__}.{path.parent.name}.{path.stem}" for path in paths}


@sharing_sqlite()
def load(server: Server) -> Service:
    """`service` is a Service, or a function that makes one from the server's `options`."""
    if server.python:
        found: Any = userfile.load(server.python, "service")
    elif module := bundled().get(server.service or ""):
        found = importlib.import_module(module).service
    else:
        raise SetupError(
            f"There is no bundled service '{server.service}'. {suggestion(str(server.service), bundled())}"
        )
    source = server.python or server.service
    if inspect.isfunction(found):
        try:
            found = validate_call(found)(**server.options)
        except ValidationError as error:
            problem = error.errors()[0]
            raise SetupError(f"Option '{problem['loc'][0]}' of {source}: {problem['msg']}.") from None
    elif server.options:
        raise SetupError(f"{source} takes no options.")
    if not isinstance(found, Service):
        raise SetupError(f"`service` in {source} is not a windtunnel.Service.")
    return found
