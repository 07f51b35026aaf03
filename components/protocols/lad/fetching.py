"""Reading a stranger's documents within limits, and only from where it is safe to go."""

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from windtunnel.components.protocols import A2A
from windtunnel.core.errors import Failure, describe
from windtunnel.core.link import Address
from windtunnel.core.trial.attempts import begin_call, recording_attempt, recording_call
from windtunnel.core.trial.state import Trial
from windtunnel.core.wire.flow import Flow, carrying

Document = TypeVar("Document", bound=BaseModel)

MAX_BYTES = 256 * 1024
MAX_REDIRECTS = 3
FETCH_SECONDS = 10


def parse(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and not parsed.userinfo and (parsed.port or 0) < 2**16:
            return parsed
    raise Failure("denied", f"{url[:200]!r} is not a plain http(s) address")


def is_local(host: str) -> bool:
    """Whether a host is this machine, in any of the spellings that a resolver takes, such as `127.1` and `0`."""
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ip_address(host)
    except ValueError:
        return bool(re.fullmatch(r"(.*\.)?localhost\.?", host))
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def origin(url: str) -> str:
    """With one spelling for loopback, since a provider may advertise 127.0.0.1 and list localhost."""
    parsed = parse(url)
    host = "127.0.0.1" if parsed.host == "localhost" else parsed.host
    return str(httpx2.URL(scheme=parsed.scheme, host=host, port=parsed.port))


def check_destination(url: str, provider: str, *, allow_http: bool) -> None:
    """Whether a provider may send us there."""
    there, here = parse(url), parse(provider)
    if is_local(there.host):
        if not is_local(here.host):
            raise Failure("denied", f"{url} is on this machine, and the provider is not")
    elif there.scheme == "http" and not (allow_http and there.host == here.host):
        raise Failure("denied", f"{url} is not https, which is required except on loopback")


async def fetch(trial: Trial, url: str, shape: type[Document]) -> Document:
    """One GET, on the record as a call to a registry is. It carries nothing of the trial, not even its id."""
    name = shape.__name__.lower()
    event = begin_call(trial, Address("lad", A2A, url, "registry"), f"get_{name}", {"url": url})
    try:
        with recording_call(trial, event), carrying(Flow()) as flow, recording_attempt(trial, event, flow):
            return _validated(await _get(trial.network.http.client(), url), shape, name)
    except Failure as failure:
        raise Failure(failure.kind, f"{url}: {failure}") from None


def _validated(body: bytes, shape: type[Document], name: str) -> Document:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{key}: " for key in problem["loc"])
        raise Failure("malformed", f"not a valid {name}: {where}{problem['msg']}") from None


async def _get(client: httpx2.AsyncClient, url: str) -> bytes:
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            for _ in range(1 + MAX_REDIRECTS):
                async with client.stream("GET", url, headers={"accept-encoding": "identity"}) as response:
                    if not response.next_request:
                        return await _body(response)
                    if origin(elsewhere := str(response.next_request.url)) != origin(url):
                        raise Failure("denied", "it redirects to another origin")
                    url = elsewhere
    except TimeoutError:
        raise Failure("timeout", f"no reply in {FETCH_SECONDS} s") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Failure("unreachable", describe(error)) from None
    raise Failure("denied", f"it redirects more than {MAX_REDIRECTS} times")


async def _body(response: httpx2.Response) -> bytes:
    if response.status_code != httpx2.codes.OK:
        raise Failure("refused", f"HTTP {response.status_code}")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise Failure("denied", f"the reply is over {MAX_BYTES // 1024} KiB")
    return bytes(body)
