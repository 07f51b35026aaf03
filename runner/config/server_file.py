"""`servers: {file: PATH}`: the MCP server files of Claude Desktop, Claude Code, Cursor and VS Code, as they are.

A saved config keeps the path and none of the entries, so the file's secrets stay in the file.
"""

import io
import json
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from dotenv import dotenv_values
from pydantic import BeforeValidator, ConfigDict, Field

from windtunnel.core.base import Component, Json
from windtunnel.core.errors import SetupError, suggestion
from windtunnel.core.faults.rules import RESERVED_NAMES
from windtunnel.core.settings.server import Server
from windtunnel.core.text import as_text, clip, printable
from windtunnel.runner.config import trust
from windtunnel.runner.config.build import validate
from windtunnel.runner.config.document import map_text, read_text
from windtunnel.runner.config.secrets import INPUT_PREFIX, masked

MAX_BYTES = 2**18
"""json5 reads about 100 kB a second."""

_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_FROM_ENVIRONMENT = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.DOTALL)
_EnvValue = Annotated[str | None, BeforeValidator(lambda value: as_text(value) if isinstance(value, bool) else value)]


class ServerFile(Component):
    """Any other key adds a server, or adjusts the file's server of that name."""

    model_config = ConfigDict(extra="allow")

    file: str
    """An MCP server file of Claude Desktop, Claude Code, Cursor or VS Code."""
    only: Annotated[list[str] | None, BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = None
    """The names of the servers to take from it. By default all that are not disabled."""


class _Entry(Component):
    """The keys that say how to reach a server. Each editor has others of its own."""

    model_config = ConfigDict(extra="ignore")

    type: Literal["stdio", "local", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, _EnvValue] | None = None
    env_file: str | None = Field(None, alias="envFile")
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] | None = None


def read_servers(path: Path, only: tuple[str, ...] | None, *, trusted: bool) -> dict[str, Json]:
    """The file's entries, as they would be written under `servers`."""
    text = read_text(path, MAX_BYTES)
    data = _parse(path, text)
    entries = {name: validate(_Entry, each, (name,), lambda _: str(path)) for name, each in _chosen(path, data, only)}
    # Remembered at once, so that resume and replay ask again only if the file has changed.
    token = repr((path, list(entries), text)).encode()
    if not (trusted or trust.is_remembered(token)):
        trust.ask(f"{path} lists these servers:", [_what_it_does(name, each) for name, each in entries.items()])
    trust.remember(token)

    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server(entry, path, data)
            validate(Server, servers[name])
        except SetupError as error:
            raise SetupError(f"{path}: {name}: {error}") from None
    return servers


def _parse(path: Path, text: str) -> Json:
    import json5

    try:
        # json5 leaves an escaped emoji as two surrogates, which `json` joins. `1.10` must reach a command as written.
        data = json.loads(json.dumps(json5.loads(text, allow_duplicate_keys=False, parse_float=str)))
    except RecursionError:
        raise SetupError(f"{path} nests too deeply.") from None
    except ValueError as error:
        raise SetupError(f"{path} is not JSON: {str(error).replace('<string>:', 'line ').rstrip('.')}.") from None
    match data:
        case {"mcp": {"servers": _} | {"mcpServers": _} as section}:  # as in VS Code's settings.json
            return section
    return data


def _chosen(path: Path, data: Json, only: tuple[str, ...] | None) -> list[tuple[str, Json]]:
    match data:
        case {"mcpServers": _, "servers": _}:
            raise SetupError(f"{path} has both mcpServers and servers. Keep one.")
        case {"mcpServers": dict(listed)} | {"servers": dict(listed)}:
            named = {_service_name(name): entry for name, entry in listed.items()}
        case dict(listed) if any(isinstance(each, dict) and each.keys() & {"command", "url"} for each in data.values()):
            listed = {name: entry for name, entry in listed.items() if name != "$schema"}  # a Claude Code plugin's
            named = {_service_name(name): entry for name, entry in listed.items()}
        case _:
            raise SetupError(f"{path} has no mcpServers or servers object.")
    if len(named) < len(listed):
        raise SetupError(f"{path} has servers whose names differ only in dots or wildcards. Rename one.")
    enabled = {name: entry for name, entry in named.items() if not _is_disabled(entry)}
    wanted = list(enabled if only is None else map(_service_name, only))
    for name in wanted:
        if name not in enabled:
            why = "It is disabled." if name in named else suggestion(name, enabled)
            raise SetupError(f"servers.only: {path} has no server '{name}' to use. {why}")
    if not wanted:
        raise SetupError(f"{path} has no server to use.")
    return [(name, enabled[name]) for name in wanted]


