"""Figures as Markdown, and their places in docs/performance.md."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.setting import TOP, BenchmarkError
from bench.timing import BWRAP, Samples, p99, ratio

PAGE = TOP / "docs/performance.md"


@dataclass
class Report:
    text: str
    aims: dict[str, str] = field(default_factory=dict)  # cells of the table of aims, by their mark
    files: dict[str, str] = field(default_factory=dict)  # to go beside the page


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.{3 if size < 0.1 else 2 if size < 10 else 1 if size < 100 else 0}f}"


def duration(ms: float) -> str:
    if abs(ms) < 0.1:
        return f"{ms * 1000:.1f} µs"
    return f"{number(ms / 1000)} s" if ms >= 1000 else f"{number(ms)} ms"


def factors(found: Mapping[str, float]) -> str:
    return ", ".join(f"{number(value)}× {how}" for how, value in found.items())


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def ratio_headings(unit: str = "× bwrap") -> list[str]:
    return ["Median", unit, "99th percentile", unit]


def ratio_cells(samples: Samples, name: str, peer: str = BWRAP) -> list[str]:
    ours, theirs = samples[name], samples[peer]
    median = [duration(statistics.median(ours)), number(ratio(samples, name, peer))]
    return [*median, duration(p99(ours)), number(p99(ours) / p99(theirs))]


def ratio_table(
    rows: Iterable[tuple[str, Samples, str]], peer: str = BWRAP, unit: str = "× bwrap"
) -> str:
    """A row is a label, the samples of one interleaved run, and which of them to show."""
    cells = ([label, *ratio_cells(samples, name, peer)] for label, samples, name in rows)
    return table(["", *ratio_headings(unit)], cells)


def _replace(text: str, begin: str, end: str, new: str) -> str:
    before, mark, rest = text.partition(begin)
    if not mark or end not in rest:
        raise BenchmarkError(f"{PAGE} has no place marked {begin.strip()}.")
    return before + begin + new + rest[rest.index(end) :]


def record(name: str, report: Report) -> None:
    marks = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
    text = _replace(PAGE.read_text(), *marks, f"\n{report.text}\n")
    for aim, cell in report.aims.items():
        text = _replace(text, f"<!-- aim: {aim} -->", "|", f" {cell} ")
    PAGE.write_text(text)
    for file, content in report.files.items():
        PAGE.with_name(file).write_text(content)
