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

OURS, FLOOR = "gateway", "floor"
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


def floor_line(setting: Setting) -> list[str]:
    """The same namespaces and one mount, with no policy, filter, limit or log."""
    links = [word for name in ("lib", "lib64") for word in ("--symlink", f"usr/{name}", f"/{name}")]
    program = str(setting.programs / "osabox-bwrap")
    return [program, "--unshare-all", "--ro-bind", "/usr", "/usr", *links, "/usr/bin/true"]


def measure_on(setting: Setting, socket: Path) -> tuple[Samples, Samples]:
    makers: dict[str, Callable[[], Trial]] = {
        BWRAP: functools.partial(bwrap_trial, setting),
        OURS: functools.partial(gateway_trial, setting, socket),
    }
    trials = {name: make() for name, make in makers.items()}
    trials[FLOOR] = process_trial(setting, ["/bin/true"])
    makers[FLOOR] = functools.partial(process_trial, setting, floor_line(setting))
    paced = {name: functools.partial(after_gap, trial) for name, trial in trials.items()}
    bursts = {name: functools.partial(burst, make) for name, make in makers.items()}
    return interleave(paced, setting.share(0.3)), interleave(bursts, setting.share(0.025), 0)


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
            number(ratio(paced, FLOOR)),
            number(statistics.median(rates[OURS])),
            number(ratio(rates, OURS)),
            number(ratio(rates, FLOOR)),
        ]
        for how, (paced, rates) in found.items()
    ]
    headings = ["", *ratio_headings(), "Floor", "Runs a second", "× bwrap", "Floor"]
    aims = {
        aim: factors({how: ratio(both[index], OURS) for how, both in found.items()})
        for index, aim in enumerate(("latency", "throughput"))
    }
    return Report(table(headings, rows), aims)
