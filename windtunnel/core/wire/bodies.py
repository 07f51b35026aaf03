"""A message's body: its compression, its JSON and the limit on its size."""

import json
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from multidict import CIMultiDict
from pydantic_core import to_json

from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    import httpx2

_ENCODINGS = frozenset({"identity", "gzip", "deflate", "br", "zstd"})
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise Failure("malformed", f"it sent a message over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB")


def decode(body: bytes | bytearray) -> Json:
    """JSON, or else text. The parser is lenient, since a call that a server can read must not pass unseen."""
    text = body.decode(errors="replace").removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def encode(value: Json) -> bytes:
    return _compact(value).encode()


def storable(value: Json) -> Json:
    """With U+FFFD for half of a surrogate pair, which JSON allows and UTF-8 does not."""
    try:
        to_json(value)
    except ValueError:
        text = json.dumps(value, ensure_ascii=False)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return value


def decompress(body: bytes, headers: CIMultiDict[str]) -> bytes:
    if not (body and "content-encoding" in headers):
        return body
    whole = bytearray()
    with _decompressing(iter([body]), headers) as response:
        for chunk in response.iter_bytes():
            whole += chunk
            check_size(len(whole))
    return bytes(whole)


async def decompress_stream(chunks: AsyncIterable[bytes], headers: CIMultiDict[str]) -> AsyncGenerator[bytes]:
    with _decompressing(chunks, headers) as response:
        async for chunk in response.aiter_bytes():
            yield chunk


@contextmanager
def _decompressing(
    chunks: Iterator[bytes] | AsyncIterable[bytes], headers: CIMultiDict[str]
) -> Iterator["httpx2.Response"]:
    import httpx2  # It is slow to import, and protocol=local may not need it.

    encoding = ",".join(headers.getall("content-encoding")).lower().replace(" ", "")
    if not _ENCODINGS.issuperset(encoding.split(",")):
        raise Failure("malformed", f"its body has the unknown encoding '{encoding}'")
    try:
        yield httpx2.Response(200, headers={"content-encoding": encoding}, content=chunks)
    except httpx2.DecodingError as error:
        raise Failure("malformed", f"its body is not valid {encoding}: {error}") from None
