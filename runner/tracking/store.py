"""Which MLflow store to use, and how to load MLflow so that it is quick and does not call out."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from windtunnel.core.errors import describe

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Its own defaults would spend minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
_OPTIONAL = ("numpy", "pandas", "polars", "pyarrow", "pygments", "scipy")
"""MLflow and Alembic import these if they can: for models, data sets and coloured errors."""


class StoreFailed(OSError):
    """The store's own error, and not the death or the silence of the process that talks to it."""


class TracesRefused(Exception):
    """The store has the rest of the run. An old server takes no traces."""


def environment() -> dict[str, str]:
    """What the user has set wins."""
    return QUIET | dict(os.environ)


@contextmanager
def lean_imports() -> Iterator[None]:
    """Import MLflow as if only tracking were installed, and without collecting garbage: a third less time."""
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def chosen_uri(configured: str | None) -> str | None:
    return configured or os.environ.get("MLFLOW_TRACKING_URI") or None


def default_uri() -> str:
    return sqlite_uri(Path("mlruns/mlflow.db").resolve())


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite:///"):
        return None
    return Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).expanduser().resolve()


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_credentials(text: str) -> str:
    """Its addresses lose their user, password and query."""
    return re.sub(r"(?<=://)[^/\s]*@|\?\S+", "", text)


def root_cause(error: BaseException) -> str:
    """MLflow wraps "Connection refused" in a paragraph."""
    while (inner := error.__cause__ or error.__context__) and not isinstance(inner, KeyError):
        error = inner
    return without_credentials(" ".join(describe(error).split()))
