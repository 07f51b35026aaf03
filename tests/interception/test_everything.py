"""A tap that takes every connection, as `record` and playback have."""

import asyncio
import socket
import sys

import pytest
from websockets.asyncio.server import serve

from tests.interception.test_passing_on import serving
from windtunnel.core.wire.client import Http
from windtunnel.core.wire.messages import Response
from windtunnel.servers.proxy.interception.authority import Authority
from windtunnel.servers.proxy.interception.scope import Scope
from windtunnel.servers.proxy.interception.tap import Tap
from windtunnel.servers.proxy.ports import Route

AGENT = """
import http.server, os, socket, ssl, sys, threading, urllib.request
from websockets.sync.client import connect
web_socket, echo, greeter, dead, grpc = map(int, sys.argv[1:])

def talk(port, first=b""):
    with socket.create_connection(("localhost", port)) as client:
        client.sendall(first)
        return client.recv(99).decode()

def over_web_socket():
    with connect(f"ws://feed.shop.test:{web_socket}") as feed:
        feed.send("ping")
        return feed.recv()

def over_http2():
    context = ssl.create_default_context()
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection(("rpc.shop.test", grpc)), server_hostname="rpc.shop.test") as tls:
        return dict(each[0] for each in tls.getpeercert()["issuer"])["organizationName"].split()[0]

def own_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return urllib.request.urlopen(f"http://localhost:{server.server_port}").status

def by_own_proxy():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"https": "http://proxy.test:3128"}))
    return opener.open("https://api.shop.test/proxied").status

to_databases = lambda: talk(echo, b"*1\\r\\n"), lambda: talk(greeter)
for each in (over_web_socket, over_http2, *to_databases, own_server, by_own_proxy):
    try:
        print(str(each()).strip() or "refused")
    except Exception:
        print("refused")
print(socket.socket().connect_ex(("127.0.0.1", dead)) != 0)
"""


@pytest.mark.parametrize("is_offline", [False, True])
@pytest.mark.slow
def test_what_cannot_be_read_is_named_and_passed_on_unless_offline(vendor, monkeypatch, is_offline):
    monkeypatch.setattr("windtunnel.servers.proxy.interception.tap.REFUSAL_SECONDS", 1)
    requests, refused = [], set()

    async def front(exchange, _):
        requests.append((exchange.request.base_url + exchange.request.path, dict(exchange.request.egress.proxies)))
        await exchange.send(Response(201))

    async def pong(feed):
        await feed.send(await feed.recv())

    async def watch(*ports):
        env = {"SSL_CERT_FILE": vendor.ca}
        scope = Scope(takes_all=True, is_offline=is_offline, on_refusal=lambda address, _: refused.add(address))
        with Authority() as authority:
            tap = Tap(authority, env, Http(), scope, choose=lambda _: Route("all", "", front, None))
            async with tap, serve(pong, "127.0.0.1", 0) as feed:
                ports = (feed.sockets[0].getsockname()[1], *ports)
                words = [sys.executable, "-c", AGENT, *map(str, ports)]
                agent = await asyncio.create_subprocess_exec(*words, env=env | tap.variables, stdout=-1)
                said, _ = await agent.communicate()
            assert not any(b"PRIVATE KEY" in file.read_bytes() for file in authority.folder.iterdir())
        return ports[0], said.decode().split(), tap.unseen

    with (
        serving(lambda client: client.sendall(client.recv(99))) as echo,
        serving(lambda client: client.sendall(b"hello")) as greeter,
        socket.socket() as dead,
    ):
        dead.bind(("127.0.0.1", 0))
        feed, said, unseen = asyncio.run(watch(echo, greeter, dead.getsockname()[1], vendor.port))
    assert unseen == {
        f"feed.shop.test:{feed}": "WebSocket",
        f"rpc.shop.test:{vendor.port}": "gRPC",
        f"localhost:{echo}": "TCP",
        f"localhost:{greeter}": "TCP",
    }
    if is_offline:
        assert (said[:6], refused) == ([*["refused"] * 4, "200", "201"], unseen.keys())
    else:
        assert (said, refused) == (["ping", "trustme", "*1", "hello", "200", "201", "True"], set())
    proxy = "http://proxy.test:3128"
    assert requests == [("https://api.shop.test/proxied", {"http": proxy, "https": proxy})]
