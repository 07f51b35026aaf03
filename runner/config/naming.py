"""A run's name, which says what sets it apart: from the others in its sweep, or else from the defaults."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from windtunnel.core.base import Json
from windtunnel.runner.config.document import read
from windtunnel.runner.config.model import RunConfig
from windtunnel.runner.config.places import CONF, GROUPS, IN_PLACE
from windtunnel.runner.config.settings import Setting

LONGEST_VALUE = 30
LONGEST_NAME = 80

_NO_BEARING = ("name", "tracking", "gates", "known", "budget", "host", "port", "serve", "hydra")


def run_name(config: RunConfig, choices: Mapping[str, str], cell: Sequence[Setting], swept: Mapping[str, str]) -> str:
    if len(swept) == 1:
        [(key, label)] = swept.items()  # An option's name speaks for itself, and a number does not.
        return f"{key.rpartition('.')[2]}={label}" if re.fullmatch(r"[-\d.]+|true|false|null", label) else label
    if swept:
        return " ".join(f"{key}={label}" for key, label in swept.items())
    return _with_settings(" ".join([choices["scenario"], *_options(config, choices)]), cell)


def unswept_settings(cell: Sequence[Setting], swept: Mapping[str, str]) -> str:
    """What tells a sweep's run from the same arm of another sweep."""
    return _with_settings("", [each for each in cell if each.key not in swept]).strip() if swept else ""


def _with_settings(name: str, cell: Sequence[Setting]) -> str:
    left_out = 0
    for setting in _settings(sorted(cell, key=lambda each: each.key != "seed")):  # A long name must not lose its seed.
        if len(name) + len(setting) < LONGEST_NAME:
            name += f" {setting}"
        else:
            left_out += 1
    return f"{name} +{left_out} more" if left_out else name


def _options(config: RunConfig, choices: Mapping[str, str]) -> Iterator[str]:
    picks = (each for each in _defaults()["defaults"] if isinstance(each, dict))
    usual = {group: [name] for pick in picks for group, name in pick.items()}
    usual |= {"scenario": [choices["scenario"]], "servers": [choices["scenario"], IN_PLACE, "none"]}
    names = dict(choices)
    if names["faults"] == IN_PLACE:
        names["faults"] = "+".join(dict.fromkeys(rule.kind for rule in config.faults.rules)) or "none"
    return (f"{group}={names[group]}" for group in GROUPS if names[group] not in usual[group])


def _settings(cell: Sequence[Setting]) -> Iterator[str]:
    for each in cell:
        has_bearing = each.key not in GROUPS and each.group.partition("/")[0] not in _NO_BEARING
        if has_bearing and each.value != _defaults().get(each.key, ...):
            is_short = len(each.label) <= LONGEST_VALUE
            yield f"{each.key}={each.label if is_short else '…'}"


@cache
def _defaults() -> dict[str, Json]:
    return read(CONF / "config.yaml").data
