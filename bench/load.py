"""Many runs through the gateway socket, some of them ended badly, and what they leave behind.

This process starts the server, adopts its orphans and takes stock. A child plays the gateway.
"""

import asyncio
import contextlib
import ctypes
import errno
import functools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from bench.setting import BenchmarkError, Setting, users

sys.path.append(str(Path(__file__).resolve().parents[1] / "clients/python"))
import osabox  # noqa: E402

POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\ntimeout = 3600s\n"
SEED = 1
PATIENCE = 120
GROWTH_KIB = 128  # by which the allocator may settle in each process, after the first phase

# What becomes of a run, and how often.
FATES = {"plain": 87, "stream": 3, "cancel": 6, "cancel stream": 2, "disconnect": 1, "kill": 1}

PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNS = 0x20000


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


@dataclass(frozen=True)
class Site:
    command: list[str]
    socket: Path
    uid: int


# The gateway.


class Gateway:
    def __init__(self, setting: Setting, site: Site, load: Load, watcher: Connection) -> None:
        self.work, self.load, self.watcher = setting.work, load, watcher
        self.clients = [osabox.AsyncClient(site.socket) for _ in range(load.connections)]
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
                ending = await asyncio.wait_for(self.play(index, number), PATIENCE)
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

    async def drive(self) -> None:
        load = self.load
        for box in self.clients[: load.steady]:
            await box.connect()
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
            self.ask("take stock", self.finished)
            self.finished = []
        self.ask("end", self.endings, first.enforced_by)


def play_gateway(setting: Setting, site: Site, load: Load, watcher: Connection) -> None:
    if site.uid != os.geteuid():
        os.setgroups([])
        os.setgid(site.uid)
        os.setuid(site.uid)
    try:
        asyncio.run(Gateway(setting, site, load, watcher).drive())
    except (BenchmarkError, osabox.Error) as error:
        watcher.send(("fail", str(error)))


# The watcher.


def libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*map(ctypes.c_ulong, arguments)) != 0:
        raise BenchmarkError(f"{name}: {os.strerror(ctypes.get_errno())}.")


def descendants() -> dict[int, str]:
    """This process's, each with its name and state."""
    below: dict[int, dict[int, str]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", errors="replace") as file:
            name, _, rest = file.read().rpartition(")")
            state, parent = rest.split()[:2]
            below.setdefault(int(parent), {})[int(pid)] = f"{name}) {state}"
    found: dict[int, str] = {}
    waiting = [os.getpid()]
    while waiting:
        children = below.pop(waiting.pop(), {})
        found |= children
        waiting += children
    return found


def kill(pid: int) -> bool:
    """Pins the process before it checks whose it is, so that a reused id is never hit."""
    try:
        pinned = os.pidfd_open(pid)
    except OSError as error:
        # Older kernels say EINVAL of a process that is just being reaped.
        if error.errno not in (errno.ESRCH, errno.ENOENT, errno.EINVAL):
            raise
        return False
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        try:
            if pid in descendants():
                signal.pidfd_send_signal(pinned, signal.SIGKILL)
                return True
        finally:
            os.close(pinned)
    return False


def memory_kib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(status.split(f"{key}:")[1].split()[0]) for key in ("RssAnon", "VmSwap"))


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

    def begin(self) -> None:
        earlier = None
        while earlier != (now := set(self.processes())):
            earlier = now
            time.sleep(0.3)
        self.servers = {pid: (descriptors(pid), mounts(pid)) for pid in now}

    def kill_one(self, choice: float) -> None:
        victims = sorted(set(self.processes()) - set(self.servers))
        start = int(choice * len(victims))
        self.kills += any(map(kill, victims[start:] + victims[:start]))

    def leftovers(self) -> list[str]:
        found = self.processes()
        left = [f"the process {name}" for pid, name in found.items() if pid not in self.servers]
        for pid, before in self.servers.items():
            if pid not in found or found[pid].endswith("Z"):
                raise BenchmarkError(f"the server's process {pid} ended, and was not killed.")
            now = descriptors(pid), mounts(pid)
            if now[0] > before[0] or now[1] > before[1]:
                left.append(f"(descriptors, mounts) {now} for {before} in {found[pid]}")
        return left

    def take_stock(self, finished: list[str]) -> None:
        deadline = time.monotonic() + PATIENCE / 8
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


@contextlib.contextmanager
def serving(setting: Setting, site: Site) -> Iterator[int]:
    """Gives the server's process id. In the end, whatever came of it is killed."""
    with subprocess.Popen(site.command, env=setting.environment, cwd="/") as server:
        try:
            while f" {site.socket}\n" not in Path("/proc/net/unix").read_text(errors="replace"):
                if server.poll() is not None:
                    raise BenchmarkError(f"{site.command[0]} did not start.")
                time.sleep(0.01)
            time.sleep(0.1)  # from bind() to listen()
            yield server.pid
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(5)
            while left := descendants():
                for pid in left:
                    kill(pid)
                    with contextlib.suppress(ChildProcessError):
                        os.waitpid(pid, os.WNOHANG)


def measure(setting: Setting, site: Site, load: Load) -> None:
    """Call it in a process that has no other children: it ends all its descendants."""
    libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = multiprocessing.Pipe()
    play = functools.partial(play_gateway, setting, site, load, theirs)
    gateway = multiprocessing.get_context("fork").Process(target=play)
    sys.stdout.flush()
    with serving(setting, site) as server:
        started = time.monotonic()
        gateway.start()
        theirs.close()
        watcher = Watcher(setting, server, gateway.pid or 0)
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


def site_options(setting: Setting, name: str) -> tuple[Path, list[str]]:
    socket, policy = setting.base / f"{name}.sock", setting.base / "policy.ini"
    policy.write_text(POLICY)
    policy.chmod(0o644)
    return socket, ["--socket", str(socket), "--policy", str(policy)]


def measure_serve(setting: Setting, load: Load) -> None:
    socket, options = site_options(setting, "serve")
    measure(setting, Site(setting.osabox("serve", *options), socket, os.geteuid()), load)


def measure_helper(setting: Setting, load: Load) -> None:
    """The helper takes a caller's home from its account. Only this mount namespace has that one."""
    uid, passwd = users()["an ordinary user"], setting.base / "passwd"
    account = f"osabox-bench:x:{uid}:{uid}::{setting.home}:/bin/sh\n"
    passwd.write_text(Path("/etc/passwd").read_text() + account)
    for path, mode in ((setting.base, 0o755), (setting.programs, 0o755), (passwd, 0o644)):
        path.chmod(mode)
    (setting.home / ".local").rename(setting.base / "earlier-state")
    for path in (setting.home, setting.work):
        os.chown(path, uid, uid)
    libc("unshare", CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--bind", str(passwd), "/etc/passwd"], check=True)
    socket, options = site_options(setting, "helper")
    command = [str(setting.programs / "osaboxd"), *options, "--group", str(uid)]
    measure(setting, Site(command, socket, uid), load)


def benchmark(setting: Setting) -> None:
    load = Load(runs=10 * setting.rounds)
    print("Against osabox serve:")
    measure_serve(setting, load)
    if os.geteuid() == 0:
        print("Against osaboxd, which an ordinary user calls:")
        measure_helper(setting, load)
