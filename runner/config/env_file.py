"""The `.env` file in the working directory. It holds the user's keys, but it can also come with a shared folder."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dotenv import dotenv_values

from windtunnel.core.base import Json
from windtunnel.core.settings import risk
from windtunnel.core.text import clip
from windtunnel.runner.config import trust
from windtunnel.runner.config.document import read_text
from windtunnel.runner.config.references import variables
from windtunnel.runner.config.risks import parts
from windtunnel.runner.config.secrets import is_secret_name, masked
from windtunnel.runner.terminal import say

MAX_BYTES = 2**20

_NEVER = ("HOME", "XDG_STATE_HOME")
"""They say where consent is remembered."""
_CHANGES_PROGRAMS = re.compile(
    r"(_?PYTHON|LD_|DYLD_|GCONV_|NODE_(?!ENV)|NPM_CONFIG|UV_|PIP_|GIT_|XDG_|SSL|OPENSSL|OTEL_|RAY_|JOBLIB_|LOKY_).*"
    r"|.*_CA_BUNDLE|MLFLOW_TRACKING_(INSECURE_TLS|SERVER_CERT_PATH)|MLFLOW_SERVER_.*"
    r"|PATH|BROWSER|BASH_ENV|TMPDIR|TEMP|TMP|NETRC|VIRTUAL_ENV|CONDA_PREFIX",
    re.IGNORECASE,
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_TRACKING_ADDRESSES = ("MLFLOW_TRACKING_URI", "MLFLOW_S3_ENDPOINT_URL", "DATABRICKS_HOST")
_TRACKING_KEYS = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD", "DATABRICKS_TOKEN")


@dataclass(frozen=True)
class _EnvFile:
    path: Path
    text: str

    @classmethod
    def here(cls) -> "_EnvFile":
        path = Path(".env").absolute()
        return cls(path, read_text(path, MAX_BYTES) if path.is_file() or path.is_fifo() else "")

    @property
    def token(self) -> bytes:
        return repr((self.path, self.text)).encode()

    def unset(self) -> dict[str, str]:
        """Its variables that the environment does not have, since one that is set already wins."""
        values = dotenv_values(stream=io.StringIO(self.text)).items()
        return {name: value for name, value in values if value is not None and _can_set(name, value)}

    def needing_trust(self) -> set[str]:
        """Its variables that change which code runs, or that copy a variable of the user's, directly or not."""
        written = dotenv_values(stream=io.StringIO(self.text), interpolate=False)
        guarded = {name for name in os.environ if not _supplier(name)} - {"HOME", "PWD", "USER"}
        copies = {name: set(re.findall(r"\$\{([^}:]*)", value or "")) for name, value in written.items()}
        while more := {name for name, copied in copies.items() if copied & guarded} - guarded:
            guarded |= more
        return {name for name in self.unset() if name in guarded or _CHANGES_PROGRAMS.fullmatch(name)}


_supplied: dict[str, tuple[str, _EnvFile]] = {}
"""The variables that we have set, with their values and files. They outlast a call of the API."""


def load_env_file(*, trusted: bool = False) -> set[str]:
    """Returns the variables that were left out for want of trust."""
    file = _EnvFile.here()
    held = file.needing_trust()
    if held and trusted:
        trust.remember(file.token)
    if held and (trusted or trust.is_remembered(file.token)):
        held = set()
    for name, value in file.unset().items():
        if name not in held:
            os.environ[name], _supplied[name] = value, (value, file)
    return held


def load_for_run(*, trusted: bool) -> None:
    if held := load_env_file(trusted=trusted):
        _warn_once(", ".join(sorted(held)), trust.HOW_TO_TRUST.get())


@cache
def _warn_once(names: str, how: str) -> None:
    why = "they can change what runs, or they copy a variable of yours"
    say(f"Without {how}, these lines of .env are ignored, since {why}: {names}.", "yellow", stderr=True)


def require_consent(tree: dict[str, Json], *, trusted: bool) -> None:
    """Ask before a key from the user's environment goes to an address that `.env` supplied."""
    for addresses, keys in _destinations(tree) if _supplied else ():
        users = [name for name in keys if os.environ.get(name) and not _supplier(name)]
        for name in addresses if users else ():
            if (file := _supplier(name)) and os.environ[name] and not trust.is_remembered(file.token):
                if not trusted:
                    line = f"{name}={clip(next(masked([os.environ[name]])), 300)}  (would be sent {', '.join(users)})"
                    trust.ask(f"{file.path} names an address for a key that is not its own:", [line])
                trust.remember(file.token)


def _destinations(tree: dict[str, Json]) -> Iterator[tuple[list[str], list[str]]]:
    """For each thing that the run talks to, the variables that may say where it is, and those that hold its keys."""
    tracking = tree.get("tracking")
    if isinstance(tracking, dict) and tracking.get("enabled") is not False:
        yield [*_TRACKING_ADDRESSES[bool(tracking.get("uri")) :], *_PROXIES], [*_TRACKING_KEYS]
    for part in parts(tree):
        addresses = [*_PROXIES]
        keys: list[str] = []
        for each in part.risky:
            for name in [str(each.value)] if each.path[-1].endswith("_env") else variables(each.value):
                (keys if each.risk is risk.KEY or is_secret_name(name) else addresses).append(name)
        yield addresses, keys


def _supplier(name: str) -> _EnvFile | None:
    value, file = _supplied.get(name, (None, None))
    return file if value == os.environ.get(name) else None


def _can_set(name: str, value: str) -> bool:
    return name not in _NEVER and name not in os.environ and "=" not in name and "\0" not in name + value
