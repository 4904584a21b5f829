"""Timing several ways of doing one thing, side by side, and printing them as ratios."""

import math
import os
import random
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from bench.setting import BenchmarkError, Setting

WARM_UP_ROUNDS = 10

# Does the thing once, and returns the milliseconds that it took.
Trial = Callable[[], float]


def process_trial(setting: Setting, argv: Sequence[str]) -> Trial:
    """From posix_spawn to the end of waitpid, with every stream on /dev/null."""
    environment = setting.environment
    streams = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
    arguments = list(argv)

    def trial() -> float:
        start = time.perf_counter_ns()
        child = os.posix_spawn(arguments[0], arguments, environment, file_actions=streams)
        status = os.waitpid(child, 0)[1]
        elapsed = time.perf_counter_ns() - start
        if status != 0:
            again = subprocess.run(argv, env=environment, capture_output=True, text=True)
            raise BenchmarkError(f"{shlex.join(argv)} failed. Run again, it said: {again.stderr}")
        return elapsed / 1e6

    return trial


def interleave(
    trials: Mapping[str, Trial], rounds: int, warm_up: int = WARM_UP_ROUNDS
) -> dict[str, list[float]]:
    """Each round has a new order: a trial also pays for the kernel's clean-up after the last."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    order = list(trials)
    shuffler = random.Random(0)
    for _ in range(warm_up + rounds):
        shuffler.shuffle(order)
        for name in order:
            samples[name].append(trials[name]())
    return {name: values[warm_up:] for name, values in samples.items()}


def p99(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def print_ratios(samples: Mapping[str, Sequence[float]], peer: str) -> None:
    """Prints a Markdown table."""
    summaries: list[Callable[[Sequence[float]], float]] = [statistics.median, p99]
    width = max(map(len, samples))
    headings = ["median ms", f"× {peer}", "p99 ms", f"× {peer}"]

    def print_row(name: str, cells: Sequence[str]) -> None:
        print(f"| {name:{width}} | " + " | ".join(f"{cell:>9}" for cell in cells) + " |")

    print_row("", headings)
    print_row("-" * width, ["--------:"] * len(headings))
    for name, values in samples.items():
        cells = []
        for summary in summaries:
            cells += [f"{summary(values):.2f}", f"{summary(values) / summary(samples[peer]):.2f}"]
        print_row(name, cells)
