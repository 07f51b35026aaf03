"""The model APIs that the proxy serves, one module each."""

from pkgutil import resolve_name

from windtunnel.components.models.api import ModelApi
from windtunnel.components.models.apis import APIS
from windtunnel.servers.proxy.model_formats.base import ModelFormat

FORMATS: dict[str, ModelFormat] = {
    name: resolve_name(f"{__name__}.{api.proxy_format}")() for name, api in APIS.items() if api.proxy_format
}
SERVED_APIS: list[ModelApi] = [APIS[name] for name in FORMATS]
