"""What sets some runs apart from each other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from windtunnel.core.base import Json
from windtunnel.core.errors import SetupError
from windtunnel.core.text import as_text, clip
from windtunnel.runner.config.document import leaves
from windtunnel.runner.config.places import IN_PLACE
from windtunnel.runner.results.folder import RunFolder

Settings: TypeAlias = dict[str, str]

RUN = "run"
"""The setting that tells apart runs which are otherwise alike."""

_NO_BEARING = {"name", "repeats", "budget", "gates", "tracking", "host", "port", "choices"}
_CIRCUMSTANCES = {"faults", "scenario", "cases", "seed", "repeats", "concurrency"}
_LONGEST_VALUE = 48


def group_of(setting: str) -> str:
    return setting.lstrip("+~").partition(".")[0]


def is_circumstance(setting: str) -> bool:
    """Whether the setting is something that a system meets, and not something that its builder picks."""
    return group_of(setting) in _CIRCUMSTANCES


def spell(settings: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def config_of(run: RunFolder) -> dict[str, Json]:
    """A run that never began may have saved none."""
    try:
        return run.config()
    except SetupError:
        if run.trials_file.exists():
            raise
        return {}


def distinguish(runs: Sequence[RunFolder]) -> list[Settings]:
    """For each run, its value of every setting on which the runs differ. No two runs get the same values."""
    swept = [run.summary().swept for run in runs]
    one_sweep = all(swept) and len({run.path.parent for run in runs}) == 1
    values = swept if one_sweep else _from_configs(runs)
    keys = dict.fromkeys(key for each in values for key in each)
    varied = [key for key in keys if len({each.get(key) for each in values}) > 1]
    settings = [{key: each.get(key, "unset") for key in varied} for each in values]
    seen: Counter[str] = Counter()
    numbered = []
    for each in settings:
        seen[spell(each)] += 1
        numbered.append(each | {RUN: str(seen[spell(each)])})
    return numbered if len(seen) < len(runs) else settings


def _from_configs(runs: Sequence[RunFolder]) -> list[Settings]:
    """A group is one setting, however many of its keys differ."""
    configs = [config_of(run) for run in runs]
    choices = [run.summary().choices for run in runs]
    keys = dict.fromkeys(key for each in (*choices, *configs) for key in each if key not in _NO_BEARING)
    columns = {
        key: _names([each.get(key) for each in choices], [each.get(key) for each in configs], _given_names(runs, key))
        for key in keys
    }
    if "protocol" in columns:
        unused = (run.summary().conditions.protocol_unused for run in runs)
        columns["protocol"] = [
            "unused" if idle else name for name, idle in zip(columns["protocol"], unused, strict=True)
        ]
    scenarios = [each.get("scenario") for each in choices]
    if "servers" in columns and len(set(zip(scenarios, columns["servers"], strict=True))) == len(set(scenarios)):
        del columns["servers"]  # They only follow the scenario.
    return [{key: column[index] for key, column in columns.items()} for index in range(len(runs))]


def _given_names(runs: Sequence[RunFolder], group: str) -> list[list[str]]:
    """Each way in which the user has named the runs, the most specific first. A run with no such name has ''."""
    summaries = [run.summary() for run in runs]
    return [
        [",".join(label for key, label in each.swept.items() if group_of(key) == group) for each in summaries],
        [each.name for each in summaries],
        [each.experiment for each in summaries],
    ]


def _names(options: Sequence[str | None], values: Sequence[Json], given: Sequence[Sequence[str]]) -> list[str]:
    """Each value by the name of its option, with what tells it from other values of that option."""
    names: dict[int, str] = {}
    for option in dict.fromkeys(options):
        indexes = [index for index, each in enumerate(options) if each == option]
        own = _variants(option, [values[n] for n in indexes], [[each[n] for n in indexes] for each in given])
        names.update(zip(indexes, own, strict=True))
    return [names[index] for index in range(len(options))]


def _variants(option: str | None, values: Sequence[Json], given: Sequence[Sequence[str]]) -> list[str]:
    if option is None and not any(isinstance(value, dict) for value in values):
        return ["unset" if value is None else as_text(value) for value in values]
    flat = [_flat(value) for value in values]
    changes = [{key: leaf for key, leaf in own.items() if any(each.get(key) != leaf for each in flat)} for own in flat]
    spelled = [spell(each) for each in changes]
    if len(set(spelled)) == 1:
        return [option or "default"] * len(values)
    is_short = max(map(len, spelled)) <= _LONGEST_VALUE
    if is_short and option != IN_PLACE:
        names: Sequence[str] = spelled
    else:
        keys = dict.fromkeys(key for each in changes for key in each)
        by_one_key = ([clip(f"{key}={each.get(key, 'unset')}", _LONGEST_VALUE) for each in flat] for key in keys)
        numbered = [f"{clip(each, _LONGEST_VALUE)} #{spelled.index(each) + 1}" for each in spelled]
        ways = (*given, *([spelled] if is_short else ()), *by_one_key)
        names = next((way for way in ways if _tells_apart(way, spelled)), numbered)
    if option == IN_PLACE:
        return list(names)
    return [f"{option or ''}({name})" if name else option or "default" for name in names]


def _tells_apart(names: Sequence[str], values: Sequence[str]) -> bool:
    """Whether each value has one name, and each name one value."""
    return all(names) and len(set(names)) == len(set(values)) == len(set(zip(names, values, strict=True)))


def _flat(value: Json) -> dict[str, str]:
    return {".".join(path): leaf if isinstance(leaf, str) else repr(leaf) for path, leaf in leaves(value)}
