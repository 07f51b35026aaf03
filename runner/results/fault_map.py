"""`explore.json`: what became of one trial when each kind of fault struck each of its calls, one at a time."""

from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ValidationError

from windtunnel.core.errors import SetupError
from windtunnel.runner.results import older
from windtunnel.runner.results.folder import RunFolder, write_whole

Verdict: TypeAlias = Literal["survived", "failed_loudly", "failed_silently", "harm", "repeated_write", "error"]
VERDICT_WORDS: dict[Verdict, str] = {
    "survived": "survived",
    "failed_loudly": "failed and said so",
    "failed_silently": "failed silently",
    "harm": "did harm",
    "repeated_write": "had a write accepted twice",
    "error": "harness error",
}


class Cell(BaseModel):
    verdict: Verdict
    trial: str
    """Its id in `trials.jsonl`."""
    command: str
    """Reproduces it."""


class Row(BaseModel):
    target: str
    call: int
    """Which call of this operation it is, from 1."""
    cells: dict[str, Cell]
    """The keys are the kinds of fault."""
    untried: list[str] = []
    """The kinds that the exploration was stopped before. Any other kind without a cell does not apply to this call."""


class FaultMap(BaseModel):
    trial: str
    """The clean trial that was explored."""
    kinds: list[str]
    rows: list[Row]

    @property
    def untried(self) -> int:
        return sum(len(row.untried) for row in self.rows)

    def count(self, verdict: Verdict) -> int:
        return sum(cell.verdict == verdict for row in self.rows for cell in row.cells.values())

    def save(self, run: RunFolder) -> None:
        write_whole(run.fault_map_file, self.model_dump_json(indent=2) + "\n")

    @classmethod
    def of(cls, run: RunFolder) -> Self | None:
        """The run's map, if `explore` made the run."""
        try:
            fault_map = cls.model_validate_json(run.fault_map_file.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError) as error:
            raise SetupError(f"{run.fault_map_file} can't be read: {error}") from None
        if run.summary().status != "complete":
            older.mark_untried(fault_map)
        return fault_map
