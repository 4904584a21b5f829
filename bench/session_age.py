"""One session of many commands, beside a fresh one at its start and at its end."""

import statistics
import sys
import time

from bench.load import GROWTH_KIB, descriptors, memory_kib
from bench.processes import WAIT_MAX
from bench.servers import serving
from bench.session_load import POLICY, check_logged, session_processes
from bench.setting import TOP, BenchmarkError, Setting
from bench.timing import interleave

sys.path.append(str(TOP / "clients/python"))
import osabox  # noqa: E402

SLOWER_MAX = 1.25


class Worker:
    """Each of its commands gives one file new content."""

    def __init__(self, setting: Setting, box: osabox.Client, name: str, snapshot: bool) -> None:
        work = setting.work / name
        work.mkdir()
        self.session = box.start_session(
            name, agent="load", trust="any", workdir=work, snapshot=snapshot
        )
        self.processes = session_processes(setting, name)
        self.finished: list[str] = []

    def command(self) -> float:
        start = time.perf_counter()
        result = self.session.start(f"echo {len(self.finished)} >file").result(WAIT_MAX)
        if not result.ok:
            raise BenchmarkError(f"a command ended with {result}.")
        self.finished.append(result.id)
        return 1000 * (time.perf_counter() - start)

    def size(self) -> tuple[int, int]:
        """The KiB and the descriptors of the session's process and its init."""
        return sum(map(memory_kib, self.processes)), sum(map(descriptors, self.processes))


def against_fresh(old: Worker, fresh: Worker, rounds: int) -> float:
    with fresh.session:
        samples = interleave({"old": old.command, "fresh": fresh.command}, rounds)
    return statistics.median(samples["old"]) / statistics.median(samples["fresh"])


def measure(setting: Setting, box: osabox.Client, snapshot: bool) -> None:
    name, rounds = "snapshot" if snapshot else "plain", setting.share(0.2, least=100)
    old = Worker(setting, box, name, snapshot)
    with old.session:
        first = against_fresh(old, Worker(setting, box, f"{name}-first", snapshot), rounds)
        before = old.size()
        while len(old.finished) < 10 * setting.rounds - rounds:
            old.command()
        last = against_fresh(old, Worker(setting, box, f"{name}-last", snapshot), rounds)
        after = old.size()
    check_logged(setting, old.finished)
    print(
        f"{name}: {len(old.finished)} commands. {first:.2f}× a fresh session at the start, "
        f"{last:.2f}× at the end. (KiB, descriptors): {before}, then {after}.",
        flush=True,
    )
    if last > SLOWER_MAX:
        raise BenchmarkError("the session has become slower.")
    if after[0] - before[0] > GROWTH_KIB * len(old.processes) or after[1] > before[1]:
        raise BenchmarkError("the session has grown.")


def benchmark(setting: Setting) -> None:
    with serving(setting, POLICY) as server, osabox.Client(server.socket) as box:
        for snapshot in (False, True):
            measure(setting, box, snapshot)
