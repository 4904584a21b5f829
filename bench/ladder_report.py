"""The ladder's figures as a table and a plot."""

import math
import statistics
from dataclasses import dataclass

from bench import page
from bench.ladder_rungs import NONE
from bench.timing import BWRAP, Samples, paired_ratio

# Of rungs that ran side by side, by measure.
Climb = dict[str, Samples]

GUEST_MARK = " †"
LEAST_FOR_INTERVAL = 10


@dataclass(frozen=True)
class Column:
    measure: str
    title: str
    peer: str

    @property
    def unit(self) -> str:
        return "× bwrap" if self.peer == BWRAP else "× none"


START = Column("start", "Start", BWRAP)
LOOP = Column("loop", "100 files, in a loop", NONE)
CAT = Column("cat", "100 files, by cat", NONE)
CPU = Column("cpu", "CPU job", NONE)
COLUMNS = [START, LOOP, CAT, CPU]
PLOTTED = [START, LOOP, CPU]


@dataclass(frozen=True)
class Row:
    name: str
    in_guest: bool
    climb: Climb

    @property
    def label(self) -> str:
        return self.name + (GUEST_MARK if self.in_guest else "")

    def interval(self, column: Column) -> tuple[float, float, float]:
        samples = self.climb[column.measure]
        return paired_ratio(samples[self.name], samples[column.peer])

    def ratio(self, column: Column) -> float:
        return self.interval(column)[0]

    def cell(self, column: Column) -> str:
        times = self.climb[column.measure][self.name]
        ratio, low, high = self.interval(column)
        if self.name == column.peer:
            return f"1 ({page.duration(sum(times) if column == CPU else statistics.median(times))})"
        if column == START or len(times) < LEAST_FOR_INTERVAL:
            return page.number(ratio)
        digits = 3 if ratio < 2 else 1
        return f"{ratio:.{digits}f} ± {max(high - ratio, ratio - low):.{digits}f}"


def rows(host: list[Climb], guest: list[Climb]) -> list[Row]:
    """The peers run in every climb, and are shown from the first."""
    found: dict[str, Row] = {}
    for in_guest, climbs in ((False, host), (True, guest)):
        for climb in climbs:
            for name in climb[START.measure]:
                found.setdefault(name, Row(name, in_guest, climb))
    return list(found.values())


def table(rows: list[Row]) -> str:
    headings = ["", *(f"{column.title}, {column.unit}" for column in COLUMNS)]
    return page.table(headings, [[row.label, *map(row.cell, COLUMNS)] for row in rows])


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
        shapes.append(_text(max(x, place(1)) + 10, y + 4, page.number(ratio)))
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
