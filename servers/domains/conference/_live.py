"""What the live services share: the simulated services' operations, and a way to call an outside API."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic import AfterValidator, model_validator

from windtunnel.core.base import Component, Json
from windtunnel.core.errors import UNKNOWN_OUTCOME, Failure, FailureKind, describe
from windtunnel.core.link import is_loopback
from windtunnel.core.service import Refusal, Service
from windtunnel.core.text import clip, json_or_text
from windtunnel.core.wire.messages import retry_after

Value = TypeVar("Value")

MAX_PAGES = 5
USER_AGENT = "agent-windtunnel (an experiment runner for agent systems)"
_TIMEOUT = httpx2.Timeout(130, connect=10)
"""An airline or a hotel may take two minutes to confirm."""
_SAYS_NO = frozenset({400, 404, 409, 410, 422})


def _private(url: str) -> str:
    parts = urlsplit(url)
    if parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        return url
    raise ValueError("a key travels only over https, or over http to a loopback address")


PrivateUrl: TypeAlias = Annotated[str, AfterValidator(_private)]


class Traveller(Component):
    title: Literal["mr", "ms", "mrs", "miss"]
    given_name: str
    family_name: str
    gender: Literal["m", "f"]
    born_on: date
    nationality: str
    email: str
    phone_number: str
    passport_number: str | None = None
    """Of a passport from the country of `nationality`. Some airlines sell no ticket without one."""
    passport_expires_on: date | None = None

    @model_validator(mode="after")
    def _has_whole_passport(self) -> Self:
        if (self.passport_number is None) != (self.passport_expires_on is None):
            raise ValueError("give both passport_number and passport_expires_on, or neither")
        return self


def counterpart(simulated: Service, *operations: Callable[..., Any], credit: str) -> Service:
    """A service that describes itself as the simulated one does, so that agents meet both with the same prompt."""
    service = Service(f"{simulated.description} {credit}")
    for function in operations:
        twin = simulated.handlers[function.__name__].operation
        service.operation(writes=twin.writes, description=twin.description)(function)
    return service


@contextmanager
def placing_order(where_to_look: str) -> Iterator[None]:
    """An order whose outcome is unknown must not be repeated, so it fails in a way that is never retried."""
    try:
        yield
    except Failure as failure:
        if failure.kind not in UNKNOWN_OUTCOME:
            raise
        advice = f"The booking may have been made all the same: do not repeat it, but look {where_to_look}."
        raise Failure("gave_up", f"{failure}. {advice}") from None


@dataclass(frozen=True)
class Api:
    """Each request is sent once, and whatever goes wrong becomes a Failure: retrying is the run's `recovery`."""

    name: str
    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    key: str | None = field(default=None, repr=False)
    """Kept out of error messages."""
    complaint: Callable[[Json], str | None] = lambda body: None
    """Finds the API's own account of an error in a reply."""
    kind: Callable[[Json], FailureKind | None] = lambda body: None
    """The kind of an error whose HTTP status would mislead."""

    async def get(self, path: str, read: Callable[[Json], Value], **query: Json) -> Value:
        return await self._send("GET", path, read, params=query or None)

    async def post(self, path: str, read: Callable[[Json], Value], body: Json, **query: Json) -> Value:
        return await self._send("POST", path, read, params=query or None, json=body)

    async def _send(self, method: str, path: str, read: Callable[[Json], Value], **content: Json) -> Value:
        url = f"{self.url.rstrip('/')}/{path}" if path else self.url
        headers = {"User-Agent": USER_AGENT, **self.headers}
        try:
            # A client for each request, because a service has no shutdown at which to close one.
            async with httpx2.AsyncClient(verify=_tls(), timeout=_TIMEOUT, follow_redirects=not self.key) as client:
                response = await client.request(method, url, headers=headers, **content)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol) as error:
            raise Failure("unreachable", self._says(describe(error))) from None
        except httpx2.TimeoutException as error:
            raise Failure("timeout", self._says(describe(error))) from None
        except httpx2.RequestError as error:
            raise Failure("disconnected", self._says(describe(error))) from None
        body = json_or_text(response.text)
        try:
            self._require_success(response, body)
            return read(body)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise Failure("malformed", self._says(f"unexpected reply ({describe(error)})")) from None

    def _require_success(self, response: httpx2.Response, body: Json) -> None:
        status = response.status_code
        complaint = self.complaint(body) if isinstance(body, dict) else None
        kind = self.kind(body) if complaint else None
        if complaint and kind and kind != "refused":
            raise Failure(kind, self._says(complaint))
        if complaint and (response.is_success or status in _SAYS_NO or kind):
            raise Refusal(self._says(complaint))
        if not response.is_success:
            raise Failure.from_status(status, self._says(complaint or response.reason_phrase), _wait(response.headers))

    def _says(self, text: str) -> str:
        return f"{self.name}: {clip(text.replace(self.key, '[key]') if self.key else text, 300)}"


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _wait(headers: httpx2.Headers) -> float | None:
    """Duffel has no Retry-After, but says when its quota is renewed."""
    if "retry-after" not in headers and headers.get("ratelimit-remaining") == "0":
        headers = httpx2.Headers({"retry-after": headers.get("ratelimit-reset", "")})
    return retry_after(headers)
