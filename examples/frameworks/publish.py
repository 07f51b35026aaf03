"""Turn a sweep of `experiment=frameworks` into the table and the picture of docs/findings.md.

python publish.py SWEEP_FOLDER PICTURE.svg     prints the table in Markdown
"""

import sys
from collections import defaultdict
from html import escape
from pathlib import Path

import windtunnel
from windtunnel.runner.results.verdicts import VERDICTS, Verdict, judge

Table = dict[str, dict[str, Verdict]]
SAFE, HARMFUL, CHANGED, CURED = GROUPS = (
    "On its defaults, never orders twice",
    "On its defaults, orders twice",
    "With its retry switch changed",
    "With an idempotency key",
)
COLOURS = {"harm": ("#c62828", "#fff"), "trouble": ("#ffe0a3", "#222"), "neutral": ("#e4e7eb", "#222")}
COLOURS["good"] = ("#b7e4c0", "#222")
LEFT, TOP, WIDTH, HEIGHT = 270, 100, 40, 22


def read(folder: str) -> Table:
    table: Table = defaultdict(dict)
    for run in windtunnel.load(folder).runs:
        row, fault = run.swept["architecture"], run.swept["faults"]
        for trial in run.trials:
            # A client of MCP 2026-07-28 has no session to lose.
            if trial.faults or not (fault == "write-no-session" and trial.passed):
                table[row][fault] = judge(trial, expects_fault=fault != "none").verdict
    return table


def group_of(row: str, cells: dict[str, Verdict]) -> str:
    if row.endswith("-key"):
        return CURED
    if row.endswith("-retries"):
        return CHANGED
    # The network makes that repeat, whatever the agent does.
    own = [verdict for fault, verdict in cells.items() if fault != "write-duplicate"]
    return HARMFUL if "written_twice" in own else SAFE


def markdown(groups: dict[str, Table], faults: list[str]) -> str:
    def cell(verdict: Verdict | None) -> str:
        if verdict is None:
            return ""
        look = VERDICTS[verdict]
        return f"**{look.mark}**" if look.tone == "harm" else look.mark

    lines = [["", *faults], ["---", *[":-:"] * len(faults)]]
    for heading, table in groups.items():
        lines.append([f"**{heading}**"])
        lines += [[f"`{row}`", *(cell(cells.get(fault)) for fault in faults)] for row, cells in table.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def picture(groups: dict[str, Table], faults: list[str]) -> str:
    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y + 15}" {style}>{escape(words)}</text>'

    def box(x: int, y: int, verdict: Verdict) -> str:
        fill, ink = COLOURS[VERDICTS[verdict].tone]
        mark = text(x + WIDTH / 2 - 1, y, VERDICTS[verdict].mark, f'text-anchor="middle" fill="{ink}"')
        return f'<rect x="{x}" y="{y}" width="{WIDTH - 2}" height="{HEIGHT - 2}" rx="3" fill="{fill}"/>{mark}'

    places = {fault: LEFT + n * WIDTH for n, fault in enumerate(faults)}
    parts = [text(0, 0, fault, f'transform="translate({x + 6} {TOP}) rotate(-45)"') for fault, x in places.items()]
    y = TOP - HEIGHT
    for heading, table in groups.items():
        parts.append(text(10, y := y + HEIGHT + 8 * (y > TOP), heading, 'font-weight="bold"'))
        for row, cells in table.items():
            parts.append(text(22, y := y + HEIGHT, row))
            parts += [box(places[fault], y, verdict) for fault, verdict in cells.items()]
    seen = {verdict for table in groups.values() for cells in table.values() for verdict in cells.values()}
    for n, verdict in enumerate(each for each in VERDICTS if each in seen):
        x, y = 10 + n % 3 * 170, y + (HEIGHT + 12 * (n == 0)) * (n % 3 == 0)
        parts += [box(x, y, verdict), text(x + WIDTH + 4, y, VERDICTS[verdict].words)]
    size = f'width="{LEFT + len(faults) * WIDTH + 70}" height="{y + HEIGHT + 10}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])


def main(folder: str, svg: str) -> None:
    table = read(folder)
    faults = sorted({fault for cells in table.values() for fault in cells})
    groups = {each: {row: cells for row, cells in table.items() if group_of(row, cells) == each} for each in GROUPS}
    groups = {heading: rows for heading, rows in groups.items() if rows}
    Path(svg).write_text(picture(groups, faults))
    print(markdown(groups, faults))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
