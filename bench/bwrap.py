"""osabox-bwrap beside bubblewrap, on the same command lines: a start, and many binds."""

import statistics

from bench.setting import Setting
from bench.timing import Trial, interleave, print_ratios, process_trial

BINDS = (100, 1000, 2000)


def trials(setting: Setting, binds: int) -> dict[str, Trial]:
    """The bwrap line, with that many more directories bound read-only."""
    peer, *options, dashes, command = setting.bwrap("/bin/true")
    for index in range(binds):
        source = setting.home / str(index)
        source.mkdir(exist_ok=True)
        options += ["--ro-bind", str(source), f"/binds/{index}"]
    programs = {"bwrap": peer, "osabox-bwrap": str(setting.programs / "osabox-bwrap")}
    return {
        name: process_trial(setting, [path, *options, dashes, command])
        for name, path in programs.items()
    }


def medians(setting: Setting, binds: int) -> tuple[float, float]:
    """bubblewrap takes seconds here, so there are few rounds."""
    samples = interleave(trials(setting, binds), max(3, setting.rounds * 3 // binds), warm_up=1)
    return statistics.median(samples["bwrap"]), statistics.median(samples["osabox-bwrap"])


def benchmark(setting: Setting) -> None:
    print(f"{setting.rounds} rounds.\n")
    samples = interleave(trials(setting, 0), setting.rounds)
    print_ratios(samples, peer="bwrap")
    start = statistics.median(samples["osabox-bwrap"])

    print("\n| binds | bwrap ms | osabox-bwrap ms | × bwrap | µs for each bind |")
    print("| ----: | -------: | --------------: | ------: | ---------------: |")
    for binds in BINDS:
        theirs, ours = medians(setting, binds)
        each = 1000 * (ours - start) / binds
        print(f"| {binds:5} | {theirs:8.1f} | {ours:15.1f} | {ours / theirs:7.3f} | {each:16.1f} |")
