"""How a config gives a server: by its code, its command or its address."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from windtunnel.core.base import Component, Json
from windtunnel.core.errors import SetupError
from windtunnel.core.expressions.placeholders import fill
from windtunnel.core.expressions.templates import Expression, Template, as_template, names_in
from windtunnel.core.settings import risk
from windtunnel.core.settings.tool_rules import ToolRules

_FOR_A_COMMAND = {"args", "env", "cwd", "fresh", "files"}
_AT_A_URL = {"headers", "token_env", "writes", "idempotency", "refusal"}
_KEYS_BY_KIND = {
    "service": {"options", "fresh", "files"},
    "python": {"options", "fresh", "files"},
    "url": {"transport", *_AT_A_URL},
    "agent": {"skills", "send", *_AT_A_URL},
    "http": _AT_A_URL,
    "command": {"writes", "idempotency", "refusal"},
}
"""Each key that gives a server, and those of the other keys that apply only to some kinds."""


class Reset(Component):
    call: str
    """The operation that puts the server back as it began."""
    arguments: dict[str, Json] = Field(default_factory=dict, alias="with")

    def target(self, server: str) -> str:
        return f"{server}.{self.call.removeprefix(f'{server}.')}"


class ReadBack(Component):
    call: str
    """An operation that only reads."""
    arguments: Template = Field(default_factory=dict, alias="with")
    """A template over the write's `arguments`."""
    found: Expression
    """Over the read's `result` and the write's `arguments`: what the write would have returned, or else nothing."""

    def operation(self, server: str) -> str:
        return self.call.removeprefix(f"{server}.")

    @model_validator(mode="after")
    def _names_what_it_has(self) -> Self:
        unknown = (names_in(self.arguments) | (names_in(as_template(self.found)) - {"result"})) - {"arguments"}
        if unknown:
            raise ValueError(f"it can use arguments, and in `found` result, and not {', '.join(sorted(unknown))}")
        return self


