"""How the cost of a start grows with mounts, policy rows, allowed hosts and live sandboxes."""

import statistics
from collections.abc import Callable
from pathlib import Path

from bench.crowd import IDLER, gather
from bench.page import Report, duration, ratio_cells, ratio_headings, table
from bench.processes import tidying
from bench.setting import PATIENT_POLICY, Setting, measure_as, ordinary_user
from bench.timing import BWRAP, Samples, time_commands

COUNTS = (1, 10, 100, 1000)
POLICY = "[trust]\n*/* = a + more\n{rows}[level a]\nrung = 2\n[grant more]\n{grant}"

# What grew, to how many, and the samples in which that count names a trial.
Step = tuple[str, int, Samples]


def with_mounts(setting: Setting, count: int) -> str:
    paths = [setting.base / f"mounts/{index}" for index in range(count)]
    for path in paths:
        path.mkdir(parents=True, exist_ok=True)
    return POLICY.format(rows="", grant="".join(f"read = {path}\n" for path in paths))


def with_rows(_: Setting, count: int) -> str:
    return POLICY.format(rows="".join(f"agent{n}/source = a\n" for n in range(count)), grant="")


def with_hosts(_: Setting, count: int) -> str:
    return POLICY.format(rows="", grant="".join(f"allow = host{n}.test\n" for n in range(count)))


POLICIES: dict[str, Callable[[Setting, int], str]] = {
    "mounts": with_mounts,
    "policy rows": with_rows,
    "allowed hosts": with_hosts,
}


def time_policies(setting: Setting, policies: dict[int, str]) -> Samples:
    commands = {BWRAP: setting.bwrap("/bin/true")}
    for count, text in policies.items():
        path = setting.write(f"policy-{count}.ini", text)
        commands[str(count)] = setting.osabox("run", "--policy", path, "--", "/bin/true")
    return time_commands(setting, commands, setting.share(0.1))


def measure(setting: Setting) -> list[Step]:
    steps: list[Step] = []
    for what, write in POLICIES.items():
        samples = time_policies(setting, {count: write(setting, count) for count in COUNTS})
        steps += [(what, count, samples) for count in COUNTS]
    policy = setting.write("idle.ini", PATIENT_POLICY)
    with tidying():
        for count in sorted({setting.share(part, least=0) for part in (0, 0.005, 0.05, 0.5)}):
            gather(setting, setting.osabox("run", "--policy", policy, "--", *IDLER), count)
            steps.append(("live sandboxes", count, time_policies(setting, {count: PATIENT_POLICY})))
    return steps


def report(programs: Path, rounds: int) -> Report:
    rows = []
    first: dict[str, tuple[int, float]] = {}
    for what, count, samples in measure_as(ordinary_user(), measure, programs, rounds):
        median = statistics.median(samples[str(count)])
        fewest, base = first.setdefault(what, (count, median))
        each = duration((median - base) / (count - fewest)) if count > fewest else ""
        label = what if count == fewest else ""
        rows.append([label, f"{count:,}", *ratio_cells(samples, str(count)), each])
    return Report(table(["", "Count", *ratio_headings(), "For each added"], rows))
