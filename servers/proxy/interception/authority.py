"""The run's certificate authority. Only the programs that the run starts trust it, and its key stays in memory."""

import ssl
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import certifi
import trustme

from windtunnel.core.processes.supervisor import temporary_folder


class Authority:
    def __init__(self) -> None:
        self._ca = trustme.CA(organization_name="Windtunnel", path_length=0)
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._bundles: dict[Path, Path] = {}
        self._stack = ExitStack()
        self.folder = self._stack.enter_context(temporary_folder())
        self.certificate = self.folder / "ca.pem"
        self.certificate.write_bytes(self._ca.cert_pem.bytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def bundle(self, trusted: Path | None) -> Path:
        """A file of our certificate and those in `trusted`, or else the system's. Untouched hosts need the others."""
        trusted = trusted or Path(ssl.get_default_verify_paths().cafile or certifi.where())
        if trusted not in self._bundles:
            certificates = self.certificate.read_bytes()
            with suppress(OSError):
                certificates += trusted.read_bytes()
            self._bundles[trusted] = self.folder / f"bundle-{len(self._bundles)}.pem"
            self._bundles[trusted].write_bytes(certificates)
        return self._bundles[trusted]

    def context_for(self, host: str) -> ssl.SSLContext:
        """Make the TLS context of `host`. It agrees to HTTP/2 only with a client that speaks nothing else."""
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1", "h2"])
            self._ca.issue_cert(host).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]

    def needs_http2(self, host: str, hello: bytes) -> bool:
        """Whether the client that began its TLS handshake with `hello` offers HTTP/2 alone, as gRPC's do."""
        if b"http/1.1" in hello:
            return False
        received = ssl.MemoryBIO()
        received.write(hello)
        handshake = self.context_for(host).wrap_bio(received, ssl.MemoryBIO(), server_side=True)
        with suppress(ssl.SSLError):
            handshake.do_handshake()
        return handshake.selected_alpn_protocol() == "h2"
