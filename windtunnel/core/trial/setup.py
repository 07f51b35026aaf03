"""The settings that a trial runs under: its servers, planner, faults, recovery and limits."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, InstanceOf, field_validator

from windtunnel.core.base import Component, Count, Seconds
from windtunnel.core.faults.rules import RESERVED_NAMES, Faults, Rule
from windtunnel.core.link import Address
from windtunnel.core.model import LanguageModel, Model
from windtunnel.core.planner import Planner
from windtunnel.core.settings import risk
from windtunnel.core.settings.prompt import Prompt
from windtunnel.core.settings.recording import RecordingFile
from windtunnel.core.settings.recovery import Recovery
from windtunnel.core.settings.server import Server


def is_service_name(name: str) -> bool:
    """A dot would end the service in `service.operation`, and a fault's glob would read the wildcards."""
    return bool(name) and not set(name) & set(".*?[]") and name not in RESERVED_NAMES


def _is_host_and_port(text: str) -> str:
    if not ((found := re.fullmatch(r"(?:[\w.-]+|\[[\da-f:]+\]):(\d+)", text)) and 0 < int(found[1]) < 2**16):
        raise ValueError("give a host and a port, such as 127.0.0.1:5432")
    return text


class Limits(Component):
    """For one trial. Reaching one fails it."""

    turns: Count = 30
    """Of the agent's planner, for each of the user's messages."""
    exchanges: Count = 20
    """Messages from the user."""
    seconds: Seconds = 300
    tokens: Count | None = None


class Setup(Component):
    """What a trial runs under. Every process of a run has the same copy."""

    seed: int = Field(0, strict=True)
    """Decides which faults fire."""
    scenario: Prompt
    servers: dict[str, Server]
    model: InstanceOf[Planner]
    faults: Faults
    recovery: Recovery
    limits: Limits = Limits()
    recording: Annotated[RecordingFile | None, risk.FILE] = None
    """A file that `record` wrote. The servers and the model are played back from it."""
    isolate: bool = True
    """Whether a command that runs under a recording is isolated. Only the command line can turn that off."""
    passed: Annotated[list[Annotated[str, AfterValidator(_is_host_and_port)]], risk.ADDRESS] = Field([], alias="pass")
    """Each is a `host:port` that a command really reaches, also under a recording, such as a database's."""

    @property
    def is_isolated(self) -> bool:
        return bool(self.recording) and self.isolate

    @property
    def language_model(self) -> LanguageModel | None:
        """The planner, if it consults a language model."""
        return self.model if isinstance(self.model, LanguageModel) else None

    @property
    def outside_model(self) -> Model | None:
        """The planner, if the proxy can serve it to an outside agent as that agent's model."""
        return self.model if isinstance(self.model, Model) else None

    def model_endpoint(self) -> Address | None:
        """Where our own agent loop reaches the language model. It raises `SetupError` if the model's key is missing."""
        return self.language_model.endpoint() if self.language_model else None

    def hosted_servers(self) -> dict[str, Server]:
        """The servers whose code the run itself serves."""
        return {name: server for name, server in self.servers.items() if server.hosted}

    def plays_back(self, name: str) -> bool:
        """Whether a recording answers for this server, whose replies then show nothing of what it did."""
        server = self.servers.get(name)
        return bool(
            self.recording and name not in self.recording.live and server and server.location and not server.command
        )

    def takes_turns(self) -> bool:
        """Whether trials must run one at a time."""
        return any(server.reset and not server.fresh for server in self.servers.values()) or bool(self.listening())

    def listening(self) -> dict[str, int]:
        """The ports that the proxy takes, by server, and under `model` the model's."""
        ports = {name: server.listen for name, server in self.servers.items()}
        ports["model"] = self.outside_model.proxy_port() if self.outside_model else None
        return {name: port for name, port in ports.items() if port}

    def touches_other_trials(self, rule: Rule) -> bool:
        """Whether its fault could harm another trial that is using the same server."""
        service = (rule.target or "*").partition(".")[0]
        struck = [self.servers[service]] if service in self.servers else self.servers.values()
        is_own = service not in RESERVED_NAMES and all(server.fresh for server in struck)
        return rule.fault.touches_other_trials and not is_own

    @field_validator("servers")
    @classmethod
    def _have_usable_names(cls, servers: dict[str, Server]) -> dict[str, Server]:
        for name in servers:
            if not is_service_name(name):
                raise ValueError(f"a server can't be named '{name}': no dots or wildcards, and not registry or model")
        return servers
