"""What reaches the real server, and what the proxy leaves alone."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.interception.support import operations, unchanged

POST = """
import os, ssl, urllib.request
def post(url, **options):
    try:
        return urllib.request.urlopen(url, b"{}", **options).status
    except OSError:
        return "failed"
"""
SIGNED = "/v1/a%2Fb/./%7e//x?b=2&a=%20+&a=1&flag"


@contextmanager
def serving(handle):
    """A TCP server that gives each connection to `handle`. Yields its port."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda connection, *_: handle(connection)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_a_signed_request_keeps_its_bytes_and_other_hosts_are_reached_and_named(run, vendor):
    source = f"""{POST}
import http.client
client = http.client.HTTPSConnection("api.shop.test", {vendor.port})
client.putrequest("DELETE", {SIGNED!r}, skip_host=True, skip_accept_encoding=True)
for name, value in [("Host", "API.shop.test"), ("X-B", "1,  2"), ("X-A", "3"), ("X-B", "4"), ("Content-Length", "0")]:
    client.putheader(name, value)
client.endheaders()
print(client.getresponse().status, post("{vendor.url()}/v2/beside"), post("{vendor.url("localhost")}/other"))
"""
    done = run(unchanged({"shop": {"http": f"{vendor.url()}/v1"}}, source, env={"SSL_CERT_FILE": vendor.ca}))
    [trial] = done.trials
    assert trial.answer == "200 200 200"
    assert vendor.targets == [SIGNED, "/v2/beside", "/other"]
    assert vendor.seen[0][1] == [
        *((b"host", b"API.shop.test"), (b"x-b", b"1,  2"), (b"x-a", b"3"), (b"x-b", b"4"), (b"content-length", b"0"))
    ]
    assert len(trial.calls) == 1
    assert f"also connected to api.shop.test:{vendor.port} and localhost:{vendor.port}" in " ".join(done.err.split())


def test_the_real_server_is_verified_as_the_agent_would_have(run, vendor):
    hosts = ("a.shop.test", "b.shop.test", "c.shop.test", "misnamed.test")
    source = f"""{POST}
unknown, own, lax, misnamed = {[vendor.url(host) for host in hosts]}
context = ssl.create_default_context(cafile={vendor.ca!r})
print(post(unknown), post(own + "/own", context=context), post(misnamed, context=context))
print(post(lax + "/lax", context=ssl._create_unverified_context()))
"""
    [trial] = run(unchanged({host.split(".")[0]: {"http": vendor.url(host)} for host in hosts}, source)).trials
    assert trial.answer.split() == ["failed", "200", "failed", "200"]
    assert vendor.targets == ["/own", "/lax"]
    assert "certificate verify failed" in trial.calls[0].error


@pytest.mark.slow
def test_the_users_outgoing_proxy_is_used(run, vendor):
    tunnels = []

    def proxy(client):
        tunnels.append(client.recv(4096).decode())
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", vendor.port)) as server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)
            server.shutdown(socket.SHUT_RDWR)

    def copy(source, sink):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                sink.sendall(chunk)

    hosts = ("api", "other", "exempt")
    source = f"{POST}\nprint(*(post(f'https://{{host}}.shop.test:{vendor.port}/{{host}}') for host in {hosts}))"
    with serving(proxy) as port:
        env = {"HTTPS_PROXY": f"http://ada:pw@127.0.0.1:{port}", "NO_PROXY": "exempt.shop.test"}
        [trial] = run(
            unchanged({"shop": {"http": vendor.url()}}, source, env=env | {"SSL_CERT_FILE": vendor.ca})
        ).trials
    assert (trial.answer, operations(trial)) == ("200 200 200", ["shop.POST /api"])
    assert [head.split()[1].partition(".")[0] for head in tunnels] == ["api", "other"]
    assert all("Basic YWRhOnB3" in head for head in tunnels)


@pytest.mark.slow
def test_trials_side_by_side_are_told_apart_and_a_lost_reply_is_no_proxy_error(run, vendor):
    source = f"""
import os, requests
session = requests.Session()
session.mount("https://", requests.adapters.HTTPAdapter(max_retries=3))
try:
    session.post("{vendor.url()}/charges", json={{"trial": os.environ["WINDTUNNEL_TRIAL"]}})
except requests.RequestException as error:
    print(type(error).__name__)
"""
    servers, env = {"shop": {"http": vendor.url()}}, {"REQUESTS_CA_BUNDLE": vendor.ca}
    trials = run(unchanged(servers, source, {"kind": "lost_reply"}, env=env, repeats=2, concurrency=2)).trials
    assert [trial.answer for trial in trials] == ["ConnectionError"] * 2
    assert all([call.arguments for call in each.calls] == [{"trial": each.request_id}] for each in trials)
    assert len(vendor.seen) == 2
