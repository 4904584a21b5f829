"""What each rung costs: a start, reading 100 files, and 5 s of computing."""

import functools
import json
import os
import pwd
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench import ladder_report
from bench.ladder_report import Medians
from bench.ladder_rungs import Rung, guest_rungs, host_rungs, output_of
from bench.setting import BenchmarkError, Setting, run_as, users

TOP = Path(__file__).resolve().parent.parent
FILES = 100
FILE_BYTES = 16 << 10
CPU_SECONDS = 5
TRIAL_STEPS = 100_000_000


def short_rounds(rounds: int) -> int:
    return max(1, rounds // 20)


def long_rounds(rounds: int) -> int:
    """For what takes seconds."""
    return max(1, rounds // 333)


def make_jobs(setting: Setting, program: bytes) -> dict[str, list[str]]:
    job = setting.work / "job"
    job.write_bytes(program)
    job.chmod(0o755)
    (setting.work / "files").mkdir()
    for number in range(FILES):
        (setting.work / f"files/{number}").write_bytes(os.urandom(FILE_BYTES))
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    output_of(setting, [str(job), "spin", str(TRIAL_STEPS)])
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return {
        "start": ["/bin/true"],
        "read": [str(job), "read", str(FILES)],
        "cpu": [str(job), "spin", str(round(TRIAL_STEPS * CPU_SECONDS / seconds))],
    }


def time_job(
    setting: Setting, job: str, commands: Mapping[str, Sequence[str]], rounds: int
) -> Medians:
    samples: dict[str, dict[str, list[float]]] = {name: {} for name in commands}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(commands), len(commands)):
            start = time.perf_counter()
            inside = output_of(setting, commands[name])
            samples[name].setdefault(job, []).append((time.perf_counter() - start) * 1e3)
            if inside:
                samples[name].setdefault(f"{job} inside", []).append(float(inside))
    return {
        name: {measure: statistics.median(values) for measure, values in measures.items()}
        for name, measures in samples.items()
    }


def climb(setting: Setting, rungs: Mapping[str, Rung], program: bytes, short: int) -> Medians:
    jobs = make_jobs(setting, program)
    medians: Medians = {name: {} for name in rungs}
    for rung in rungs.values():
        output_of(setting, rung(jobs["read"]))  # warms the caches
    for job, command in jobs.items():
        commands = {name: rung(command) for name, rung in rungs.items()}
        rounds = long_rounds(setting.rounds) if job == "cpu" else short
        for name, found in time_job(setting, job, commands, rounds).items():
            medians[name] |= found
    return medians


def climb_on_host(program: bytes, setting: Setting) -> Medians:
    return climb(setting, host_rungs(setting), program, short_rounds(setting.rounds))


def climb_in_guest(program: bytes, setting: Setting) -> Medians:
    return climb(setting, guest_rungs(setting), program, long_rounds(setting.rounds))


def measure_as(
    uid: int, measure: Callable[[Setting], Medians], programs: Path, rounds: int, parent: str
) -> Medians:
    with tempfile.TemporaryFile("w+") as report:

        def benchmark(setting: Setting) -> None:
            print(json.dumps(measure(setting)), file=report, flush=True)

        if not run_as(uid, benchmark, programs, rounds, parent):
            raise BenchmarkError("the ladder was not measured.")
        report.seek(0)
        return dict(json.load(report))


def measure_in_guest(job: Path, programs: Path, rounds: int) -> Medians:
    guest = [str(TOP / "tests/guest/in-vm"), "--systemd", "--timeout", str(600 + rounds)]
    inner = [sys.executable, "-m", "bench.ladder", str(job), str(programs.resolve()), str(rounds)]
    done = subprocess.run([*guest, *inner], cwd=TOP, stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise BenchmarkError("podman was not measured in the guest.")
    return dict(json.loads(done.stdout))


def benchmark_once(programs: Path, rounds: int, record: bool) -> None:
    """As an ordinary user alone. Root is needed for the guest, and so for podman."""
    if record and os.geteuid() != 0:
        raise BenchmarkError("only root can start the guest, and so --record the whole table.")
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory(prefix="osabox-bench-") as directory:
        job = Path(directory) / "job"
        subprocess.run(["gcc", "-O2", "-o", job, TOP / "bench/ladder_job.c"], check=True)
        on_host = functools.partial(climb_on_host, job.read_bytes())
        host = measure_as(users()["an ordinary user"], on_host, programs, rounds, "/tmp")
        guest = measure_in_guest(job, programs, rounds) if os.geteuid() == 0 else {}
    rows = ladder_report.rows(host, guest)
    text = ladder_report.table(rows) + (
        f"\nMedians of {short_rounds(rounds)} rounds, or of {long_rounds(rounds)} for the CPU job "
        f"and in the guest, on Linux {os.uname().release.split('-')[0]} with {os.cpu_count()} CPUs.\n"
        f"The load average was {load:.1f} before the run and {os.getloadavg()[0]:.1f} after it.\n"
    )
    print(text, end="" if guest else "podman is measured in a guest, which only root can start.\n")
    if record:
        ladder_report.record(TOP / "docs", text, ladder_report.plot(rows))


def guest_main(job: str, programs: str, rounds: str) -> None:
    """The home is a tmpfs, which podman's store needs: the guest's other files are an overlay."""
    tester = pwd.getpwnam("tester")
    in_guest = functools.partial(climb_in_guest, Path(job).read_bytes())
    medians = measure_as(tester.pw_uid, in_guest, Path(programs), int(rounds), tester.pw_dir)
    json.dump(medians, sys.stdout)


if __name__ == "__main__":
    guest_main(*sys.argv[1:])
