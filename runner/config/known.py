"""Writing `known` into an experiment file, and leaving the rest of the file as the user wrote it."""

import codecs
import math
from collections.abc import Sequence
from pathlib import Path

import yaml

from windtunnel.core.errors import SetupError
from windtunnel.runner.config import trust
from windtunnel.runner.config.document import MAX_BYTES, read_bytes, read_text
from windtunnel.runner.config.files import escape_all


def write_known(file: Path, entries: Sequence[str]) -> None:
    before, text = read_bytes(file), read_text(file, MAX_BYTES)
    newline = next((each for each in ("\r\n", "\r") if each in text), "\n")
    text, entries = text.replace(newline, "\n"), escape_all(list(entries))
    try:
        edited = _with_known(text, list(entries))
        is_faithful = yaml.safe_load(edited) == yaml.safe_load(text) | {"known": entries}
    except (yaml.YAMLError, IndexError):
        is_faithful = False
    if not is_faithful:
        lines = yaml.safe_dump({"known": entries}, width=math.inf, allow_unicode=True)
        raise SetupError(f"{file} is laid out in a way that --accept can't edit, and is unchanged. It needs:\n{lines}")
    content = edited.replace("\n", newline).encode()
    try:
        file.write_bytes(content := codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + content)
    except OSError as error:
        raise SetupError(f"{file} can't be written: {error.strerror}.") from None
    if trust.is_remembered(before):  # `known` starts nothing, so the user's consent still holds.
        trust.remember(content)


def _with_known(text: str, entries: list[str]) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)
    key, value = next(((key, value) for key, value in root.value if key.value == "known"), (None, None))
    if root.flow_style:
        listing = '"known": ' + yaml.safe_dump(entries, default_flow_style=True, default_style='"', width=math.inf)
        if key and value:
            return text[: key.start_mark.index] + listing.strip() + text[value.end_mark.index :]
        return f"{text[: root.start_mark.index + 1]}{listing.strip()}, {text[root.start_mark.index + 1 :]}"

    lines, indent = text.split("\n"), " " * root.start_mark.column
    comments: dict[str, str] = {}
    """Those beside each entry that stays, since they may say why it was accepted."""
    if key and value:
        is_block = isinstance(value, yaml.SequenceNode) and not value.flow_style
        first, last = key.start_mark.line, (value.value[-1] if is_block else value).end_mark.line
        comments = {each.value: _rest(lines, each) for each in value.value} if is_block else {}
        comment = _rest(lines, key if is_block else value).removeprefix(":")
    else:
        last = max(n for n, line in enumerate(lines) if line.strip() and line.rstrip() != "...")
        first, comment = last + 1, ""
    items = (yaml.safe_dump([each], width=math.inf, allow_unicode=True).strip() for each in entries)
    listed = [f"{indent}  {item}{comments.get(each, '')}" for item, each in zip(items, entries, strict=True)]
    lines[first : last + 1] = [f"{indent}known:{'' if entries else ' []'}{comment}", *listed]
    return "\n".join(lines).removesuffix("\n") + "\n"


def _rest(lines: list[str], node: yaml.Node) -> str:
    """What follows the node on its last line."""
    return lines[node.end_mark.line][node.end_mark.column :]
