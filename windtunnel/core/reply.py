"""A server's reply as it was sent, for a model or an outside agent. Plans and checks read one value drawn from it."""

from dataclasses import dataclass

from windtunnel.core.base import Json


@dataclass(frozen=True)
class Part:
    text: str
    """For an image, a sound or a file, a short note of what it is."""
    media_type: str | None = None
    data: str | None = None
    """Its bytes in base64, for a model that can take them."""


@dataclass(frozen=True)
class Reply:
    parts: tuple[Part, ...]
    """All that the server sent, in order."""
    mcp_result: Json = None
    """From an MCP server, its CallToolResult."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)