class Server(ToolRules):
    """One of `service`, `python`, `command`, `url`, `agent` or `http`. The last three may have a `command` too."""

    service: str | None = None
    """A bundled service, served over the run's `protocol`."""
    python: Annotated[str | None, risk.PYTHON] = None
    """`file.py[:service]`: a service of your own, hosted like a bundled one."""
    options: Annotated[dict[str, Json], risk.OPTIONS] = Field(default_factory=dict)
    """For a `service` or `python` that takes some."""
    command: Annotated[str | None, risk.COMMAND] = None
    """Starts the server at `url`, `agent` or `http`, on a free `{{ port }}`. Alone, it is an MCP server on stdio."""
    args: Annotated[list[str], risk.COMMAND] = Field(default_factory=list)
    env: Annotated[dict[str, str], risk.COMMAND] = Field(default_factory=dict, repr=False)
    cwd: Annotated[str | None, risk.COMMAND] = None
    """By default, the folder of the file that names the command."""
    url: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """An MCP server."""
    transport: Literal["http", "sse"] | None = None
    """For `url`: streamable HTTP or legacy SSE. By default, SSE if the path ends in /sse."""
    agent: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """An A2A agent, or its card."""
    http: Annotated[str | None, risk.ADDRESS] = Field(None, pattern=r"^https?://")
    """An HTTP API. Its operations are named like `POST /refunds`."""
    listen: Annotated[int | None, risk.LISTENS] = Field(None, strict=True, ge=1, le=65535)
    """A loopback port at which the proxy serves it to a deployed agent. Trials then run one at a time."""
    headers: Annotated[dict[str, str], risk.KEY] = Field(default_factory=dict, repr=False)
    token_env: Annotated[str | None, risk.KEY] = None
    """The environment variable that holds a bearer token."""
    description: str | None = None
    """What the registry says about it."""
    fresh: Literal["trial"] | None = None
    """Each trial gets a new process and a new `{{ workdir }}`."""
    files: Annotated[str | None, risk.FILE] = None
    """A folder whose contents are copied into `{{ workdir }}` before the server starts."""
    reset: Annotated[Reset | None, risk.TOOL] = None
    """A call to make before each trial. Trials then run one at a time."""
    verify: dict[str, ReadBack] = Field(default_factory=dict)
    """For `recovery=verify`. By a write's name or a glob, the read that shows whether it went through."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = {kind for kind in _KEYS_BY_KIND if getattr(self, kind)}
        if len(kinds - {"command"} if kinds & {"url", "agent", "http"} else kinds) != 1:
            raise ValueError(f"a server has exactly one of {', '.join(_KEYS_BY_KIND)}")
        allowed = _KEYS_BY_KIND[self.kind] | (_FOR_A_COMMAND if self.command else set())
        for key in sorted(_FOR_A_COMMAND.union(*_KEYS_BY_KIND.values()) - allowed):
            if getattr(self, key):
                unless = ", unless it has a command" if self.location and key in _FOR_A_COMMAND else ""
                raise ValueError(f"{key} does not apply to a server given by {self.kind}{unless}")
        if self.idempotency and self.idempotency.header and (self.is_stdio or self.is_sse):
            raise ValueError("a call over stdio or SSE has no headers of its own: give idempotency an argument")
        if self.listen and self.is_sse:
            raise ValueError("the proxy does not serve legacy SSE, so `listen` needs the server's streamable HTTP url")
        if self.files and not self.uses_workdir:
            raise ValueError("files go into {{ workdir }}, which the server is never told of: put it in args or cwd")
        return self

    @model_validator(mode="after")
    def _is_told_its_port(self) -> Self:
        if self.location and self.uses_port != _holds(self._launch(), "port"):
            raise ValueError(f"{{{{ port }}}} must stand both in {self.kind} and in the args or env of a command")
        if self.location and self.fresh and not self.uses_port:
            raise ValueError(f"each fresh server needs a port of its own: put {{{{ port }}}} in {self.kind} and args")
        try:
            urlsplit(fill(self.location, {"port": "1"})).port  # noqa: B018 (it raises)
        except ValueError:
            raise ValueError(f"{self.kind} has no valid host and port") from None
        return self

    @field_validator("send")
    @classmethod
    def _names_what_it_has(cls, template: Json) -> Json:
        if unknown := names_in(template) - {"name", "skill", "arguments"}:
            raise ValueError(f"it can use name, skill and arguments, and not {', '.join(sorted(unknown))}")
        return template

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\t -~]*", name + value.strip()):
                raise ValueError(f"{name} holds characters that no header can. Check how it was pasted")
        return {name: value.strip() for name, value in headers.items()}

    @property
    def kind(self) -> str:
        """The key by which it is given."""
        return kind_of(vars(self))

    @property
    def location(self) -> str:
        """Its URL, which may hold `{{ port }}`. Empty for one that is hosted or speaks stdio."""
        return "" if self.hosted or self.is_stdio else str(getattr(self, self.kind))

    @property
    def is_stdio(self) -> bool:
        return self.kind == "command"

    @property
    def starts_clean(self) -> bool:
        """Whether each trial finds it as it began."""
        return bool(self.fresh or self.reset)

    @property
    def can_be_fresh(self) -> bool:
        """Whether we could start a copy of it for each trial."""
        return not self.location or self.uses_port

    @property
    def uses_workdir(self) -> bool:
        return _holds(self._launch(), "workdir")

    @property
    def uses_port(self) -> bool:
        return _holds(self.location, "port")

    def in_workdir(self, workdir: Path) -> Self:
        return self.model_copy(update=self._launch(workdir=str(workdir)))

    def at_port(self, port: int) -> Self:
        location = fill(self.location, {"port": str(port)})
        return self.model_copy(update=self._launch(port=str(port)) | {self.kind: location})

    def _launch(self, **placeholders: str) -> dict[str, Json]:
        keys = ("command", "args", "env", "cwd", "options")
        return {key: fill(getattr(self, key), placeholders) for key in keys}

    @property
    def is_sse(self) -> bool:
        if self.transport or not self.url:
            return self.transport == "sse"
        return urlsplit(self.url).path.rstrip("/").endswith("/sse")

    @property
    def rules(self) -> ToolRules | None:
        """None if it has none, which spares each call some work."""
        given = {name: getattr(self, name) for name in ToolRules.model_fields}
        return None if (rules := ToolRules(**given)) == ToolRules() else rules

    @property
    def declares_writes(self) -> bool:
        """Whether the config says which of a third party's operations write."""
        return self.writes is not None or bool(self.http)

    @property
    def hosted(self) -> bool:
        """Whether we run its code, so that it has a ledger and follows `protocol`."""
        return bool(self.service or self.python)

    def all_headers(self) -> dict[str, str]:
        return self.headers | ({"Authorization": f"Bearer {secret_from(self.token_env)}"} if self.token_env else {})


def kind_of(keys: Json) -> str:
    return next((kind for kind in _KEYS_BY_KIND if isinstance(keys, dict) and keys.get(kind)), "")


def _holds(value: Json, placeholder: str) -> bool:
    return bool(fill(value, {placeholder: ""}) != value)


def secret_from(variable: str) -> str:
    secret = os.environ.get(variable, "").strip()
    if not secret:
        raise SetupError(f"{variable} is not set. Set it in the environment or in a .env file.")
    if not (secret.isascii() and secret.isprintable()):
        raise SetupError(f"{variable} holds characters that no key has. Check how it was pasted.")
    return secret
