"""From a registry's entry to an address. It can name a configured server or a URL, but never a command to run."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from windtunnel.components.protocols import OFFICIAL_REGISTRY
from windtunnel.components.registry import describes, remotes_in
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.link import Address
from windtunnel.core.network import Directory
from windtunnel.core.trial.setup import Setup, is_service_name

Consent: TypeAlias = Literal["started", "all"] | list[str]


@dataclass(frozen=True)
class Addresses:
    setup: Setup
    directory: Directory
    consent: Consent | None

    @property
    def is_official(self) -> bool:
        return bool(self.directory.registry and self.directory.registry.transport == OFFICIAL_REGISTRY)

    def listed_name(self, service: str) -> str:
        return self.directory.listed_as.get(service, service)

    def service_name(self, listed: str, entry: Json = None) -> str:
        """The name under which the run knows a listed server."""
        known = {name: service for service, name in self.directory.listed_as.items()}
        if listed in known or listed in self.directory.services:
            return known.get(listed, listed)
        described = (name for name, server in self.setup.servers.items() if describes(entry, server))
        return next(described, listed if is_service_name(listed) else re.sub(r"\W", "_", listed) + "_")

    def address(self, listed: str, entry: Json) -> Address:
        """Raises `Failure`, with the reason, if the server is not to be used."""
        name, remotes = self.service_name(listed, entry), list(remotes_in(entry))
        known = self.directory.services.get(name)
        if known and not (remotes and all(url.rstrip("/") != known.url.rstrip("/") for _, url in remotes)):
            return known
        if not remotes:
            raise Failure("denied", "it has no URL, and what a registry lists is never run. Configure it in `servers`")
        if not self._consents(listed):
            if known:
                return known
            raise Failure("denied", f"there is no consent to use it. Add '{listed}' to architecture.consent")
        transport, url = remotes[0]
        if self.is_official:
            from windtunnel.components.protocols.lad.fetching import check_destination  # It is slow to import.

            assert self.directory.registry
            check_destination(url, self.directory.registry.url, allow_http=False)
        return Address(name, transport, url)

    def _consents(self, listed: str) -> bool:
        consent = ("started" if self.is_official else "all") if self.consent is None else self.consent
        is_hosted = bool(self.directory.registry and self.directory.registry.hosted)
        return is_hosted or consent == "all" or (isinstance(consent, list) and listed in consent)