def _service_name(name: str) -> str:
    return f"{name}_" if name in RESERVED_NAMES else re.sub(r"[.*?\[\]]", "_", name)


def _is_disabled(entry: Json) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") in (True, "true") or entry.get("enabled") is False)


def _what_it_does(name: str, entry: _Entry) -> str:
    words = masked([entry.command, *(entry.args or ())] if entry.command else [entry.url or ""])
    given = [*(entry.env or ()), *(entry.headers or ()), *filter(None, [entry.env_file])]
    what = "starts a command" if entry.command else "talks to its own address"
    return printable(f"{name}: {clip(' '.join(words), 300)}") + f"  ({printable(', '.join([what, *given]))})"


def _server(entry: _Entry, path: Path, data: dict[str, Json]) -> dict[str, Json]:
    workspace = path.parent.parent if path.parent.name in (".vscode", ".cursor", ".claude-plugin") else path.parent
    if path.name != "claude_desktop_config.json":  # Claude Desktop has no variables.
        expand = partial(_expand, known=_variables(workspace, data))
        # Some servers, mcp-remote for one, fill in `${NAME}` in their arguments from their own `env`.
        theirs = {name: f"${{{name}}}" for name in entry.env or () if name not in os.environ}
        fields = map_text(entry.model_dump(exclude={"args"}), expand)
        args = map_text(entry.args, partial(_expand, known=theirs | _variables(workspace, data)))
        entry = entry.model_copy(update=fields | {"args": args})
    if bool(entry.command) == bool(entry.url):
        raise SetupError("it needs either a command or a url.")
    if entry.url:
        transport = entry.type and ("sse" if entry.type == "sse" else "http")
        return {"url": entry.url, "transport": transport, "headers": entry.headers or {}}
    env = _env_file(workspace / entry.env_file) if entry.env_file else {}
    return {
        "command": entry.command,
        "args": entry.args or [],
        "env": {name: value for name, value in (env | (entry.env or {})).items() if value is not None},
        "cwd": str(workspace / Path(entry.cwd or "").expanduser()),
    }


def _env_file(path: Path) -> dict[str, str | None]:
    return dotenv_values(stream=io.StringIO(read_text(path, MAX_BYTES)), interpolate=False)


def _variables(workspace: Path, data: dict[str, Json]) -> dict[str, str]:
    known = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "CLAUDE_PROJECT_DIR": str(workspace),
        "CLAUDE_PLUGIN_ROOT": str(workspace),
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    for declared in data["inputs"] if isinstance(data.get("inputs"), list) else ():
        match declared:
            case {"id": str(name), "default": str(default)} if _input_variable(name) not in os.environ:
                known[f"input:{name}"] = default
    return known


def _input_variable(name: str) -> str:
    return INPUT_PREFIX + re.sub(r"\W", "_", name).upper()


def _expand(text: str, known: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if (inside := match[1]) in known:
            return known[inside]
        if inside.startswith("input:"):
            name, default = _input_variable(inside.removeprefix("input:")), None
        elif parts := _FROM_ENVIRONMENT.fullmatch(inside):
            name, default = parts["name"], parts["default"]
        else:
            raise SetupError(f"only an editor can fill in {match[0]}. Write its value, or ${{env:NAME}}.")
        if (found := os.environ.get(name, default)) is None:
            raise SetupError(f"{match[0]} needs {name}, which is not set. Set it in the environment or in a .env file.")
        return found

    return _VARIABLE.sub(value, text)
