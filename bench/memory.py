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
from bench.setting import PATIENT_POLICY, USER, Setting, measure_as, need_root, users
from bench.timing import BWRAP

BARE, RUN, GATEWAY = "bare", "`osabox run`", "the gateway"
OWN = ("PSS", "Page tables")
KERNEL = ("Slab", "Stacks", "Per-CPU", "Other")
IDLE_SECONDS = 2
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


def weigh(start_all: Callable[[], object], count: int) -> Costs:
    """In KiB for each sandbox, but for the CPU, which is that of all."""
    wait_until(has_settled, "the kernel's memory to settle")
    before = kernel_memory()
    with tidying():
        _kept = start_all()
        time.sleep(1)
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
        name: weigh(functools.partial(gather, setting, argv, count), count)
        for name, argv in commands.items()
    }
    found[GATEWAY] = weigh(functools.partial(fill_gateway, setting, policy, count), count)
    bare = found.pop(BARE)
    return {
        name: costs | {part: costs[part] - bare[part] for part in KERNEL}
        for name, costs in found.items()
    }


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
    count = max(1, rounds // 2)
    found = {
        user: measure_as(0, functools.partial(measure, uid, count), programs, rounds)
        for user, uid in users().items()
    }
    rows = [
        [f"{name}, as {user}", *cells(costs, ways[BWRAP])]
        for user, ways in found.items()
        for name, costs in ways.items()
    ]
    headings = ["Processes", *OWN, "× bwrap", *KERNEL, "All, × bwrap", f"CPU of all {count}"]
    ways = found[USER]
    ratios = {f"for {name}": total(ways[name]) / total(ways[BWRAP]) for name in (RUN, GATEWAY)}
    return Report(table(["KiB for each", *headings], rows), {"memory": factors(ratios)})
