"""The values of `model.api`. Each is a module of this package with an `API`."""

from importlib import import_module
from pkgutil import iter_modules

from windtunnel.components.models.api import ModelApi, Route

APIS: dict[str, ModelApi] = {each.name: import_module(f"{__name__}.{each.name}").API for each in iter_modules(__path__)}


def route(target: str) -> Route | None:
    """Which API a POST to this path and query is for, if it is one that we read."""
    return next(filter(None, (api.route(target) for api in APIS.values())), None)
