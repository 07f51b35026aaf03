"""Someone else's registry: how it is configured, and how its replies are read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self, TypeGuard

from pydantic import Field, model_validator

from windtunnel.components.protocols import HOSTABLE, MCP, SSE
from windtunnel.core.base import Json
from windtunnel.core.link import Transport
from windtunnel.core.settings.server import Server

REMOTE_TYPES = {"streamable-http": MCP, "sse": SSE}
"""By the names that the official registry's API has for them."""
_TRANSPORTS = {name: each for name, each in HOSTABLE.items() if each.path} | {SSE.name: SSE}


class Registry(Server):
    api: Literal["tools", "official"] = "tools"
    """`tools`: get_servers, search_servers and get_server_address. `official`: the MCP Registry's REST API."""
    names: dict[str, str] = Field(default_factory=dict)
    """What the registry calls a service, where that can't be worked out: `{weather: com.example/forecasts}`."""
    versions: dict[str, str] = Field(default_factory=dict)
    """For `official`: the version to take of a server, by the registry's name for it. By default the latest."""

    @model_validator(mode="after")
    def _suits_its_api(self) -> Self:
        if self.api == "official" and not self.url:
            raise ValueError("the official API needs a url")
        if self.versions and self.api != "official":
            raise ValueError("only the official API has versions")
        return self


def entries_in(result: Json) -> list[Json] | None:
    """The servers in a reply to get_servers or search_servers, each a mapping with a name. None if it has no list."""
    match result:
        case {"servers": list(listed)} | {"result": list(listed)} | list(listed):
            named = [{"name": each} if isinstance(each, str) else each for each in listed]
            return named if all(isinstance(each, dict) and "name" in each for each in named) else None
        case {"name": str()}:  # Python's MCP SDK sends a list of one as that one, and an empty list as nothing.
            return [result]
    return [] if result in (None, "") else None


def remotes_in(entry: Json) -> Iterator[tuple[Transport, str]]:
    """The URLs in a reply to get_server_address, the best first."""
    match entry:
        case {"remotes": list(remotes)}:
            for kind, transport in REMOTE_TYPES.items():
                urls = (each.get("url") for each in remotes if isinstance(each, dict) and each.get("type") == kind)
                yield from ((transport, url) for url in urls if _is_url(url))
        case {"url": url} if _is_url(url):
            yield _TRANSPORTS.get(str(entry.get("protocol")), MCP), url
        case {"address": address}:
            yield from remotes_in(address)
        case _ if _is_url(entry):
            yield MCP, entry


def _is_url(url: Json) -> TypeGuard[str]:
    """One with a `{variable}` is only a template."""
    return isinstance(url, str) and url.startswith(("http://", "https://")) and "{" not in url


def describes(entry: Json, server: Server) -> bool:
    """Whether a reply to get_server_address gives the URL, the command or the package of a configured server."""
    if not server.is_stdio:
        return any(url.rstrip("/") == server.location.rstrip("/") for _, url in remotes_in(entry))
    match entry:
        case {"packages": list(packages)}:
            return any(isinstance(each, dict) and each.get("identifier") in package_names(server) for each in packages)
        case {"command": str(command)} if isinstance(args := entry.get("args") or [], list):
            listed, configured = (
                [Path(program).name, *(os.path.realpath(Path(server.cwd or "", str(each))) for each in words)]
                for program, words in ((command, args), (str(server.command), server.args))
            )
            return listed == configured
        case {"address": address}:
            return describes(address, server)
    return False


def package_names(server: Server) -> list[str]:
    """The words of its command that could name a package, with and without a version."""
    words = [Path(server.command).name, *server.args] if server.command else []
    named = [word for word in words if not word.startswith("-")]
    return [*named, *(re.sub(r"(?<=.)(@|==|:)[^/]*$", "", word) for word in named)]
