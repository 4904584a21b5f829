"""Timing several ways of doing one thing, side by side, and summing them up."""

import math
import os
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from bench.setting import BenchmarkError, Setting

WARM_UP_ROUNDS = 10
BWRAP = "the bwrap line"

# Does the thing once, and returns the milliseconds that it took.
Trial = Callable[[], float]
Samples = dict[str, list[float]]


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
            setting.output(argv)  # again, to hear why
            raise BenchmarkError(f"{argv[0]} failed once, with the wait status {status}.")
        return elapsed / 1e6

    return trial


def interleave(trials: Mapping[str, Trial], rounds: int, warm_up: int = WARM_UP_ROUNDS) -> Samples:
    """Each round has a new order: a trial also pays for the kernel's clean-up after the last."""
    samples: Samples = {name: [] for name in trials}
    order = list(trials)
    shuffler = random.Random(0)
    for _ in range(warm_up + rounds):
        shuffler.shuffle(order)
        for name in order:
            samples[name].append(trials[name]())
    return {name: values[warm_up:] for name, values in samples.items()}


def p99(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def time_commands(setting: Setting, commands: Mapping[str, Sequence[str]], rounds: int) -> Samples:
    trials = {name: process_trial(setting, argv) for name, argv in commands.items()}
    return interleave(trials, rounds, warm_up=min(WARM_UP_ROUNDS, math.ceil(rounds / 10)))


def ratio(samples: Samples, name: str, peer: str = BWRAP) -> float:
    return statistics.median(samples[name]) / statistics.median(samples[peer])


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float, float]:
    """The median of the rounds' ratios, and the ends of its 95% interval by the sign test."""
    ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
    outside = max(0, math.floor(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios))) - 1)
    return statistics.median(ratios), ratios[outside], ratios[-1 - outside]
