"""Our registry, through the read side of the official MCP Registry's REST API."""

import re
from datetime import UTC, datetime
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from windtunnel.components.registry import REMOTE_TYPES
from windtunnel.core.base import Json
from windtunnel.servers.hosting.host import Host

NAMESPACE = "local.windtunnel"
VERSION = "1.0.0"
SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-09-29/server.schema.json"
DEFAULT_PAGE_SIZE = 30
MAX_PAGE_SIZE = 100
MAX_DESCRIPTION = 100

_TYPE_BY_PROTOCOL = {transport.name: kind for kind, transport in REMOTE_TYPES.items()}


def official_routes(host: Host) -> list[Route]:
    api = _Api(host)
    paths = {"": api.listing, "/{name:path}/versions": api.versions, "/{name:path}/versions/{version}": api.version}
    return [Route(f"/{each}/servers{path}", answer) for each in ("v0.1", "v0") for path, answer in paths.items()]


class _Api:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._published = datetime.now(UTC).replace(microsecond=0)
        self._known: dict[str, Json] = {}

    async def listing(self, request: Request) -> Response:
        query = request.query_params
        try:
            limit = int(query.get("limit", DEFAULT_PAGE_SIZE))
            is_new = "updated_since" not in query or datetime.fromisoformat(query["updated_since"]) < self._published
        except (ValueError, TypeError):
            return _error(400, "limit must be a number, and updated_since an RFC 3339 time")
        if not 1 <= limit <= MAX_PAGE_SIZE:
            return _error(400, f"limit must be from 1 to {MAX_PAGE_SIZE}")
        entries = await self._entries() if is_new and query.get("version", "") in ("", "latest", VERSION) else {}
        wanted, after = query.get("search", "").lower(), query.get("cursor", "")
        names = [name for name in sorted(entries) if wanted in name.lower() and name > after]
        return _page([entries[name] for name in names[:limit]], names[limit - 1] if len(names) > limit else None)

    async def versions(self, request: Request) -> Response:
        entry = (await self._entries()).get(request.path_params["name"])
        return _page([entry]) if entry else _error(404, "Server not found")

    async def version(self, request: Request) -> Response:
        entry = (await self._entries()).get(request.path_params["name"])
        is_there = entry and request.path_params["version"] in ("latest", VERSION)
        return JSONResponse(entry) if is_there else _error(404, "Server or version not found")

    async def _entries(self) -> dict[str, Json]:
        if not self._known:
            call = partial(self._host.call, envelope=self._host.envelope(None))
            listed = (await call("get_servers", {}))["servers"]
            entries = [
                self._entry(each, await call("get_server_address", {"server_name": each["name"]})) for each in listed
            ]
            self._known = {each["server"]["name"]: each for each in entries}
        return self._known

    def _entry(self, listing: Json, address: Json) -> Json:
        """The API has no way to give the address of an A2A agent."""
        text, kind = listing["description"] or listing["name"], _TYPE_BY_PROTOCOL.get(address["protocol"])
        server = {
            "$schema": SCHEMA,
            "name": f"{NAMESPACE}/{re.sub(r'[^A-Za-z0-9_-]', '_', listing['name'])}",
            "description": text if len(text) <= MAX_DESCRIPTION else f"{text[: MAX_DESCRIPTION - 1]}…",
            "version": VERSION,
            "remotes": [{"type": kind, "url": address["url"]}] if kind else [],
        }
        when = self._published.isoformat().replace("+00:00", "Z")
        status = {"status": "active", "publishedAt": when, "updatedAt": when, "isLatest": True}
        return {"server": server, "_meta": {"io.modelcontextprotocol.registry/official": status}}


def _page(entries: list[Json], cursor: str | None = None) -> Response:
    metadata: Json = {"count": len(entries)} | ({"nextCursor": cursor} if cursor else {})
    return JSONResponse({"servers": entries, "metadata": metadata})


def _error(status: int, problem: str) -> Response:
    return JSONResponse({"error": problem}, status)
