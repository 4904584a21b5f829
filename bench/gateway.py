"""`run` of /bin/true on an open connection: with pauses, and back to back on all cores."""

import functools
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.helper import measure_helped
from bench.page import Report, factors, number, ratio_cells, ratio_headings, table
from bench.servers import Client, run_request, serving
from bench.setting import Setting, measure_as_each
from bench.timing import BWRAP, Samples, Trial, interleave, process_trial, ratio

OURS = "gateway"
GAP_SECONDS = 0.02
BURST_SECONDS = 0.5
WORK_DIRECTORIES = 16


def directories(setting: Setting) -> list[Path]:
    paths = [setting.work / str(number) for number in range(WORK_DIRECTORIES)]
    for path in paths:
        path.mkdir(exist_ok=True)
    return paths


def bwrap_trial(setting: Setting) -> Trial:
    lines = (setting.bwrap("/bin/true", directory=path) for path in directories(setting))
    trials = itertools.cycle([process_trial(setting, line) for line in lines])
    return lambda: next(trials)()


def gateway_trial(setting: Setting, socket: Path) -> Trial:
    requests = itertools.cycle(
        [run_request(1, ["/bin/true"], path) for path in directories(setting)]
    )
    client = Client(socket)
    return lambda: client.time(next(requests))


def after_gap(trial: Trial) -> float:
    time.sleep(GAP_SECONDS)
    return trial()


def client_rate(make_trial: Callable[[], Trial], start: float) -> float:
    trial, count = make_trial(), 0
    trial()
    time.sleep(max(0, start - time.monotonic()))
    begun = time.monotonic()
    while (now := time.monotonic()) < start + BURST_SECONDS or not count:
        trial()
        count += 1
    return count / (now - begun)


def burst(make_trial: Callable[[], Trial]) -> float:
    """Runs a second, of one client for each CPU. The wait lets the last burst's teardown end."""
    clients, start = len(os.sched_getaffinity(0)), time.monotonic() + 0.2
    with ProcessPoolExecutor(clients, multiprocessing.get_context("fork")) as pool:
        return sum(pool.map(client_rate, [make_trial] * clients, [start] * clients))


def measure_on(setting: Setting, socket: Path) -> tuple[Samples, Samples]:
    makers: dict[str, Callable[[], Trial]] = {
        BWRAP: functools.partial(bwrap_trial, setting),
        OURS: functools.partial(gateway_trial, setting, socket),
    }
    paced = {name: functools.partial(after_gap, make()) for name, make in makers.items()}
    bursts = {name: functools.partial(burst, make) for name, make in makers.items()}
    return interleave(paced, setting.share(0.3)), interleave(
        bursts, setting.share(0.007), warm_up=0
    )


def measure(setting: Setting) -> tuple[Samples, Samples]:
    if setting.helper:
        return measure_on(setting, setting.helper)
    with serving(setting) as server:
        return measure_on(setting, server.socket)


def report(programs: Path, rounds: int) -> Report:
    found = {f"as {user}": got for user, got in measure_as_each(measure, programs, rounds).items()}
    if os.geteuid() == 0:
        found["through `osaboxd`"] = measure_helped(measure, programs, rounds)
    rows = [
        [
            how,
            *ratio_cells(paced, OURS),
            number(statistics.median(rates[OURS])),
            number(ratio(rates, OURS)),
        ]
        for how, (paced, rates) in found.items()
    ]
    aims = {
        aim: factors({how: ratio(both[index], OURS) for how, both in found.items()})
        for index, aim in enumerate(("latency", "throughput"))
    }
    return Report(table(["", *ratio_headings(), "Runs a second", "× bwrap"], rows), aims)
