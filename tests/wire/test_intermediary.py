"""The same exchanges, directly and through the proxy: each side must get the same either way."""

import asyncio
import gzip
import zlib
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import brotli
import h11
import pytest
from backports import zstd

from tests.own.standins import a2a, mcp, serving
from tests.support.experiments import calls
from tests.wire.support import fleet_for, new_trial
from windtunnel.core.errors import SetupError

BODY = b'{"order": 7}'
COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
FRAMING = {b"host", b"connection", b"transfer-encoding", b"content-length", b"expect", b"upgrade", b"http2-settings"}


def sized(body, *headers):
    return b"".join(each + b"\r\n" for each in (*headers, b"Content-Length: %d" % len(body), b"")) + body


CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n1;x=y\r\n{\r\nb\r\n" + BODY[1:] + b"\r\n0\r\n\r\n"
ENCODED = [sized(pack(BODY), b"Content-Encoding: " + name.encode()) for name, pack in COMPRESS.items()]
REQUESTS = [
    sized(BODY),
    CHUNKED,
    sized(BODY, b"Connection: Upgrade, HTTP2-Settings", b"Upgrade: h2c", b"HTTP2-Settings: AAEAAEAA"),
    sized(BODY, b"Expect: 100-continue"),
    sized(BODY, b"Cookie: a=1", b"Cookie: b=2", b"Accept-Encoding: br", "X-Name: Zoë".encode()),
    *ENCODED,
]
RESPONSES = [
    *(b"%d X\r\n" % status + sized(BODY) for status in (*range(200, 204), 206, 299, *range(300, 304), 307, 308)),
    *(b"%d X\r\n" % status + sized(BODY) for status in (400, 401, 404, 409, 418, 429, 499, 500, 502, 503, 529)),
    b"204 X\r\n\r\n",
    b"304 X\r\nContent-Length: 9\r\nETag: a\r\n\r\n",
    b"200 X\r\n" + CHUNKED,
    b"200 X\r\nConnection: close\r\n\r\n" + BODY,
    b"103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 X\r\n" + sized(BODY),
    b"200 X\r\n" + sized(b"x" * 3_000_000),
    b"200 X\r\n" + sized(b"\xff\x00", b"Content-Encoding: compress", b"X-Name: Zo\xeb", b"X-Twice: 1", b"X-Twice: 2"),
    *(b"200 X\r\n" + each for each in ENCODED),
]


async def receive(http, reader):
    """A message's head and body, without the headers that each hop sets for itself."""
    head, body = None, b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(2**16))
        elif isinstance(event, h11.ConnectionClosed):
            raise ConnectionError
        elif isinstance(event, h11.Data):
            body += event.data
        elif not isinstance(event, h11.InformationalResponse):
            head = event
    line = head.status_code if isinstance(head, h11.Response) else (head.method, head.target)
    return line, sorted(each for each in head.headers if each[0] not in FRAMING), body


async def exchange(url, method, rest):
    parts = urlsplit(url)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    target = url.removeprefix(f"http://{parts.netloc}")
    writer.write(f"{method} {target} HTTP/1.1\r\nHost: {parts.netloc}\r\n".encode() + rest)
    http = h11.Connection(h11.CLIENT)
    http.send(h11.Request(method=method, target="/", headers=[("host", "x")]))
    try:
        return await receive(http, reader)
    finally:
        writer.close()


