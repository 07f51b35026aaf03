"""The chat's web server: the page, and a WebSocket for each open page."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.websockets import WebSocket, WebSocketDisconnect

from windtunnel.components.system import System
from windtunnel.core.base import Json
from windtunnel.core.link import is_loopback
from windtunnel.core.network import Directory
from windtunnel.core.text import as_text, json_or_text
from windtunnel.servers.chat.session import Session

MAX_KEPT = 50
"""Sessions with no page open, which a page may yet come back to."""

_PAGE = Path(__file__).with_name("page")
_FILES = {"/": "index.html"} | {f"/{file.name}": file.name for file in _PAGE.iterdir()}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@asynccontextmanager
async def chat_app(
    setup: System, directory: Directory, scrub: Callable[[str], str], key: str | None = None
) -> AsyncIterator[Starlette]:
    """With a `key`, whoever has it may talk. Without, only this machine's own browser may."""
    sessions: dict[str, Session] = {}

    async def file(request: Request) -> Response:
        return FileResponse(_PAGE / _FILES[request.scope["path"]], headers=_HEADERS)

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok", "name": "aria"})

    async def talk(socket: WebSocket) -> None:
        if not _may_talk(socket, key):
            await socket.close(WS_1008_POLICY_VIOLATION)
            return
        await socket.accept()
        session = await session_for(socket.query_params.get("session", ""))

        async def deliver(messages: asyncio.Queue[Json]) -> None:
            while True:
                await socket.send_text(scrub(as_text(await messages.get())))

        try:
            async with session.page() as messages, asyncio.TaskGroup() as tasks:
                tasks.create_task(deliver(messages))
                while (message := await socket.receive())["type"] != "websocket.disconnect":
                    session.handle(json_or_text(message.get("text") or ""))
                raise WebSocketDisconnect
        except* WebSocketDisconnect:
            pass

    async def session_for(wanted: str) -> Session:
        """The one that the page had, or else a new one."""
        for old in [each for each in sessions.values() if not each.pages and each.id != wanted][:-MAX_KEPT]:
            if sessions.pop(old.id, None):
                await old.aclose()
        session = sessions.pop(wanted, None) or Session(setup, directory)
        sessions[session.id] = session
        return session

    files = (Route(path, file) for path in _FILES)
    try:
        yield Starlette(routes=[*files, Route("/health", health), WebSocketRoute("/ws", talk)])
    finally:
        await asyncio.gather(*(each.aclose() for each in sessions.values()))


def _may_talk(socket: WebSocket, key: str | None) -> bool:
    """Any web page can open a WebSocket to this port, and can even point a name of its own at it."""
    origins = {f"{scheme}://{socket.headers.get('host')}" for scheme in ("http", "https")}
    if socket.headers.get("origin") not in (None, *origins):
        return False
    if key:
        return secrets.compare_digest(socket.query_params.get("key", "").encode(), key.encode())
    return is_loopback(socket.url.hostname or "")
