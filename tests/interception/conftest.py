import socket
from dataclasses import dataclass, field

import pytest
import trustme

from tests.support.listening import listening


@dataclass
class Vendor:
    """An API on HTTPS under any `.test` name, which only this process can resolve, and on plain HTTP too."""

    ca: str
    seen: list = field(default_factory=list)
    port: int = 0
    plain: str = ""

    def url(self, host="api.shop.test"):
        return f"https://{host}:{self.port}"

    @property
    def targets(self):
        return [target for target, _, _ in self.seen]

    async def app(self, scope, receive, send):
        target = scope["raw_path"].decode() + (f"?{scope['query_string'].decode()}" if scope["query_string"] else "")
        self.seen.append((target, scope["headers"], (await receive())["body"]))
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
        await send({"type": "http.response.body", "body": b'{"id": "ch_1"}'})


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    look_up = socket.getaddrinfo

    def known(host, *rest, **options):
        return look_up("127.0.0.1" if str(host).endswith(".test") else host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", known)
    ca, vendor = trustme.CA(), Vendor(str(tmp_path / "vendor-ca.pem"))
    ca.cert_pem.write_to_path(vendor.ca)
    pem = tmp_path / "vendor.pem"
    ca.issue_cert("*.shop.test", "localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    options = {"lifespan": "off", "interface": "asgi3"}
    with listening(vendor.app, ssl_certfile=str(pem), **options) as url, listening(vendor.app, **options) as plain:
        vendor.port, vendor.plain = int(url.rpartition(":")[2]), plain
        yield vendor