@asynccontextmanager
async def api(write, base="/v1%2Fa"):
    """Yields the server's state, its own URL, its URL at the proxy, and the trial."""
    state = {"reply": RESPONSES[0]}

    async def answer(reader, writer):
        with suppress(ConnectionError):
            state["seen"] = await receive(h11.Connection(h11.SERVER), reader)
            reply = b"HTTP/1.1 " + state["reply"].replace(b" X\r\n", b" X\r\nConnection: close\r\n")
            writer.write(reply.removesuffix(BODY) if state["seen"][0][0] == b"HEAD" else reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server, asyncio.timeout(60):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{base}"
        async with fleet_for(write, {"http": url}) as fleet:
            trial, peer = await new_trial(fleet)
            async with fleet.network.proxy.admit(trial, [peer]) as session:
                yield state, url, session.urls["peer"], trial


def test_every_status_framing_and_encoding_passes_unchanged_and_is_read(write):
    exchanges = [("POST", each, RESPONSES[0]) for each in REQUESTS] + [
        ("POST", REQUESTS[0], each) for each in RESPONSES
    ]
    exchanges += [(method, b"\r\n", RESPONSES[0]) for method in ("HEAD", "GET", "DELETE", "OPTIONS", "PROPFIND")]

    async def compare():
        async with api(write) as (state, direct, proxied, trial):
            for method, request, state["reply"] in exchanges:
                both = [
                    (await exchange(f"{url}/a%2Fb?x=%20", method, request), state["seen"]) for url in (direct, proxied)
                ]
                assert both[0] == both[1], (request, state["reply"][:200])
        return calls(trial)

    recorded = asyncio.run(compare())
    assert [call.arguments for call in recorded[: len(REQUESTS)]] == [{"x": " ", "order": 7}] * len(REQUESTS)
    assert [call.result for call in recorded[-5 - len(ENCODED) : -5]] == [{"order": 7}] * len(ENCODED)


def test_the_servers_addresses_and_cookies_lead_back_to_the_proxy(write):
    async def headers():
        async with api(write) as (state, direct, proxied, _):
            links = f'Link: <{direct}/items?page=2>; rel="next", <http://other.test/x>; rel="help"'
            cookie = b"Set-Cookie: node=a; Path=/v1%2Fa/items; Domain=shop.test; Secure; HttpOnly"
            own_hop = b"Connection: x-hop\r\nX-Hop: 1"
            state["reply"] = b"201 X\r\n" + sized(b"", links.encode(), cookie, own_hop, b"Location: items/7")
            _, got, _ = await exchange(f"{proxied}/items", "POST", REQUESTS[0])
            return {name.decode(): value.decode().replace(proxied, "PROXY") for name, value in got}

    assert asyncio.run(headers()) == {
        "link": '<PROXY/items?page=2>; rel="next", <http://other.test/x>; rel="help"',
        "location": "PROXY/items/7",
        "set-cookie": "node=a; Path=/v1%2Fa/items; HttpOnly",
    }


def test_a_link_keeps_the_quoting_of_its_base_url_and_the_query_of_its_operation(write):
    async def target():
        async with api(write) as (state, _, _, trial):
            link, _ = await trial.network.open(trial.network.directory.services["peer"])
            await link.call("GET /refunds?x=1", {"y": 2}, None)
            return state["seen"][0][1]

    assert asyncio.run(target()) == b"/v1%2Fa/refunds?x=1&y=2"


@pytest.mark.parametrize("charset", ["iso-8859-1", "utf-16", "utf-8"])
def test_a_reply_is_read_in_the_charset_that_it_names(write, charset):
    async def result():
        async with api(write) as (state, _, proxied, trial):
            named = f"Content-Type: application/json; charset={charset}".encode()
            state["reply"] = b"200 X\r\n" + sized('{"name": "Zoë"}'.encode(charset), named)
            await exchange(proxied, "GET", b"\r\n")
            return calls(trial)[0].result

    assert asyncio.run(result()) == {"name": "Zoë"}


CALLS = {
    "url": (mcp(lambda *_: {"content": []}), '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get"}}'),
    "agent": (a2a(dict), '{"id":1,"method":"message/send","params":{"message":{"parts":[{"text":"Go."}]}}}'),
}


@pytest.mark.parametrize("key", CALLS)
def test_a_call_is_read_in_any_known_encoding_and_one_that_cannot_be_read_is_not_passed_on(write, key):
    server, call = CALLS[key]
    unreadable = [sized(call.encode("utf-16")), sized(b"x", b"Content-Encoding: gzip"), sized(f"[{call}]".encode())]
    unreadable.append(sized(b"\x1f\x9d", b"Content-Encoding: compress"))
    offered = sized(call.encode(), b"Connection: Upgrade", b"Upgrade: h2c")

    async def send_each(url):
        async with fleet_for(write, {key: url}) as fleet:
            for request in (offered, sized(gzip.compress(call.encode()), b"Content-Encoding: gzip"), *unreadable):
                trial, peer = await new_trial(fleet)
                async with fleet.network.proxy.admit(trial, [peer]) as session:
                    with suppress(h11.RemoteProtocolError):  # The stand-in can't read gzip.
                        status, *_ = await exchange(session.urls["peer"].rstrip("/") + "/", "POST", request)
                if request in unreadable:
                    assert (status, type(session.halted.result())) == (400, SetupError)
                assert len(calls(trial)) == (request not in unreadable)

    with serving(server) as url:
        asyncio.run(send_each(url))
