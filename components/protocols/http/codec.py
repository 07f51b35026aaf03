"""What a plain HTTP exchange means. Every request is a call."""

import hashlib
import re
from urllib.parse import parse_qsl

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.wire.codec import SEND_ELSEWHERE, Asked, Codec
from windtunnel.core.wire.messages import Request, Response

MAX_RECORDED_BYTES = 2**20
"""An outside agent's larger body is passed on whole, and recorded as a note."""


def call_in(request: Request) -> Asked:
    """Its name is `METHOD /path`, as sent. Its arguments are the fields of the query and of the body, in one object."""
    path, _, encoded = request.path.partition("?")
    name, query, body = f"{request.method} {path or '/'}", _fields(encoded), _body(request)
    if isinstance(body, dict) and not body.keys() & query.keys():
        return Asked(name, query | body)
    return Asked(name, {"query": query, "body": body} if query else {"body": body})


class HttpCodec(Codec):
    """A redirect is no failure. An outside agent's next request names another path, and so is a call of its own."""

    status_is_outcome = True

    def __init__(self, *, follows_redirects: bool = False) -> None:
        """For a caller that `follows_redirects` within one attempt, a fault waits for the reply to the work."""
        super().__init__()
        self._follows_redirects = follows_redirects

    def begin(self, request: Request, response: Response) -> None:
        super().begin(request, response)
        if response.status < 400:
            self.accepted = response.status not in SEND_ELSEWHERE

    def parse(self, body: bytes) -> Json:
        """In the charset that the server names."""
        media_type = self.response.headers.get("content-type", "").encode(errors="replace")
        text = httpx2.Response(200, headers=[(b"content-type", media_type)], content=body).text
        return super().parse(text.encode(errors="replace"))

    @property
    def is_redirected(self) -> bool:
        return (
            self._follows_redirects and self.response.status in SEND_ELSEWHERE and "location" in self.response.headers
        )


def _body(request: Request) -> Json:
    body, content_type = request.content or request.body, request.headers.get("content-type", "")
    if boundary := re.search(r'boundary="?([^";]+)', content_type):
        body = body.replace(boundary[1].encode(), b"")  # It is random, so a repeat would not look like one.
    elif len(body) <= MAX_RECORDED_BYTES:
        if not isinstance(request.json, str):
            return request.json
        if not body or content_type.startswith("application/x-www-form-urlencoded"):
            return _fields(request.json)
        if request.json.encode(errors="replace") == body:
            return request.json
    return f"[{len(body):,} bytes, sha256 {hashlib.sha256(body).hexdigest()}]"


def _fields(encoded: str) -> dict[str, Json]:
    fields: dict[str, list[str]] = {}
    for name, value in parse_qsl(encoded, keep_blank_values=True):
        fields.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}
