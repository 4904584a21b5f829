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
MOST_IDLE_ROUNDS = 5
IDLE_SECONDS = 3
CHECK_SECONDS = 1.5  # between the watch's checks of an idle sandbox
REST_SECONDS = 3  # after which the watch takes a sandbox for idle

# Prints one byte for each MiB that it has taken, so the figure does not come from the watch.
HOG = """
import mmap, os, sys, time
kind, processes, ceiling = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
time.sleep(float(sys.argv[4]))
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
    sleeper: str = ""  # who sleeps first: the "hog", or a "shell" that then starts it


CASES = [
    Case("`memory`, one process", "--memory", "memory", "memory", 1),
    Case("`memory`, 16 processes", "--memory", "memory", "memory", 16),
    Case("`work_size`, one writer", "--work-size", "disk", "file", 1),
    Case("`memory`, one process that was idle", "--memory", "memory", "memory", 1, "hog"),
    Case("`memory`, a new process of an idle shell", "--memory", "memory", "memory", 1, "shell"),
]


def mebibytes_taken(setting: Setting, case: Case, pause: float) -> int:
    result = setting.base / "result.json"
    flags = ["--result", str(result), case.flag, f"{LIMIT_MIB}M"]
    hog = ["python3", "-c", HOG, case.kind, str(case.processes), str(CEILING_MIB)]
    hog.append(str(pause if case.sleeper == "hog" else 0))
    if case.sleeper == "shell":
        hog = ["sh", "-c", f'sleep {pause}; "$@"; exit', "sh", *hog]
    done = subprocess.run(
        setting.osabox("run", *flags, "--", *hog), env=setting.environment, capture_output=True
    )
    (setting.work / "file").unlink(missing_ok=True)
    if not result.exists() or json.loads(result.read_text())["outcome"] != case.outcome:
        raise BenchmarkError(f"{case.name}: the run was not stopped. {done.stderr.decode()}")
    return len(done.stdout)


def supervisor_share(setting: Setting) -> float:
    """The part of one CPU that the supervisor of a sleeping command uses."""
    command = setting.osabox("run", "--", "sleep", str(REST_SECONDS + IDLE_SECONDS + 1))
    with subprocess.Popen(command, env=setting.environment, stderr=subprocess.DEVNULL) as run:
        time.sleep(REST_SECONDS + 0.5)
        before = cpu_seconds(run.pid)
        time.sleep(IDLE_SECONDS)
        return (cpu_seconds(run.pid) - before) / IDLE_SECONDS


def benchmark(setting: Setting) -> None:
    print(f"| MiB taken under a limit of {LIMIT_MIB} | median | worst |\n|---|--:|--:|")
    for case in CASES:
        rounds = min(setting.rounds, MOST_IDLE_ROUNDS if case.sleeper else MOST_ROUNDS)
        # The hogs wake at points spread over the time between two checks.
        pauses = [REST_SECONDS + CHECK_SECONDS * (turn + 0.5) / rounds for turn in range(rounds)]
        taken = [mebibytes_taken(setting, case, pause) for pause in pauses]
        print(f"| {case.name} | {statistics.median(taken):.0f} | {max(taken)} |")
    enforcer = json.loads((setting.base / "result.json").read_text())["enforced_by"]
    print(
        f"\nEnforced by {enforcer}. Watching an idle run takes {supervisor_share(setting):.3%} of a CPU."
    )
