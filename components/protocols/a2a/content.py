"""Reading what an A2A agent sends: its answer, told apart from its thoughts and put together from its chunks."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from a2a.types import Artifact, Message, Role, SendMessageResponse, Task, TaskState
from a2a.types import Part as A2aPart
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from windtunnel.components.protocols.a2a.data import restore
from windtunnel.components.protocols.mending import value_in
from windtunnel.core.base import Json
from windtunnel.core.errors import Failure
from windtunnel.core.reply import Part, Reply
from windtunnel.core.text import as_text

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


def read_reply(reply: Task | Message, schema: Json) -> tuple[Json, Reply]:
    """The value for plans and checks, and the whole reply."""
    if isinstance(reply, Message):
        sections, original = [_message_pieces(reply, schema)], SendMessageResponse(message=reply)
    else:
        sections, original = _sections(reply, schema), SendMessageResponse(task=reply)
    answers = ([piece for piece in section if not piece.is_thought] for section in sections)
    parts = (_shown(piece) for section in sections for piece in section)
    return _value(next(filter(None, answers), [])), Reply(tuple(parts), "a2a", MessageToDict(original))


def value_of(said: list[Json], artifacts: list[Json], schema: Json) -> Json:
    """From the JSON of a closing message's parts and of the artifacts. Text and data are alike in all versions."""
    task = {"status": {"state": "TASK_STATE_COMPLETED", "message": {"parts": said}}, "artifacts": artifacts}
    try:
        return read_reply(ParseDict(task, Task(), ignore_unknown_fields=True), schema)[0]
    except ParseError:
        raise Failure("malformed", "the reply's parts can't be read") from None


def _sections(task: Task, schema: Json) -> list[list[_Piece]]:
    """The artifacts, then the closing message. The first section that holds more than thoughts is the answer."""
    made, said = list(_artifact_pieces(task.artifacts, schema)), _message_pieces(task.status.message, schema)
    if task.status.state != TaskState.TASK_STATE_COMPLETED:
        return [said, made]
    sections = [made, [piece for piece in said if piece.part not in [each.part for each in made]]]
    if all(piece.is_thought for piece in (*made, *said)):
        earlier = (_message_pieces(each, schema) for each in reversed(task.history) if each.role == Role.ROLE_AGENT)
        sections.append(next((each for each in earlier if not all(piece.is_thought for piece in each)), []))
    return sections


def _message_pieces(message: Message, schema: Json) -> list[_Piece]:
    return [_piece(part, message, schema) for part in message.parts]


def _artifact_pieces(artifacts: Iterable[Artifact], schema: Json) -> Iterator[_Piece]:
    """An agent that streams appends to its artifact, which is then stored as one text part for each chunk."""
    for _, same in groupby(artifacts, lambda artifact: artifact.artifact_id or object()):
        pieces = (_piece(part, artifact, schema) for artifact in same for part in artifact.parts)
        for (is_chunk, is_thought), group in groupby(pieces, lambda piece: (piece.is_chunk, piece.is_thought)):
            run = list(group)
            texts = [piece.part.text for piece in run]
            yield from [_Piece(Part("".join(texts)), is_thought)] if is_chunk and not _stand_alone(texts) else run


def _stand_alone(texts: Sequence[str]) -> bool:
    """Nothing marks a chunk. But chunks keep their spaces, so whole sentences with none between are not chunks."""
    if all(isinstance(value_in(text), dict | list) for text in texts):
        return True
    return all(first.endswith((".", "!", "?")) and second[:1].isupper() for first, second in pairwise(texts))


def _piece(part: A2aPart, holder: Message | Artifact, schema: Json) -> _Piece:
    is_thought = any(
        (value is True and _THOUGHT_KEY.fullmatch(key)) or (value in _OWN_WORK and _TYPE_KEY.fullmatch(key))
        for key, value in (*part.metadata.items(), *holder.metadata.items())
    )
    if part.HasField("text"):
        return _Piece(Part(part.text), is_thought, is_chunk=True)
    if part.HasField("data"):
        data = restore(MessageToDict(part.data), schema)
        return _Piece(Part(as_text(data)), is_thought, data)
    note = f"[{' '.join(filter(None, ['file', part.filename, part.media_type, part.url]))}]"
    return _Piece(Part(note, part.media_type or None, base64.b64encode(part.raw).decode() or None), is_thought)


def _shown(piece: _Piece) -> Part:
    part = piece.part
    if part.data and re.match(r"text/|application/json", part.media_type or ""):
        part = Part(f"{part.text}\n{base64.b64decode(part.data).decode(errors='replace')}")
    return Part(f"[thought, not part of the answer] {part.text}") if piece.is_thought else part


def _value(pieces: Sequence[_Piece]) -> Json:
    for piece in pieces:
        if piece.data is not _NO_DATA:
            return piece.data
    return value_in("\n".join(piece.part.text for piece in pieces))


def status_text(task: Task) -> str:
    """Why a task stopped, or what it asks."""
    return "\n".join(piece.part.text for piece in _message_pieces(task.status.message, None) if not piece.is_thought)
