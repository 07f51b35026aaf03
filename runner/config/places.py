"""Where the shipped config is, and the names of its groups."""

from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"

GROUPS = ("scenario", "servers", "architecture", "registry", "protocol", "model", "faults", "recovery")
SUFFIXES = (".yaml", ".yml")
IN_PLACE = "custom"
"""The option of a group that an experiment defines in place and does not name."""


def options_in(*folders: Path) -> dict[str, Path]:
    """The YAML files in some folders, by name. An earlier folder wins."""
    files = (path for folder in reversed(folders) for path in sorted(folder.glob("*")) if path.suffix in SUFFIXES)
    return {path.stem: path for path in files}


def is_shipped(path: Path) -> bool:
    return any(path.resolve().is_relative_to(folder) for folder in (CONF, EXPERIMENTS))
