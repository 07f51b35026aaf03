"""What a provider publishes: an advert, a listing of agents, and a card for each. Strangers write them."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from windtunnel.core.base import Json

LISTING_PATH = "/.well-known/lad/agents"
CARD_PATH = "/.well-known/agent.json"
MAX_AGENTS = 100


@dataclass(frozen=True)
class Advert:
    org: str
    host: str
    port: int
    path: str = CARD_PATH
    realm: str = ""
    """The run that the agent belongs to. Empty if it is there for anyone."""


class Listed(BaseModel):
    name: str = Field(min_length=1)
    agent_card_url: str
    description: str | None = None
    capabilities_preview: list[str] | None = None


class Listing(BaseModel):
    version: str = Field(pattern=r"^1\.\d+$")
    network: Json = None
    """Its `ssid` and `realm`, as the provider tells them. Nothing rests on them."""
    agents: list[Listed] = Field(max_length=MAX_AGENTS)


class Skill(BaseModel):
    id: str
    name: str = ""
    description: str = ""
    tags: list[str] | None = None
    examples: list[str] | None = None


class Interface(BaseModel):
    url: str


class Card(BaseModel):
    """The part of an A2A card that consent rests on, in any version of A2A."""

    name: str = Field(min_length=1)
    description: str = ""
    skills: list[Skill] = Field(default_factory=list)
    url: str | None = None
    supported: list[Interface] = Field(default_factory=list, alias="supportedInterfaces")
    additional: list[Interface] = Field(default_factory=list, alias="additionalInterfaces")

    @property
    def endpoints(self) -> list[str]:
        """Everywhere that a message could be sent."""
        urls = [*(each.url for each in (*self.supported, *self.additional)), self.url]
        return list(dict.fromkeys(filter(None, urls)))
