"""The link to the official MCP Registry's REST API. It offers the same three operations as any other registry."""

import asyncio
import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, Field, ValidationError

from windtunnel.components.protocols.registry.address import RegistryAddress
from windtunnel.components.retrieval.keywords import relevance
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import Envelope, Link
from windtunnel.core.operation import Operation
from windtunnel.core.text import clip
from windtunnel.core.wire.client import Http, as_failure
from windtunnel.core.wire.messages import retry_after

API_VERSIONS = ("v0.1", "v0")
STATUS_KEY = "io.modelcontextprotocol.registry/official"
PAGE_SIZE = 100
"""The most that the official registry gives at once. One call follows pages until it has this many servers."""
MAX_PAGES = 100
MAX_WORDS = 5
MAX_MATCHES = 20

Document = TypeVar("Document", bound=BaseModel)


class _Server(BaseModel):
    """The parts of a server.json that say what a server is and where."""

    name: str
    description: str = ""
    version: str = ""
    remotes: list[dict[str, Json]] | None = None
    packages: list[dict[str, Json]] | None = None


class _Entry(BaseModel):
    server: _Server
    meta: dict[str, Json] | None = Field(None, alias="_meta")

    @property
    def is_deleted(self) -> bool:
        official = (self.meta or {}).get(STATUS_KEY)
        return isinstance(official, dict) and official.get("status") == "deleted"


class _Paging(BaseModel):
    next_cursor: str | None = Field(None, alias="nextCursor")


class _Page(BaseModel):
    servers: list[_Entry] | None
    metadata: _Paging | None = None


def _operation(name: str, description: str, argument: str, *, required: bool = True) -> Operation:
    properties = {argument: {"type": "string" if required else ["string", "null"]}}
    schema = {"type": "object", "properties": properties, "required": [argument] * required}
    return Operation("registry", name, description, schema | {"additionalProperties": False}, writes=False)


_OPERATIONS = {
    each.name: each
    for each in (
        _operation(
            "get_servers",
            "List some servers, with what they do. There may be thousands: pass `next_cursor` as `cursor` for more.",
            "cursor",
            required=False,
        ),
        _operation("search_servers", "Find servers whose name, not description, has one of a few keywords.", "query"),
        _operation(
            "get_server_address",
            "Get the address of a server by its exact name. A server can't be used without it.",
            "server_name",
        ),
    )
}


class OfficialRegistryLink(Link):
    def __init__(self, address: RegistryAddress, http: Http) -> None:
        self._client = http.client(address.headers)
        self._base = re.sub(r"(/v0(\.1)?(/servers)?)?/*$", "", address.url, count=1)
        self._pinned = address.versions
        self.version = ""

    async def open(self) -> Mapping[str, Operation]:
        for version in () if self.version else API_VERSIONS:
            if await self._get(_Page, f"{version}/servers", {"limit": "1"}):
                self.version = version
                break
        if not self.version:
            raise Failure("invalid", f"it has no /{API_VERSIONS[0]}/servers, so it lacks the official registry's API")
        return _OPERATIONS

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        if operation == "get_server_address":
            return await self._address(arguments["server_name"])
        if operation == "search_servers":
            return {"servers": await self._search(arguments["query"])}
        servers, cursor = await self._list(cursor=arguments.get("cursor"))
        return {"servers": servers} | ({"next_cursor": cursor} if cursor else {})

    async def _address(self, name: str) -> Json:
        version = self._pinned.get(name, "latest")
        path = f"{self.version}/servers/{quote(name, safe='')}/versions/{quote(version, safe='')}"
        entry = await self._get(_Entry, path, {}) if "/" in name else None
        if entry is None or entry.is_deleted:
            raise Failure("refused", f"no server is named '{name}' at version {version}")
        server = entry.server
        remotes = [{key: each.get(key) for key in ("type", "url")} for each in server.remotes or ()]
        packages = [{key: each.get(key) for key in ("registryType", "identifier")} for each in server.packages or ()]
        return {"name": server.name, "version": server.version, "remotes": remotes, "packages": packages}

    async def _search(self, query: str) -> list[Json]:
        """The API finds one piece of text in a name, so each of the longest words is a search of its own."""
        words = sorted(dict.fromkeys(re.findall(r"\w(?:[\w./-]*\w)?", query.lower())), key=len, reverse=True)
        try:
            async with asyncio.TaskGroup() as group:
                searches = [group.create_task(self._list(search=word)) for word in words[:MAX_WORDS]]
        except* Failure as failures:
            raise failures.exceptions[0] from None
        found = list({each["name"]: each for search in searches for each in search.result()[0]}.values())
        scores = relevance(query, [f"{each['name']} {each['description']}" for each in found])

        def rank(number: int) -> tuple[bool, float]:
            name = found[number]["name"].lower()
            return {name, name.rpartition("/")[2]}.isdisjoint(words), -scores[number]

        return [found[number] for number in sorted(range(len(found)), key=rank)[:MAX_MATCHES]]

    async def _list(self, *, search: str | None = None, cursor: str | None = None) -> tuple[list[Json], str | None]:
        servers: dict[str, Json] = {}
        for _ in range(MAX_PAGES):
            query = {"version": "latest", "limit": str(PAGE_SIZE), "search": search, "cursor": cursor}
            page = await self._get(_Page, f"{self.version}/servers", {key: it for key, it in query.items() if it})
            if page is None:
                raise Failure.from_status(404)
            for entry in page.servers or ():
                if not entry.is_deleted:
                    servers[entry.server.name] = entry.server.model_dump(include={"name", "description"})
            cursor = page.metadata.next_cursor if page.metadata else None
            if not cursor or len(servers) >= PAGE_SIZE:
                return list(servers.values()), cursor
        raise Failure("malformed", f"its list had not ended after the limit of {MAX_PAGES} pages")

    async def _get(self, kind: type[Document], path: str, query: Mapping[str, str]) -> Document | None:
        """None if it is not there."""
        try:
            response = await self._client.get(f"{self._base}/{path}", params=query)
        except httpx2.RequestError as error:
            raise as_failure(error) from None
        if response.status_code == 404:
            return None
        if not response.is_success:
            raise Failure.from_status(response.status_code, clip(response.text, 200), retry_after(response.headers))
        try:
            return kind.model_validate_json(response.content)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the reply"
            raise Failure(
                "malformed", f"it is not as the official registry's API has it: {where}: {first['msg']}"
            ) from None

    async def close(self) -> None:
        await self._client.aclose()
