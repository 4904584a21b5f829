"""What each rung costs: a start, reading 100 files, and 5 s of computing."""

import contextlib
import functools
import os
import random
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from bench import ladder_report
from bench.in_guest import TESTER, measure_in_guest
from bench.ladder_report import CAT, CPU, LOOP, START, Climb, Row
from bench.ladder_rungs import NATIVE_LEVELS, Rung, gvisor_rungs, native_rungs, podman_rungs
from bench.page import Report
from bench.setting import TOP, BenchmarkError, Setting, measure_as, ordinary_user
from bench.timing import Samples, Trial, interleave

FILES = 100
FILE_BYTES = 16 << 10
PAUSE_MICROSECONDS = (5000, 15000)
TURN_SECONDS = 0.05
TRIAL_STEPS = 50_000_000


def time_starts(setting: Setting, rungs: Mapping[str, Rung], rounds: int) -> Samples:
    """With output on pipes, which the engines need."""

    def trial(argv: Sequence[str]) -> float:
        start = time.perf_counter()
        setting.output(argv)
        return (time.perf_counter() - start) * 1e3

    trials = {name: functools.partial(trial, rung(["/bin/true"])) for name, rung in rungs.items()}
    return interleave(trials, rounds, warm_up=1)


def time_reading(setting: Setting, rungs: Mapping[str, Rung], job: str, rounds: int) -> Climb:
    """The job's pause lets the start end. It varies, so as not to keep step with the watch."""
    files = [f"file-{number}" for number in range(FILES)]
    for name in files:
        (setting.work / name).write_bytes(os.urandom(FILE_BYTES))
    by_cat: Samples = {name: [] for name in rungs}
    dice = random.Random(0)

    def trial(name: str) -> float:
        command = [job, "read", str(dice.randint(*PAUSE_MICROSECONDS)), *files]
        loop, cat = map(float, setting.output(rungs[name](command)).split())
        by_cat[name].append(cat)
        return loop

    trials = {name: functools.partial(trial, name) for name in rungs}
    return {LOOP.measure: interleave(trials, rounds, warm_up=0), CAT.measure: by_cat}


@contextlib.contextmanager
def spinner(setting: Setting, argv: Sequence[str]) -> Iterator[Trial]:
    """Its supervisor is stopped between its turns, and so costs the others nothing."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, env=setting.environment, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
    ) as process:

        def turn() -> float:
            assert process.stdin and process.stdout and process.stderr
            process.send_signal(signal.SIGCONT)
            process.stdin.write(b".")
            if not (line := process.stdout.readline()):
                raise BenchmarkError(f"{' '.join(argv)} failed: {process.stderr.read().decode()}")
            process.send_signal(signal.SIGSTOP)
            return float(line)

        try:
            turn()
            yield turn
        finally:
            process.send_signal(signal.SIGCONT)
            process.communicate()


def steps_for_a_turn(job: str) -> int:
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run([job, "spin", str(TRIAL_STEPS)], input=b".", capture_output=True, check=True)
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return round(TRIAL_STEPS * TURN_SECONDS / seconds)


def time_computing(setting: Setting, rungs: Mapping[str, Rung], job: str) -> Samples:
    command = [job, "spin", str(steps_for_a_turn(job))]
    with contextlib.ExitStack() as stack:
        turns = {
            name: stack.enter_context(spinner(setting, rung(command)))
            for name, rung in rungs.items()
        }
        samples = interleave(turns, setting.share(0.1), warm_up=0)
    return samples


def climb(
    make_rungs: Callable[[Setting], dict[str, Rung]], part: float, program: bytes, setting: Setting
) -> Climb:
    rungs, rounds, job = make_rungs(setting), setting.share(part), setting.work / "job"
    job.write_bytes(program)
    job.chmod(0o755)
    found = {START.measure: time_starts(setting, rungs, rounds)}
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    found |= time_reading(setting, rungs, str(job), rounds)
    return found | {CPU.measure: time_computing(setting, rungs, str(job))}


def build_job() -> bytes:
    with tempfile.TemporaryDirectory(prefix="osabox-bench-") as directory:
        job = Path(directory) / "job"
        subprocess.run(["gcc", "-O2", "-o", job, TOP / "bench/ladder_job.c"], check=True)
        return job.read_bytes()


def worst_native(rows: list[Row]) -> str:
    native = [row for row in rows if row.name.endswith(NATIVE_LEVELS)]
    return ", ".join(
        f"{max(row.ratio(column) for row in native) - 1:+.1%} {what}"
        for column, what in ((LOOP, "in a loop"), (CAT, "by `cat`"), (CPU, "computing"))
    )


def report(programs: Path, rounds: int) -> Report:
    """As an ordinary user alone. Root is needed for the guest, and so for podman."""
    program = build_job()
    host = [
        measure_as(
            ordinary_user(), functools.partial(climb, rungs, part, program), programs, rounds
        )
        for rungs, part in ((native_rungs, 0.3), (gvisor_rungs, 0.015))
    ]
    in_podman = functools.partial(climb, podman_rungs, 0.003, program)
    guest = [measure_in_guest(TESTER, in_podman, programs, rounds)] if os.geteuid() == 0 else []
    rows = ladder_report.rows(host, guest)
    files = {"ladder.svg": ladder_report.plot(rows)}
    return Report(ladder_report.table(rows), {"work": worst_native(rows)}, files)
