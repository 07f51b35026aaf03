"""An audit's folder: `audit.json`, a page, and the arguments that a model proposed."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from windtunnel.core.errors import SetupError
from windtunnel.core.text import as_text
from windtunnel.runner.audit import advice
from windtunnel.runner.audit.findings import Audit
from windtunnel.runner.results.folder import write_whole

TEMPLATES = Path(__file__).parents[1] / "report/templates"
ORDER = ("repeats", "unknown", "safe", "read_only")


def save(audit: Audit, folder: Path) -> None:
    names = sorted(
        audit.tools, key=lambda name: (not audit.tools[name].false_hint, ORDER.index(audit.tools[name].verdict))
    )
    write(folder / "audit.json", audit.model_dump_json(indent=2) + "\n")
    write(folder / "report.html", _page().render(audit=audit, names=names, advice=advice, as_text=as_text))


def write(file: Path, text: str) -> None:
    try:
        write_whole(file, text)
    except OSError as error:
        raise SetupError(f"{file} can't be written: {error.strerror}.") from None


@cache
def _page() -> Template:
    templates = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("audit.html")
