"""osabox-bwrap beside bubblewrap, on the same command lines: a start, and many binds."""

import statistics
from pathlib import Path

from bench.page import Report, duration, number, table
from bench.setting import USER, Setting, measure_as_each
from bench.timing import BWRAP, Samples, interleave, process_trial, ratio

OURS = "osabox-bwrap"

# The part of --rounds for each number of binds: bubblewrap takes seconds for the last two.
BINDS = {0: 0.5, 100: 0.02, 1000: 0.003, 2000: 0.001}


def time_binds(setting: Setting, binds: int) -> Samples:
    """The bwrap line, with that many more directories bound read-only."""
    peer, *options, dashes, command = setting.bwrap("/bin/true")
    for index in range(binds):
        source = setting.home / str(index)
        source.mkdir(exist_ok=True)
        options += ["--ro-bind", str(source), f"/binds/{index}"]
    programs = {BWRAP: peer, OURS: str(setting.programs / OURS)}
    trials = {
        name: process_trial(setting, [path, *options, dashes, command])
        for name, path in programs.items()
    }
    trials[OURS]()  # warms the caches, for both
    return interleave(trials, setting.share(BINDS[binds]), warm_up=0)


def measure(setting: Setting) -> list[Samples]:
    return [time_binds(setting, binds) for binds in BINDS]


def report(programs: Path, rounds: int) -> Report:
    found = measure_as_each(measure, programs, rounds)
    times = [statistics.median(samples[OURS]) for samples in found[USER]]
    rows = [
        [
            f"{binds:,}",
            str(len(found[USER][index][OURS])),
            *(number(ratio(samples[index], OURS)) for samples in found.values()),
            duration(times[index]),
            duration((times[index] - times[0]) / binds) if binds else "",
        ]
        for index, binds in enumerate(BINDS)
    ]
    ratios = [f"As {user}, × bwrap" for user in found]
    return Report(table(["Added binds", "Rounds", *ratios, "A user's time", "For each bind"], rows))
