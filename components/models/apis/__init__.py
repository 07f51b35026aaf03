"""The values of `model.api`. Each is a module of this package with an `API`."""

from importlib import import_module
from pkgutil import iter_modules

from windtunnel.components.models.api import ModelApi

APIS: dict[str, ModelApi] = {each.name: import_module(f"{__name__}.{each.name}").API for each in iter_modules(__path__)}
