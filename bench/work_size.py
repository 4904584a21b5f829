"""The watch on `work_size` in a large tree: how soon it stops a run, and what a short run pays."""

import statistics
import subprocess
import time

from bench.setting import BenchmarkError, Setting

FILES_IN_DIRECTORY = 100
DIRECTORIES_PER_ROUND = 2  # 200,000 files at the default of 1000 rounds
TURNS = 5
LIMIT = "16M"
WRITE = "fallocate -l 32M new; date +%s.%N; sleep 30"


def seconds(setting: Setting, argv: list[str]) -> float:
    began = time.monotonic()
    setting.output(argv)
    return time.monotonic() - began


def delay(setting: Setting, pause: float) -> float:
    """From the write to the end of the run."""
    argv = setting.osabox("run", "--work-size", LIMIT, "-c", f"sleep {pause}; {WRITE}")
    done = subprocess.run(argv, env=setting.environment, capture_output=True, text=True)
    ended = time.time()
    (setting.work / "new").unlink(missing_ok=True)
    if "work_size" not in done.stderr:
        raise BenchmarkError(f"the run was not stopped. {done.stderr}")
    return ended - float(done.stdout or ended)


def benchmark(setting: Setting) -> None:
    directories = setting.share(DIRECTORIES_PER_ROUND)
    for number in range(directories):
        directory = setting.work / "tree" / str(number)
        directory.mkdir(parents=True)
        for file in range(FILES_IN_DIRECTORY):
            (directory / str(file)).touch()
    empty = setting.base / "empty"
    empty.mkdir()
    short = [
        seconds(setting, setting.osabox("run", "--", "true"))
        / seconds(setting, setting.osabox("run", "--workdir", str(empty), "--", "true"))
        for _ in range(10 * TURNS)
    ]
    walk = statistics.median(seconds(setting, ["du", "-s", "."]) for _ in range(TURNS))
    print(f"| In {directories * FILES_IN_DIRECTORY} files | median | of |\n|---|--:|---|")
    print(f"| `true` | {statistics.median(short):.2f}× | the same in an empty directory |")
    for name, pause in ("at once", 0), ("later", 4 * walk):
        taken = statistics.median(delay(setting, pause) for _ in range(TURNS))
        print(f"| Stopping a write made {name} | {taken / walk:.1f}× | `du`, {walk:.2f} s |")
