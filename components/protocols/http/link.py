"""The link to a plain HTTP API, for probes, `state`, `reset` and plans. An operation is `METHOD /path`."""

import re
from collections.abc import Iterator, Mapping

import httpx2

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.faults.http import as_failure
from windtunnel.core.faults.wire import current
from windtunnel.core.http import Http
from windtunnel.core.link import Address, Envelope
from windtunnel.core.operation import Operation
from windtunnel.core.text import clip, json_or_text

READS = ("GET", "HEAD", "OPTIONS")


def operation_named(service: str, name: str) -> Operation:
    return Operation(service, name, "", {"type": "object"}, writes=name.partition(" ")[0] not in READS)


class _AnyRequest(Mapping[str, Operation]):
    """An API does not list its operations, so this lists none and holds every one."""

    def __init__(self, service: str) -> None:
        self._service = service

    def __getitem__(self, name: str) -> Operation:
        if not re.fullmatch(r"[A-Z]+ /\S*", name):
            raise KeyError(name)
        return operation_named(self._service, name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


class HttpLink:
    version = "HTTP"
    keeps_ledger = False
    instructions = ""

    def __init__(self, address: Address, http: Http) -> None:
        self._client = http.client(address.headers)
        self._url = httpx2.URL(address.url)
        self._operations = _AnyRequest(address.name)

    async def open(self) -> Mapping[str, Operation]:
        return self._operations

    async def call(self, operation: str, arguments: Json, envelope: Envelope) -> Json:
        """The arguments are a read's query, and a write's JSON body."""
        method, _, path = operation.partition(" ")
        url, is_read = self._url.copy_with(path=self._url.path.rstrip("/") + path), method in READS
        try:
            response = await self._client.request(
                method,
                url.copy_merge_params(arguments) if is_read else url,
                json=None if is_read else arguments or None,
            )
        except httpx2.RequestError as error:
            raise as_failure(error) from None
        if not response.is_success:
            raise Failure.from_status(response.status_code, clip(response.text, 400), current().retry_after)
        return json_or_text(response.text)

    async def close(self) -> None:
        await self._client.aclose()
