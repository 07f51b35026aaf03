"""Reading what an A2A agent sends: its answer, told apart from its thoughts and put together from its chunks."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from windtunnel.components.protocols.a2a.data import restore
from windtunnel.components.protocols.mending import value_in
from windtunnel.core.base import Json
from windtunnel.core.reply import Part, Reply
from windtunnel.core.text import as_object, as_text

_THOUGHT_KEY = re.compile(r"(\w+_)?thought")
_TYPE_KEY = re.compile(r"(\w+_)?type")
_OWN_WORK = ("function_call", "function_response", "executable_code", "code_execution_result")
"""With `adk_thought`, how Google's ADK marks what is not the answer. Those that follow it change only the prefix."""
_NO_DATA = object()


@dataclass(frozen=True)
class _Piece:
    part: Part
    is_thought: bool
    data: Json = _NO_DATA
    is_chunk: bool = False


@dataclass
class Task:
    """As far as it is known. A reply that is only a message is a task that has completed with that message."""

    id: Json = None
    state: str = ""
    said: dict[str, Json] = field(default_factory=dict)
    """The message in its status."""
    artifacts: list[dict[str, Json]] = field(default_factory=list)
    history: list[dict[str, Json]] = field(default_factory=list)

    def add_artifact(self, artifact: dict[str, Json], *, appends: bool) -> None:
        """An update with a known id replaces that artifact, unless it `appends` to it."""
        for index, known in enumerate(self.artifacts):
            if known.get("artifactId") == artifact.get("artifactId") and (appends or known.get("artifactId")):
                if appends:
                    known["parts"] += artifact["parts"]
                else:
                    self.artifacts[index] = artifact
                return
        self.artifacts.append(artifact)


def read_task(task: Task, schema: Json) -> tuple[Json, Reply]:
    """The value for plans and checks, and the whole reply."""
    sections = _sections(task, schema)
    parts = tuple(_shown(piece) for section in sections for holder in section for piece in holder)
    for section in sections:
        answers = ([piece for piece in holder if not piece.is_thought] for holder in section)
        if holders := [*filter(None, answers)]:
            return _value(holders), Reply(parts)
    return "", Reply(parts)


def _sections(task: Task, schema: Json) -> list[list[list[_Piece]]]:
    """The artifacts, then the closing message. The first section that holds more than thoughts is the answer."""
    runs = groupby(task.artifacts, lambda artifact: artifact.get("artifactId") or object())
    made, said = [[*_artifact_pieces([*same], schema)] for _, same in runs], _pieces(task.said, schema)
    if task.state != "completed":
        return [[said], made]
    in_artifacts = [piece for artifact in made for piece in artifact]
    sections = [made, [[piece for piece in said if piece.part not in [each.part for each in in_artifacts]]]]
    if all(piece.is_thought for piece in (*in_artifacts, *said)):
        agents = (each for each in reversed(task.history) if str(each.get("role")).lower().endswith("agent"))
        earlier = (_pieces(each, schema) for each in agents)
        sections.append([next((each for each in earlier if not all(piece.is_thought for piece in each)), [])])
    return sections


def _pieces(holder: dict[str, Json], schema: Json) -> list[_Piece]:
    return [_piece(part, holder, schema) for part in holder.get("parts", ())]


def _artifact_pieces(same: Sequence[dict[str, Json]], schema: Json) -> Iterator[_Piece]:
    """An agent that streams appends to its artifact, which is then stored as one text part for each chunk."""
    pieces = (piece for artifact in same for piece in _pieces(artifact, schema))
    for (is_chunk, is_thought), group in groupby(pieces, lambda piece: (piece.is_chunk, piece.is_thought)):
        run = list(group)
        texts = [piece.part.text for piece in run]
        yield from [_Piece(Part("".join(texts)), is_thought)] if is_chunk and not _stand_alone(texts) else run


def _stand_alone(texts: Sequence[str]) -> bool:
    """Nothing marks a chunk. But chunks keep their spaces, so whole sentences with none between are not chunks."""
    if all(isinstance(value_in(text), dict | list) for text in texts):
        return True
    return all(first.endswith((".", "!", "?")) and second[:1].isupper() for first, second in pairwise(texts))


def _piece(part: dict[str, Json], holder: dict[str, Json], schema: Json) -> _Piece:
    is_thought = any(
        (value is True and _THOUGHT_KEY.fullmatch(key)) or (value in _OWN_WORK and _TYPE_KEY.fullmatch(key))
        for each in (part, holder)
        for key, value in as_object(each.get("metadata")).items()
    )
    if part.get("text") is not None:
        return _Piece(Part(as_text(part["text"])), is_thought, is_chunk=True)
    if "data" in part:
        data = restore(part["data"], schema)
        return _Piece(Part(as_text(data)), is_thought, data)
    name, media_type, url, raw = (as_text(part.get(key) or "") for key in ("filename", "mediaType", "url", "raw"))
    note = f"[{' '.join(filter(None, ['file', name, media_type, url]))}]"
    return _Piece(Part(note, media_type or None, raw or None), is_thought)


def _shown(piece: _Piece) -> Part:
    part = piece.part
    if part.data and re.match(r"text/|application/json", part.media_type or ""):
        with suppress(ValueError):
            part = Part(f"{part.text}\n{base64.b64decode(part.data).decode(errors='replace')}")
    return Part(f"[thought, not part of the answer] {part.text}") if piece.is_thought else part


def _value(holders: Sequence[Sequence[_Piece]]) -> Json:
    """Texts are joined. Where there is data, each artifact gives its data or else its text, and several give a list."""
    if all(piece.data is _NO_DATA for pieces in holders for piece in pieces):
        return value_in("\n".join(piece.part.text for pieces in holders for piece in pieces))
    data = ([piece.data for piece in pieces if piece.data is not _NO_DATA] for pieces in holders)
    values = [value for pieces, each in zip(holders, data, strict=True) for value in each or [_value([pieces])]]
    return values[0] if len(values) == 1 else values


def status_text(task: Task) -> str:
    """Why a task stopped, or what it asks."""
    return "\n".join(piece.part.text for piece in _pieces(task.said, None) if not piece.is_thought)
