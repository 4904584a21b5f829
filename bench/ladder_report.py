"""The ladder's figures as a table and a plot, and their place in the docs."""

import math
from dataclasses import dataclass
from pathlib import Path

from bench.ladder_rungs import BWRAP, NONE

# Milliseconds, by rung and then by measure.
Medians = dict[str, dict[str, float]]

BEGIN, END = "<!-- ladder -->\n", "<!-- end of ladder -->\n"
GUEST_MARK = " †"


@dataclass(frozen=True)
class Column:
    measure: str
    title: str
    peer: str

    @property
    def unit(self) -> str:
        return "× bwrap" if self.peer == BWRAP else "× none"


COLUMNS = [
    Column("start", "Start", BWRAP),
    Column("read", "100 files", BWRAP),
    Column("read inside", "100 files, inside", NONE),
    Column("cpu", "CPU job", NONE),
    Column("cpu inside", "CPU job, inside", NONE),
]
PLOTTED = [COLUMNS[0], COLUMNS[2], COLUMNS[4]]


@dataclass(frozen=True)
class Row:
    name: str
    in_guest: bool
    medians: Medians  # of all that ran beside it

    @property
    def label(self) -> str:
        return self.name + (GUEST_MARK if self.in_guest else "")

    def ratio(self, column: Column) -> float:
        return self.medians[self.name][column.measure] / self.medians[column.peer][column.measure]

    def cell(self, column: Column) -> str:
        """An emulator's milliseconds would mislead."""
        ratio, ms = _number(self.ratio(column)), self.medians[self.name][column.measure]
        time = f"{_number(ms / 1000)} s" if ms >= 1000 else f"{_number(ms)} ms"
        return ratio if self.in_guest else f"{ratio} ({time})"


def _number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def rows(host: Medians, guest: Medians) -> list[Row]:
    return [Row(name, False, host) for name in host] + [
        Row(name, True, guest) for name in guest if name not in host
    ]


def table(rows: list[Row]) -> str:
    lines = [["", *(f"{column.title}, {column.unit}" for column in COLUMNS)]]
    lines += [["---", *["--:"] * len(COLUMNS)]]
    lines += [[row.label, *map(row.cell, COLUMNS)] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


LABEL_WIDTH, PANEL_WIDTH, PANEL_GAP, TOP_MARGIN, ROW_HEIGHT = 140, 190, 55, 50, 24
OURS, PEERS, GRID = "#0b62a4", "#8a8f98", "#dcdfe4"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{words}</text>'


def _line(start: tuple[float, float], end: tuple[float, float], colour: str, width: int) -> str:
    path = "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*start, *end)
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _middle(row: int) -> float:
    return TOP_MARGIN + (row + 0.5) * ROW_HEIGHT


def _panel(rows: list[Row], column: Column, left: int) -> list[str]:
    """Each ratio is a dot on a logarithmic axis, with a stem from the peer's 1."""
    ratios = [row.ratio(column) for row in rows]
    low, high = min(*ratios, 0.5), max(*ratios, 2)
    ticks = [10.0**power for power in range(-3, 5)] if high / low > 20 else [0.5, 1, 2, 5, 10]
    bottom = TOP_MARGIN + len(rows) * ROW_HEIGHT

    def place(ratio: float) -> float:
        return left + PANEL_WIDTH * math.log(ratio / low) / math.log(high / low)

    shapes = [_text(left, 22, column.title, 'font-weight="bold"'), _text(left, 39, column.unit)]
    for tick in (tick for tick in ticks if low <= tick <= high):
        x = place(tick)
        shapes.append(_line((x, TOP_MARGIN), (x, bottom), PEERS if tick == 1 else GRID, 1))
        shapes.append(_text(x, bottom + 16, f"{tick:g}", 'text-anchor="middle"'))
    for number, ratio in enumerate(ratios):
        x, y = place(ratio), _middle(number)
        colour = OURS if rows[number].name.startswith("Osabox") else PEERS
        fill = "white" if rows[number].in_guest else colour
        shapes.append(_line((place(1), y), (x, y), colour, 2))
        shapes.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{fill}" stroke="{colour}" '
            'stroke-width="2"/>'
        )
        shapes.append(_text(max(x, place(1)) + 10, y + 4, _number(ratio)))
    return shapes


def plot(rows: list[Row]) -> str:
    width = LABEL_WIDTH + len(PLOTTED) * (PANEL_WIDTH + PANEL_GAP)
    height = TOP_MARGIN + len(rows) * ROW_HEIGHT + 52
    note = f"Logarithmic axes; less is faster.{GUEST_MARK} Against peers in an emulated guest."
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#24292f">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(12, height - 12, note),
    ]
    shapes += [_text(12, _middle(number) + 4, row.label) for number, row in enumerate(rows)]
    for number, column in enumerate(PLOTTED):
        shapes += _panel(rows, column, LABEL_WIDTH + number * (PANEL_WIDTH + PANEL_GAP))
    return "\n".join([*shapes, "</svg>\n"])


def record(docs: Path, text: str, svg: str) -> None:
    page = docs / "performance.md"
    before, rest = page.read_text().split(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{text}\n{END}{rest.split(END)[1]}")
    (docs / "ladder.svg").write_text(svg)
