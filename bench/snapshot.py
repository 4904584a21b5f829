"""What a snapshot costs in time and memory, against git on the same tree."""

import random
import shutil
import statistics
import time
from pathlib import Path
from typing import TypedDict

from bench.page import Report, duration, number, table
from bench.setting import Setting, measure_as, ordinary_user
from bench.timing import Samples, Trial, interleave, process_trial, time_commands

COUNTS = (5_000, 100_000)
FEW = 10  # files in a directory, and directories in one above that
MEAN_SIZE = 4096
SETTLING_SECONDS = 2  # neither git nor Osabox trusts the times of a file that is very new
EDIT = ("-c", "echo >>edited")


class Figures(TypedDict):
    samples: Samples
    peak: int  # bytes
    names: list[int]  # their lengths


def make_tree(top: Path, count: int) -> list[int]:
    chance = random.Random(0)
    for index in range(count):
        directory = top.joinpath(*(f"part{digit}" for digit in f"{index // FEW:04}"))
        directory.mkdir(parents=True, exist_ok=True)
        text = chance.randbytes(chance.randrange(MEAN_SIZE)).hex()
        (directory / f"source{index}.c").write_text(text)
    time.sleep(SETTLING_SECONDS)
    return [len(path.name) for path in top.rglob("*")]


def peak_memory(setting: Setting, argv: list[str]) -> int:
    """A child of Python's own would begin with Python's peak."""
    record = setting.base / "peak"
    setting.output(["/usr/bin/time", "--format=%M", f"--output={record}", *argv])
    return 1024 * int(record.read_text())


def measure_tree(setting: Setting, count: int) -> Figures:
    top, repository = setting.work / str(count), setting.base / "git"
    names = make_tree(top, count)
    git = ["/usr/bin/git", "-C", str(top), f"--git-dir={repository}", f"--work-tree={top}"]
    plain = setting.osabox("run", "--workdir", str(top))
    kept = [*plain, "--snapshot"]

    def first_snapshot() -> float:
        shutil.rmtree(setting.home / ".local", ignore_errors=True)
        return process_trial(setting, [*kept, "--", "/bin/true"])()

    def first_add() -> float:
        shutil.rmtree(repository, ignore_errors=True)
        setting.output([*git, "init"])
        return process_trial(setting, [*git, "add", "-A"])()

    firsts: dict[str, Trial] = {"first": first_snapshot, "add": first_add}
    samples = interleave(firsts, setting.share(0.003), warm_up=0)
    who = ["-c", "user.name=bench", "-c", "user.email=bench@example.test", "-c", "gc.auto=0"]
    setting.output([*git, *who, "commit", "--quiet", "--message=all"])
    laters = {"kept": [*kept, *EDIT], "plain": [*plain, *EDIT], "status": [*git, "status"]}
    samples |= time_commands(setting, laters, setting.share(0.02))
    peak = peak_memory(setting, laters["kept"])
    shutil.rmtree(top)
    return {"samples": samples, "peak": peak, "names": names}


def measure(setting: Setting) -> list[Figures]:
    return [measure_tree(setting, count) for count in (FEW, *COUNTS)]


def column(figures: Figures, least: Figures) -> dict[str, str]:
    median = {name: statistics.median(values) for name, values in figures["samples"].items()}
    overhead, names = median["kept"] - median["plain"], figures["names"]
    memory = (figures["peak"] - least["peak"] - sum(names)) / len(names)
    return {
        "A first snapshot": duration(median["first"]),
        "`git add -A`": duration(median["add"]),
        "**× `git add -A`**": number(median["first"] / median["add"]),
        "A later command's overhead": duration(overhead),
        "`git status`": duration(median["status"]),
        "**× `git status`**": number(overhead / median["status"]),
        "**Bytes of memory a file**, beside its name": number(memory),
    }


def report(programs: Path, rounds: int) -> Report:
    least, *trees = measure_as(ordinary_user(), measure, programs, rounds)
    columns = [column(figures, least) for figures in trees]
    rows = ([label, *(cells[label] for cells in columns)] for label in columns[0])
    return Report(table(["", *(f"{count:,} files" for count in COUNTS)], rows))
