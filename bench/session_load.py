"""Many sessions at once, some of them ended badly, and what they leave behind or lose."""

import contextlib
import http.client
import json
import random
import socket
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.load import SEED, Watcher
from bench.processes import WAIT_MAX, children, kill, wait_until
from bench.servers import serving
from bench.setting import TOP, BenchmarkError, Setting

sys.path.append(str(TOP / "clients/python"))
import osabox  # noqa: E402

POLICY = """
[trust]
*/* = a + ports
[level a]
rung = 1
timeout = 120s
[grant ports]
publish = 8000
"""
WAVES, COMMANDS = 5, 100
FILES = {f"file{number}": f"first {number}" for number in range(10)}
WRECK = "rm file*; mkdir junk; echo x >junk/x"
DAEMON = "setsid sleep 3000 & sleep 3000"


def state(setting: Setting) -> Path:
    return setting.home / ".local/state/osabox"


def session_processes(setting: Setting, name: str) -> list[int]:
    """The one that listens on the session's socket, and all below it."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(state(setting) / "sessions" / name / "socket"))
        found = [struct.unpack("i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]]
    for pid in found:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += children(pid)
    return found


def check_logged(setting: Setting, ids: list[str]) -> None:
    logs = (path.read_bytes().splitlines() for path in state(setting).glob("audit.jsonl*"))
    lines = (json.loads(line) for log in logs for line in log)
    counts = Counter(line["id"] for line in lines if line["event"] == "run")
    if wrong := [(id, counts[id]) for id in ids if counts[id] != 1]:
        raise BenchmarkError(f"{len(wrong)} commands have not one audit line, but: {wrong[:10]}.")


class Agent:
    """Works in one session, and knows what its files should hold."""

    def __init__(self, setting: Setting, box: osabox.Client, name: str) -> None:
        self.setting, self.box, self.name = setting, box, name
        self.session, self.work = box.session(name), setting.work / name
        self.dice = random.Random(f"{SEED}/{name}")
        self.files = dict(FILES)
        self.finished: list[str] = []
        self.steps: Counter[str] = Counter()
        self.port = self.kills = 0

    def expect(self, what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise BenchmarkError(f"{self.name}: {what}: {found!r}, and not {wanted!r}.")

    def ended(self, result: osabox.Result, outcome: str = "exited") -> None:
        if result.outcome != outcome or (outcome == "exited" and not result.ok):
            raise BenchmarkError(f"{self.name}: a command ended with {result}.")
        self.finished.append(result.id)

    def check_files(self, when: str) -> None:
        found = {path.name: path.is_file() and path.read_text() for path in self.work.iterdir()}
        self.expect(f"the files {when}", found, self.files)

    def start(self) -> None:
        self.box.start_session(
            self.name, agent="load", trust="any", workdir=self.work, snapshot=True
        )
        self.session.spawn("exec busybox httpd -f -p 127.0.0.1:8000")
        self.port = self.session.publish(8000)

    def undo_all(self, when: str) -> None:
        self.expect(f"conflicts {when}", self.session.undo().conflicts, [])
        self.files = dict(FILES)
        self.check_files(when)

    def get(self, name: str) -> str | None:
        """None until the server listens."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT_MAX)
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            connection.request("GET", f"/{name}")
            return connection.getresponse().read().decode()
        return None

    # The steps. Each has one command.

    def write(self) -> str:
        name, text = self.dice.choice(list(FILES)), str(self.dice.random())
        result = self.session.exec(f"printf {text} >{name}")
        self.ended(result)
        self.expect("changes", result.changes and result.changes.modified, [name])
        self.files[name] = text
        return name

    def port_request(self) -> None:
        name = self.write()
        wait_until(lambda: self.get(name) is not None, f"the server in {self.name}")
        self.expect("the page", self.get(name), self.files[name])

    def job(self) -> None:
        job = self.session.spawn("cat")
        job.write(self.name, close=True)
        self.ended(job.wait(timeout_ms=1000 * WAIT_MAX))
        self.expect("a job's output", job.read().text, self.name)

    def killed_job(self) -> None:
        job = self.session.spawn(DAEMON)
        job.kill()
        self.ended(job.wait(timeout_ms=1000 * WAIT_MAX), "cancelled")

    def cancel(self) -> None:
        call = self.session.start(DAEMON)
        time.sleep(self.dice.random() ** 3)
        call.cancel()
        self.ended(call.result(), "cancelled")

    def undo(self) -> None:
        result = self.session.exec(WRECK)
        self.ended(result)
        self.expect("conflicts", self.box.undo(result.id, workdir=self.work).conflicts, [])
        self.check_files("after an undo")

    def sigkill(self) -> None:
        """Hits the session's process, its init, a reaper or a job, while a command does harm."""
        victim = self.dice.choice(session_processes(self.setting, self.name))
        call = self.session.start(WRECK)
        time.sleep(self.dice.random() ** 3)
        self.kills += kill(victim)
        with contextlib.suppress(osabox.Error):
            call.result()
        with self.session:  # which stops it, unless it has ended
            pass
        self.start()
        self.undo_all("after a kill")

    def play(self) -> None:
        odds: dict[Callable[[], object], int] = {
            self.write: 70,
            self.port_request: 10,
            self.job: 8,
            self.undo: 5,
            self.killed_job: 3,
            self.cancel: 3,
            self.sigkill: 1,
        }
        self.work.mkdir()
        for name, text in FILES.items():
            (self.work / name).write_text(text)
        self.start()
        for step in self.dice.choices(list(odds), list(odds.values()), k=COMMANDS):
            try:
                step()
            except osabox.Error as error:
                raise BenchmarkError(f"{self.name}: {step.__name__} failed: {error}") from None
            self.steps[step.__name__] += 1
        self.check_files("in the end")
        self.undo_all("after undoing the session")
        self.session.stop()


def benchmark(setting: Setting) -> None:
    width, started = setting.share(0.04), time.monotonic()
    steps: Counter[str] = Counter()
    logged = kills = 0
    with ThreadPoolExecutor(width) as pool, serving(setting, POLICY) as server:
        watcher = Watcher(setting, server.pid, 0)
        boxes = [osabox.Client(server.socket) for _ in range(width)]
        for box in boxes:
            box.explain(agent="load", trust="any")
        watcher.servers = dict.fromkeys(watcher.settled(), (0, 0))
        for box in boxes:
            with box.start_session("first", agent="load", trust="any", workdir=setting.work) as one:
                enforcer = one.exec("true").enforced_by
        watcher.begin()
        for wave in range(WAVES):
            agents = [Agent(setting, box, f"s{wave}-{index}") for index, box in enumerate(boxes)]
            list(pool.map(Agent.play, agents, timeout=10 * WAIT_MAX))
            watcher.earlier = set(watcher.processes())
            watcher.take_stock([])
            if left := list(state(setting).glob("sessions/*/socket")):
                raise BenchmarkError(f"sockets are left: {left}.")
            finished = [id for agent in agents for id in agent.finished]
            check_logged(setting, finished)
            logged += len(finished)
            for agent in agents:
                steps += agent.steps
                kills += agent.kills
            print(f"Wave {wave + 1} ended after {time.monotonic() - started:.0f} s.", flush=True)
    print(f"{WAVES * width} sessions and {steps.total()} commands, under {enforcer}:")
    print(", ".join(f"{count} {step}" for step, count in steps.most_common()) + ".")
    print(f"{kills} processes got SIGKILL.")
    print(f"Nothing is left and no file is lost. All {logged} finished commands are logged.")
    print(f"Memory of {len(watcher.servers)} servers after each wave: {watcher.memory} KiB.")
