"""Where an official registry is. It stands apart from the link, which is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from windtunnel.core.link import Address


@dataclass(frozen=True)
class RegistryAddress(Address):
    versions: Mapping[str, str] = field(default_factory=dict)
    """The version to take of a server, by its name. By default the latest."""
