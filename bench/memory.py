"""What an idle sandbox costs outside its command, in memory and CPU, with 500 alive."""

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path

from bench.crowd import BATCH, IDLER, await_idlers, gather, launch, supervisors
from bench.page import Report, factors, number, table
from bench.processes import cpu_seconds, kibibytes, tidying, wait_until
from bench.servers import Client, is_listening, run_request
from bench.setting import (
    PATIENT_POLICY,
    BenchmarkError,
    Setting,
    measure_as,
    need_root,
    ordinary_user,
)
from bench.timing import BWRAP

BARE, RUN, GATEWAY, SESSION = "bare", "`osabox run`", "the gateway", "a session"
OWN = ("PSS", "Page tables")
KERNEL = ("Slab", "Stacks", "Per-CPU", "Other")
IDLE_SECONDS = 3
REST_SECONDS = 3.5  # by then, the watch has found a sandbox idle and has walked its directory
AIM_COUNT = 500
QUIET_KIB = 512  # by which the kernel's memory may move in half a second, and count as settled

Costs = dict[str, float]


def kernel_memory() -> dict[str, int]:
    """Stacks come from vmalloc. Files in a sandbox's tmpfs are Shmem."""
    sizes = kibibytes("/proc/meminfo")
    other = max(0, sizes["VmallocUsed"] - sizes["KernelStack"]) + sizes["Shmem"]
    parts = (sizes["Slab"], sizes["KernelStack"], sizes["Percpu"], other)
    return dict(zip(KERNEL, parts, strict=True))


def has_settled() -> bool:
    """The kernel frees namespaces in the background."""
    before = sum(kernel_memory().values())
    time.sleep(0.5)
    return abs(sum(kernel_memory().values()) - before) < QUIET_KIB


def cpu_share(pids: list[int]) -> float:
    start, before = time.monotonic(), sum(map(cpu_seconds, pids))
    time.sleep(IDLE_SECONDS if pids else 0)
    end = time.monotonic()
    return (sum(map(cpu_seconds, pids)) - before) / (end - start)


def weigh(start_all: Callable[[], object], count: int, watched: bool = True) -> Costs:
    """In KiB for each sandbox, but for the CPU, which is that of all."""
    wait_until(has_settled, "the kernel's memory to settle")
    before = kernel_memory()
    with tidying():
        _kept = start_all()
        time.sleep(REST_SECONDS if watched else 1)
        pids = supervisors()
        share = cpu_share(pids)
        sums = {part: size - before[part] for part, size in kernel_memory().items()}
        sums["PSS"] = sum(kibibytes(f"/proc/{pid}/smaps_rollup")["Pss"] for pid in pids)
        sums["Page tables"] = sum(kibibytes(f"/proc/{pid}/status")["VmPTE"] for pid in pids)
        sums["Processes"] = len(pids)
    return {part: size / count for part, size in sums.items()} | {"CPU": share}


def fill_gateway(setting: Setting, policy: str, count: int) -> list[Client]:
    """The runs last as long as the clients are kept."""
    path, clients = setting.base / "sockets/serve.sock", []
    path.parent.mkdir()
    os.chown(path.parent, setting.uid, -1)
    launch(setting, setting.osabox("serve", "--socket", str(path), "--policy", policy))
    wait_until(lambda: is_listening(str(path)), "osabox serve")
    for first in range(0, count, BATCH):
        last = min(first + BATCH, count)
        os.seteuid(setting.uid)
        clients.append(Client(path))
        os.seteuid(0)
        for call in range(first, last):
            clients[-1].socket.sendall(run_request(call, IDLER, setting.work))
        await_idlers(last)
    return clients


def start_sessions(setting: Setting, policy: str, count: int) -> None:
    """They have no job. They become our children, and so end with the rest."""
    for index in range(count):
        argv = setting.osabox("session", "start", f"idle{index}", "--policy", policy)
        if launch(setting, argv).wait() != 0:
            said = (setting.base / "complaints").read_text().splitlines()[-1:]
            raise BenchmarkError(f"a session did not start: {''.join(said)}")


def measure(uid: int, count: int, setting: Setting) -> dict[str, Costs]:
    """As root, since a supervisor is not dumpable, and hides its memory from its own user."""
    setting.hand_over(uid)
    policy = setting.write("policy.ini", PATIENT_POLICY)
    commands = {
        BARE: IDLER,
        BWRAP: setting.bwrap(*IDLER),
        RUN: setting.osabox("run", "--policy", policy, "--", *IDLER),
    }
    found = {
        name: weigh(functools.partial(gather, setting, argv, count), count, name == RUN)
        for name, argv in commands.items()
    }
    found[GATEWAY] = weigh(functools.partial(fill_gateway, setting, policy, count), count)
    bare = found.pop(BARE)
    for costs in found.values():
        costs.update({part: costs[part] - bare[part] for part in KERNEL})
    found[SESSION] = weigh(functools.partial(start_sessions, setting, policy, count), count)
    return found


def total(costs: Costs, parts: tuple[str, ...] = OWN + KERNEL) -> float:
    return sum(costs[part] for part in parts)


def cells(costs: Costs, peer: Costs) -> list[str]:
    return [
        f"{costs['Processes']:.1f}",
        *(str(round(costs[part])) for part in OWN),
        number(total(costs, OWN) / total(peer, OWN)),
        *(str(round(costs[part])) for part in KERNEL),
        number(total(costs) / total(peer)),
        f"{costs['CPU']:.1%}",
    ]


def report(programs: Path, rounds: int) -> Report:
    need_root("read the supervisors' memory")
    count = AIM_COUNT if rounds >= 100 else rounds  # few rounds ask for a quick trial
    ways = measure_as(0, functools.partial(measure, ordinary_user(), count), programs, rounds)
    rows = [[name, *cells(costs, ways[BWRAP])] for name, costs in ways.items()]
    headings = ["Processes", *OWN, "× bwrap", *KERNEL, "All, × bwrap", f"CPU of all {count}"]
    ratios = {f"for {name}": total(ways[name]) / total(ways[BWRAP]) for name in (RUN, GATEWAY)}
    shares = [f"{ways[name]['CPU']:.1%} for {name}" for name in (RUN, GATEWAY, SESSION)]
    aims = {"memory": factors(ratios), "idle": ", ".join(shares)}
    return Report(table(["KiB for each", *headings], rows), aims)
