"""An audit's folder: `audit.json`, and a page."""

from collections import Counter
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from windtunnel.core.errors import SetupError
from windtunnel.core.text import as_text
from windtunnel.runner.audit.audit import Audit
from windtunnel.runner.results.folder import new_folder, write_whole
from windtunnel.runner.results.wording import counted, listed

TEMPLATES = Path(__file__).parents[1] / "report/templates"
WORDS = {"repeats": "repeats its effect", "safe": "safe to retry", "unknown": "can't tell", "read_only": "only reads"}
"""By verdict, in the order in which tools are shown."""
LIMITS = (
    "A verdict holds for the arguments that were used, and for what the read-only tools, the resources and the files "
    "show. An effect that none of them shows, such as an email, is not seen."
)


def in_order(audit: Audit) -> list[str]:
    return sorted(
        audit.tools, key=lambda name: (not audit.tools[name].false_hint, [*WORDS].index(audit.tools[name].verdict))
    )


def findings(audit: Audit) -> list[str]:
    counts = Counter(finding.verdict for finding in audit.tools.values())
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("read_only", "safe", "repeats", "unknown"))
    repeating = [name for name, finding in audit.tools.items() if finding.verdict == "repeats"]
    no_false_hint = "" if audit.false_hints else " No hint was shown to be false."
    return [
        *(f"The {audit.tools[name].false_hint} of {name} is false." for name in audit.false_hints),
        *([f"A retry does the work again in {listed(repeating, most=10)}."] if repeating else []),
        f"{counted(len(audit.tools), 'tool')}: {tally}.{no_false_hint}",
    ]


def save(audit: Audit) -> Path:
    folder = new_folder("audits")
    templates = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("audit.html").render(
        audit=audit, names=in_order(audit), findings=findings(audit), WORDS=WORDS, LIMITS=LIMITS, as_text=as_text
    )
    try:
        write_whole(folder / "audit.json", audit.model_dump_json(indent=2) + "\n")
        write_whole(folder / "report.html", page)
    except OSError as error:
        raise SetupError(f"{folder} can't be written: {error.strerror}.") from None
    return folder
