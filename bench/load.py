"""Many runs through the gateway socket, some of them ended badly, and what they leave behind.

This process starts the server, adopts its orphans and takes stock. A child plays the gateway.
"""

import asyncio
import contextlib
import functools
import json
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from bench.processes import WAIT_MAX, children, descendants, kibibytes, kill
from bench.servers import Server, helping, serving
from bench.setting import TOP, BenchmarkError, Setting, become, ordinary_user

sys.path.append(str(TOP / "clients/python"))
import osabox  # noqa: E402

POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\ntimeout = 3600s\n"
SEED = 1
BUILDER_YOUTH_SECONDS = 1.0  # as in launcher/builder/protocol.h
GROWTH_KIB = 128  # by which the allocator may settle in each process, after the first phase

# What becomes of a run, and how often.
FATES = {"plain": 87, "stream": 3, "cancel": 6, "cancel stream": 2, "disconnect": 1, "kill": 1}


@dataclass(frozen=True)
class Load:
    runs: int
    connections: int = 50
    phases: int = 5
    fates: dict[str, int] = field(default_factory=lambda: FATES)

    @property
    def steady(self) -> int:
        """These connections last throughout, so that a leak in their processes adds up."""
        return max(1, self.connections // 5)


# The gateway.


class Gateway:
    def __init__(self, setting: Setting, server: Server, load: Load, watcher: Connection) -> None:
        self.work, self.load, self.watcher = setting.work, load, watcher
        self.clients = [osabox.AsyncClient(server.socket) for _ in range(load.connections)]
        self.reconnecting = [asyncio.Lock() for _ in self.clients]
        self.finished: list[str] = []
        self.endings: Counter[str] = Counter()
        self.rough = False  # until the first kill or disconnect, no run may fail

    def ask(self, *request: object) -> None:
        self.watcher.send(request)
        self.watcher.recv()

    async def plain(self, box: osabox.AsyncClient, name: str, command: str) -> osabox.Result:
        return await box.run(
            command, agent="load", trust="any", workdir=self.work, session=name, stdin=name
        )

    async def stream(self, box: osabox.AsyncClient, name: str, cancel: bool) -> osabox.Result:
        command = "echo; sleep 3000" if cancel else "head -c 300000 /dev/zero"
        size = 0
        async with box.stream(
            command, agent="load", trust="any", workdir=self.work, session=name
        ) as stream:
            async for event in stream:
                if isinstance(event, osabox.Output) and event.stream == "stdout":
                    size += len(event.data)
                    if cancel:
                        stream.cancel()
            result = await stream.result()
        if result.ok and size != 300000:
            raise BenchmarkError(f"{name} streamed {size} bytes of 300000.")
        return result

    async def abandon(self, index: int, name: str, fate: str, delay: float) -> None:
        box = self.clients[index]
        run = asyncio.create_task(self.plain(box, name, "sleep 3000 & sleep 3000"))
        await asyncio.sleep(delay)
        if fate == "disconnect":
            await self.reconnect(index)
        run.cancel()
        with contextlib.suppress(asyncio.CancelledError, osabox.Error):
            await run

    async def reconnect(self, index: int) -> None:
        async with self.reconnecting[index]:
            self.rough = True
            await self.clients[index].connect()

    async def play(self, index: int, number: int) -> str:
        """Makes one run, and says how it ended."""
        dice, name, box = random.Random(f"{SEED}/{number}"), f"run-{number}", self.clients[index]
        (fate,) = dice.choices(list(self.load.fates), list(self.load.fates.values()))
        if fate == "disconnect" and index < self.load.steady:
            fate = "cancel"
        if fate in ("cancel", "disconnect"):
            await self.abandon(index, name, fate, dice.random() ** 3)
            return "cancelled" if fate == "cancel" else "disconnected"
        if fate == "kill":
            self.rough = True
            self.ask("kill", dice.random())
        if "stream" in fate:
            result = await self.stream(box, name, cancel=fate != "stream")
        else:
            result = await self.plain(box, name, "cat")
            if result.ok and result.text != name:
                raise BenchmarkError(f"{name} got the output {result.text!r}.")
        self.finished.append(name)
        if result.ok or (fate, result.outcome) == ("cancel stream", "cancelled"):
            return "succeeded" if result.ok else "cancelled"
        raise osabox.Error(None, f"{result.outcome}: {result.message} {result.error_text}")

    async def lane(self, index: int, numbers: Iterator[int]) -> None:
        for number in numbers:
            try:
                ending = await asyncio.wait_for(self.play(index, number), WAIT_MAX)
            except TimeoutError:
                raise BenchmarkError(f"run-{number} got no answer.") from None
            except osabox.Error as error:
                if not self.rough:
                    raise BenchmarkError(f"run-{number} failed for no reason: {error}") from None
                ending = "struck by a kill or a disconnect"
                if index >= self.load.steady:
                    await self.mend(index)
            self.endings[ending] += 1

    async def mend(self, index: int) -> None:
        async with self.reconnecting[index]:
            try:
                await self.clients[index].explain(agent="load", trust="any")
            except osabox.Error:
                await self.clients[index].connect()

    async def use_spares(self) -> None:
        """A spare must go with its connection's next run, and that tells it from a leak."""
        self.ask("note spares")
        await asyncio.sleep(BUILDER_YOUTH_SECONDS)  # or the spare's builder would make the next
        for box in self.clients[: self.load.steady]:
            with contextlib.suppress(osabox.Error):  # a kill may have hit the spare
                await self.plain(box, "spare", "true")

    async def drive(self) -> None:
        load = self.load
        for box in self.clients[: load.steady]:
            await box.connect()
            await box.explain(agent="load", trust="any")
        self.ask("find servers")
        for box in self.clients[: load.steady]:
            if not (first := await self.plain(box, "first", "cat")).ok:
                raise BenchmarkError(f"the first run failed: {first}")
        self.ask("begin")
        for phase in range(load.phases):
            numbers = iter(range(phase, load.runs, load.phases))
            for box in self.clients[load.steady :]:
                await box.connect()
            lanes = [self.lane(index, numbers) for index in 2 * list(range(load.connections))]
            await asyncio.gather(*lanes)
            for box in self.clients[load.steady :]:
                await box.close()
            for box in self.clients[: load.steady]:
                await box.explain(agent="load", trust="any")  # so its cancels have been sent
            await self.use_spares()
            self.ask("take stock", self.finished)
            self.finished = []
        self.ask("end", self.endings, first.enforced_by)


def play_gateway(setting: Setting, server: Server, load: Load, watcher: Connection) -> None:
    become(server.caller)
    try:
        asyncio.run(Gateway(setting, server, load, watcher).drive())
    except (BenchmarkError, osabox.Error) as error:
        watcher.send(("fail", str(error)))


# The watcher.


def memory_kib(pid: int) -> int:
    sizes = kibibytes(f"/proc/{pid}/status")
    return sizes["RssAnon"] + sizes["VmSwap"]


def descriptors(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except PermissionError:
        # Of a process that is not dumpable, Linux 6.2 and later tell the count as the size.
        if count := os.stat(f"/proc/{pid}/fd").st_size:
            return count
        raise BenchmarkError("this kernel shows the server's descriptors only to root.") from None


def mounts(pid: int) -> int:
    return Path(f"/proc/{pid}/mountinfo").read_bytes().count(b"\n")


class Watcher:
    def __init__(self, setting: Setting, server: int, gateway: int) -> None:
        self.state = setting.home / ".local/state/osabox"
        self.server, self.gateway = server, gateway
        self.servers: dict[int, tuple[int, int]] = {}  # the descriptors and mounts of each
        self.spare_processes = 0  # what the steady connections' workers and spares come to
        self.worker_descriptors = 0  # after one run
        self.earlier: set[int] = set()  # the processes before the spares were last used
        self.memory: list[int] = []
        self.kills = self.logged = 0

    def processes(self) -> dict[int, str]:
        """All that came of the server. Orphans that have ended are reaped, as init would."""
        found = descendants()
        found.pop(self.gateway, None)
        for pid in set(found) - {self.server}:
            with contextlib.suppress(ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    del found[pid]
        return found

    def settled(self) -> set[int]:
        earlier = None
        while earlier != (now := set(self.processes())):
            earlier = now
            time.sleep(0.3)
        return now

    def kept_workers(self) -> set[int]:
        """A connection keeps one for its next run. A second is a leak."""
        connections = set(self.servers) - {self.server}
        return {workers[0] for workers in map(children, connections) if len(workers) == 1}

    def begin(self) -> None:
        self.spare_processes = len(self.settled() - set(self.servers))
        self.servers = {pid: (descriptors(pid), mounts(pid)) for pid in self.servers}
        self.worker_descriptors = max(map(descriptors, self.kept_workers()), default=0)

    def kill_one(self, choice: float) -> None:
        victims = sorted(set(self.processes()) - set(self.servers))
        start = int(choice * len(victims))
        self.kills += any(map(kill, victims[start:] + victims[:start]))

    def strays(self, found: dict[int, str]) -> list[str]:
        """All but the servers, their kept workers, and the spares that those have just built."""
        others, workers = set(found) - set(self.servers), self.kept_workers()
        if len(others) <= self.spare_processes:
            others &= self.earlier - workers
        left = [f"the process {found[pid]}" for pid in others]
        for pid in workers:
            with contextlib.suppress(FileNotFoundError):
                if (count := descriptors(pid)) > self.worker_descriptors:
                    left.append(f"{count} descriptors for {self.worker_descriptors} in {pid}")
        return left

    def leftovers(self) -> list[str]:
        found = self.processes()
        left = []
        for pid, before in self.servers.items():
            if pid not in found or found[pid].endswith("Z"):
                raise BenchmarkError(f"the server's process {pid} ended, and was not killed.")
            now = descriptors(pid), mounts(pid)
            if now[0] > before[0] or now[1] > before[1]:
                left.append(f"(descriptors, mounts) {now} for {before} in {found[pid]}")
        return left + self.strays(found)

    def take_stock(self, finished: list[str]) -> None:
        deadline = time.monotonic() + WAIT_MAX / 8
        while left := self.leftovers():
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{len(left)} left behind: {'; '.join(left[:10])}.")
            time.sleep(0.05)
        self.memory.append(sum(map(memory_kib, self.servers)))
        if self.memory[-1] - self.memory[0] > GROWTH_KIB * len(self.servers):
            raise BenchmarkError(f"the servers' memory grows: {self.memory} KiB.")
        logs = (path.read_bytes().splitlines() for path in self.state.glob("audit.jsonl*"))
        lines = (json.loads(line) for log in logs for line in log)
        counts = Counter(line["session"] for line in lines if line["event"] == "run")
        if wrong := {name: counts[name] for name in finished if counts[name] != 1}:
            raise BenchmarkError(f"finished runs have not one audit line, but: {wrong}.")
        self.logged += len(finished)

    def follow(self, gateway: Connection) -> tuple[Counter[str], str]:
        """Does what the gateway asks. Returns how its runs ended, and what enforced limits."""
        while True:
            match gateway.recv():
                case ("find servers",):
                    self.servers = dict.fromkeys(self.settled(), (0, 0))
                case ("note spares",):
                    self.earlier = set(self.processes())
                case ("begin",):
                    self.begin()
                case ("kill", choice):
                    self.kill_one(choice)
                case ("take stock", finished):
                    self.take_stock(finished)
                case ("fail", why):
                    raise BenchmarkError(why)
                case ("end", endings, enforcer):
                    gateway.send(None)
                    return endings, enforcer
            gateway.send(None)


def measure(setting: Setting, server: Server, load: Load) -> None:
    ours, theirs = multiprocessing.Pipe()
    play = functools.partial(play_gateway, setting, server, load, theirs)
    gateway = multiprocessing.get_context("fork").Process(target=play)
    sys.stdout.flush()
    started = time.monotonic()
    gateway.start()
    theirs.close()
    watcher = Watcher(setting, server.pid, gateway.pid or 0)
    endings, enforcer = watcher.follow(ours)
    seconds = time.monotonic() - started
    gateway.join()
    print(f"{load.runs} runs over {load.connections} connections in {seconds:.0f} s.")
    print(f"Limits enforced by {enforcer}. {watcher.kills} processes got SIGKILL.")
    print(", ".join(f"{count} {ending}" for ending, count in endings.most_common()) + ".")
    print(f"No process, mount or descriptor left. All {watcher.logged} finished runs are logged.")
    print(f"Memory of {len(watcher.servers)} servers after each phase: {watcher.memory} KiB.\n")
    if endings["struck by a kill or a disconnect"] > 2 * load.connections + load.runs / 10:
        raise BenchmarkError("more runs failed than the kills and disconnects can explain.")


def measure_serve(setting: Setting, load: Load) -> None:
    with serving(setting, POLICY) as server:
        measure(setting, server, load)


def measure_helper(setting: Setting, load: Load) -> None:
    (setting.home / ".local").rename(setting.base / "earlier-state")
    with helping(setting, ordinary_user(), POLICY) as server:
        measure(setting, server, load)


def benchmark(setting: Setting) -> None:
    load = Load(runs=10 * setting.rounds)
    print("Against osabox serve:")
    measure_serve(setting, load)
    if os.geteuid() == 0:
        print("Against osaboxd, which an ordinary user calls:")
        measure_helper(setting, load)
