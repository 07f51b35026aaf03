"""How a program's requests leave its machine: through which outgoing proxy, and trusting which certificates."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self
from urllib.request import getproxies, proxy_bypass, proxy_bypass_environment  # type: ignore[attr-defined]

import certifi
import httpx2
from yarl import URL

from windtunnel.core.link import is_loopback

CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
)
"""Each names a file of the certificates that some clients trust."""


@dataclass(frozen=True)
class Egress:
    """With no fields given, it is that of this process."""

    proxies: tuple[tuple[str, str], ...] = ()
    """By scheme, with the exceptions under `no`."""
    trusted: tuple[str, ...] = ()
    """Files and folders of certificates, besides the usual ones."""
    certificates: str = ""
    """More of them, as PEM."""
    verifies: bool = True

    @classmethod
    def of(cls, env: Mapping[str, str], cwd: str | None = None) -> Self:
        """That of a program with this environment. A variable in lower case wins, as it does in curl."""
        proxies = {name.lower()[:-6]: env[name] for name in sorted(env) if name.lower().endswith("_proxy")}
        trusted = (str(Path(cwd or "", env[name])) for name in (*CA_VARIABLES, "SSL_CERT_DIR") if env.get(name))
        return cls(tuple(each for each in proxies.items() if each[1]), tuple(dict.fromkeys(trusted)))

    def proxy_for(self, url: URL) -> URL | None:
        proxies, place = getproxies() | dict(self.proxies), f"{url.host}:{url.port}"
        named = proxies.get(url.scheme) or proxies.get("all")
        if not named or is_loopback(url.host or ""):
            return None
        if proxy_bypass_environment(place, proxies) if self.proxies else proxy_bypass(place):
            return None
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme not in ("http", "https"):
            raise ValueError(
                f"the environment names a {proxy.scheme} proxy, and only http and https proxies can be used"
            )
        return proxy

    @property
    def tls(self) -> ssl.SSLContext:
        own = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        return _context(self.trusted, self.certificates, self.verifies, own)


@cache
def _context(trusted: tuple[str, ...], certificates: str, verifies: bool, own: object) -> ssl.SSLContext:
    """It is slow to make, and the pool keeps the connections of each context apart.

    `own` is only a key for the cache: the context reads these variables itself, and they may change between runs.
    """
    if not (verifies and (trusted or certificates)):
        return httpx2.create_ssl_context(verify=verifies)
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Few clients are as strict, and many a company's CA would fail.
    for path in (certifi.where(), *trusted):
        with suppress(OSError):  # The program trusts nothing from a file that it can't read, either.
            context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))
    with suppress(OSError, ValueError):
        context.load_verify_locations(cadata=certificates)
    return context
