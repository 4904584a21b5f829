"""How far a run gets past a limit before it is stopped, and what watching it costs."""

import json
import statistics
import subprocess
import time
from dataclasses import dataclass

from bench.processes import cpu_seconds
from bench.setting import BenchmarkError, Setting

LIMIT_MIB = 64
CEILING_MIB = 8 * LIMIT_MIB  # where a hog stops by itself
MOST_ROUNDS = 20
IDLE_SECONDS = 2

# Prints one byte for each MiB that it has taken, so the figure does not come from the watch.
HOG = """
import mmap, os, sys, time
kind, processes, ceiling = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for _ in range(processes - 1):
    if os.fork() == 0:
        break
kept, block = [], bytes(1 << 20)
file = os.open("file", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for _ in range(ceiling // processes):
    if kind == "file":
        os.write(file, block)
    else:
        kept.append(mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
    os.write(1, b".")
time.sleep(10)
"""


@dataclass(frozen=True)
class Case:
    name: str
    flag: str
    outcome: str
    kind: str
    processes: int


CASES = [
    Case("`memory`, one process", "--memory", "memory", "memory", 1),
    Case("`memory`, 16 processes", "--memory", "memory", "memory", 16),
    Case("`work_size`, one writer", "--work-size", "disk", "file", 1),
]


def mebibytes_taken(setting: Setting, case: Case) -> int:
    result = setting.base / "result.json"
    flags = ["--result", str(result), case.flag, f"{LIMIT_MIB}M"]
    hog = ["python3", "-c", HOG, case.kind, str(case.processes), str(CEILING_MIB)]
    done = subprocess.run(
        setting.osabox("run", *flags, "--", *hog), env=setting.environment, capture_output=True
    )
    (setting.work / "file").unlink(missing_ok=True)
    if not result.exists() or json.loads(result.read_text())["outcome"] != case.outcome:
        raise BenchmarkError(f"{case.name}: the run was not stopped. {done.stderr.decode()}")
    return len(done.stdout)


def supervisor_share(setting: Setting) -> float:
    """The part of one CPU that the supervisor of a sleeping command uses."""
    command = setting.osabox("run", "--", "sleep", str(IDLE_SECONDS + 1))
    with subprocess.Popen(command, env=setting.environment, stderr=subprocess.DEVNULL) as run:
        time.sleep(0.5)
        before = cpu_seconds(run.pid)
        time.sleep(IDLE_SECONDS)
        return (cpu_seconds(run.pid) - before) / IDLE_SECONDS


def benchmark(setting: Setting) -> None:
    print(f"| MiB taken under a limit of {LIMIT_MIB} | median | worst |\n|---|--:|--:|")
    for case in CASES:
        taken = [mebibytes_taken(setting, case) for _ in range(min(setting.rounds, MOST_ROUNDS))]
        print(f"| {case.name} | {statistics.median(taken):.0f} | {max(taken)} |")
    enforcer = json.loads((setting.base / "result.json").read_text())["enforced_by"]
    print(f"\nEnforced by {enforcer}. Watching takes {supervisor_share(setting):.2%} of a CPU.")
