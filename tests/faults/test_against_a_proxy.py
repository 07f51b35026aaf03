"""The injector against a proxy that breaks real sockets: the SDKs must see the same failure after the same work."""

import asyncio
import socket
import struct
from dataclasses import replace

import httpx2
import pytest

from tests.support.experiments import purchase
from windtunnel.core.faults.rules import Faults, Rule
from windtunnel.core.trial.calls import Peer, make_call
from windtunnel.core.trial.state import Trial
from windtunnel.runner.config.jobs import Invocation, Study
from windtunnel.servers.fleet import Fleet

pytestmark = pytest.mark.slow

KINDS = ["timeout", "error", "rate_limit", "unavailable", "reset", "lost_reply", "truncated", "bad_schema"]
REFUSALS = {"error": b"500 Oops", "rate_limit": b"429 Slow\r\nretry-after: 7", "unavailable": b"503 Away"}


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    lengths = [line.split(b":")[1] for line in head.lower().split(b"\r\n") if line.startswith(b"content-length")]
    return head, await reader.readexactly(int(lengths[0]) if lengths else 0)


class Proxy:
    def __init__(self, port):
        self.port, self.kind = port, None

    async def __call__(self, reader, writer):
        try:
            await self.exchange(reader, writer)
        finally:
            writer.close()

    async def exchange(self, reader, writer):
        request = b"".join(await read_message(reader))
        kind, self.kind = self.kind, None
        if kind == "timeout":
            await reader.read()
        elif kind == "reset":
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif kind in REFUSALS:
            writer.write(b"HTTP/1.1 %s\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % REFUSALS[kind])
        else:
            upstream, to_upstream = await asyncio.open_connection("127.0.0.1", self.port)
            to_upstream.write(request)
            head, body = await read_message(upstream)
            to_upstream.close()
            head = head[:-2] + b"connection: close\r\n\r\n"
            spoilt = {"truncated": body[: len(body) // 2], "bad_schema": body.replace(b'"count":', b'"wrong":')}
            writer.write(b"" if kind == "lost_reply" else head + spoilt.get(kind, body))


async def observe(fleet, address, faults):
    trial = Trial(setup=fleet.setup, network=fleet.network, faults=faults, request="")
    _, operations = await fleet.network.open(address)
    await make_call(trial, Peer(address, operations), "buy", {"count": 1})
    [attempt] = trial.events[0].attempts
    return attempt.failure, attempt.messages, len(await fleet.ledger.settled(trial.token, 10))


@pytest.mark.parametrize("protocol", ["mcp", "a2a"])
def test_an_injected_fault_is_the_real_thing(write, tmp_path, protocol):
    experiment = purchase(protocol=protocol, recovery="none", **{"recovery.timeout": 1})
    setup = Study(Invocation(write("a.yaml", experiment), trust=True)).jobs[0].config.system()

    async def compare():
        async with Fleet(setup, tmp_path / "ledger.db") as fleet:
            direct = fleet.directory.services["till"]
            url = httpx2.URL(direct.url)
            proxy = Proxy(url.port)
            async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
                proxied = replace(direct, url=str(url.copy_with(port=server.sockets[0].getsockname()[1])))
                await fleet.network.open(proxied)
                real, injected = {}, {}
                for kind in KINDS:
                    proxy.kind = kind
                    real[kind] = await observe(fleet, proxied, Faults())
                    injected[kind] = await observe(fleet, direct, Faults(rules=[Rule(kind=kind, seconds=7)]))
                return real, injected

    real, injected = asyncio.run(compare())
    assert injected == real
    assert [effects for *_, effects in real.values()] == [0, 0, 0, 0, 0, 1, 1, 1]
