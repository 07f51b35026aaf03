"""`--live`: a config in which some of what a recording holds is really called."""

from collections.abc import Collection
from dataclasses import replace

from windtunnel.components.architectures.external import External
from windtunnel.core.errors import SetupError, suggestion
from windtunnel.runner.config import env_file
from windtunnel.runner.config.model import RunConfig


def with_live(config: RunConfig, names: Collection[str]) -> RunConfig:
    """`names` are servers, or `model`."""
    assert config.recording
    for name in sorted({*names} - (known := {"model", *config.servers})):
        raise SetupError(f"--live takes `model` or a server's name, not '{name}'. {suggestion(name, known)}")
    variables = config.architecture.env if names and isinstance(config.architecture, External) else {}
    credentials = {name: value.strip() for name in variables if (value := env_file.look_up(name))}
    live = replace(config.recording, live=frozenset(names), credentials=credentials, budget=config.budget)
    return config.model_copy(update={"recording": live})
