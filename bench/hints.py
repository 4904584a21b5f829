"""What hints cost: a build and a walk of a tree, with and without --why."""

from pathlib import Path

from bench.page import Report
from bench.setting import USER, Setting, measure_as_each
from bench.timing import BWRAP, Samples, ratio, time_commands

FILES = 10
SOURCE = '#include <stdio.h>\n#include <stdlib.h>\nint f(int n) { return printf("%d", abs(n)); }\n'
JOBS = {"The build": "gcc -O2 -c *.c", "`find`": "find /usr/include -size +1G"}


def measure(setting: Setting) -> dict[str, Samples]:
    for number in range(FILES):
        (setting.work / f"{number}.c").write_text(SOURCE)
    return {
        name: time_commands(
            setting,
            {
                BWRAP: setting.bwrap("/bin/sh", "-c", script),
                "plain": setting.osabox("run", "-c", script),
                "why": setting.osabox("run", "--why", "-c", script),
            },
            setting.share(0.03),
        )
        for name, script in JOBS.items()
    }


def report(programs: Path, rounds: int) -> Report:
    lines = ["| Against bwrap | `osabox run` | with `--why` |", "|---|--:|--:|"]
    for name, samples in measure_as_each(measure, programs, rounds)[USER].items():
        lines.append(f"| {name} | {ratio(samples, 'plain'):.2f}× | {ratio(samples, 'why'):.2f}× |")
    return Report("\n".join([*lines, ""]), {})
