"""An `osabox serve` or an `osaboxd` of the benchmark's own, and the barest client of them."""

import contextlib
import json
import pwd
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.processes import libc, tidying, wait_until
from bench.setting import PATIENT_POLICY, BenchmarkError, Setting

CLONE_NEWNS = 0x20000
ACCEPTS_CONNECTIONS = "00010000"


@dataclass(frozen=True)
class Server:
    pid: int
    socket: Path
    caller: int  # the uid that it admits


def is_listening(path: str) -> bool:
    rows = map(str.split, Path("/proc/net/unix").read_text(errors="replace").splitlines())
    return any(row[-1] == path and row[3] == ACCEPTS_CONNECTIONS for row in rows)


@contextlib.contextmanager
def _running(setting: Setting, argv: Sequence[str], policy: str, last_socket: str) -> Iterator[int]:
    options = ["--policy", setting.write("policy.ini", policy)]
    with tidying():
        server = subprocess.Popen([*argv, *options], env=setting.environment, cwd="/")
        try:
            wait_until(lambda: server.poll() is not None or is_listening(last_socket), argv[0])
            if server.returncode is not None:
                raise BenchmarkError(f"{argv[0]} did not start.")
            yield server.pid
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(5)


@contextlib.contextmanager
def serving(setting: Setting, policy: str = PATIENT_POLICY) -> Iterator[Server]:
    """In the end it kills every descendant of this process, as helping() does."""
    path = setting.base / "serve.sock"
    with _running(
        setting, setting.osabox("serve", "--socket", str(path)), policy, str(path)
    ) as pid:
        yield Server(pid, path, setting.uid)


def _add_account(setting: Setting, uid: int) -> None:
    """The helper takes a caller's home from its account. Only our new mount namespace has it."""
    account = f"osabox-bench:x:{uid}:{uid}::{setting.home}:/bin/sh\n"
    passwd = setting.write("passwd", Path("/etc/passwd").read_text() + account)
    libc("unshare", CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--bind", passwd, "/etc/passwd"], check=True)


@contextlib.contextmanager
def helping(setting: Setting, uid: int, policy: str = PATIENT_POLICY) -> Iterator[Server]:
    setting.hand_over(uid)
    if uid not in {account.pw_uid for account in pwd.getpwall()}:
        _add_account(setting, uid)
    path = setting.base / "helper.sock"
    argv = [str(setting.programs / "osaboxd"), "--socket", str(path), "--group", str(uid)]
    with _running(setting, argv, policy, f"{path}.launch") as pid:
        yield Server(pid, path, uid)


def request(number: int, method: str, parameters: Mapping[str, object]) -> bytes:
    call = {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}
    return json.dumps(call).encode() + b"\n"


def run_request(number: int, argv: Sequence[str], work: Path) -> bytes:
    """The shipped policy gives this agent the `strict` level."""
    parameters = {"agent": "bench", "trust": "any", "argv": argv, "workdir": str(work)}
    return request(number, "run", parameters)


class Client:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.replies = self.socket.makefile("rb")

    def call(self, method: str, parameters: Mapping[str, object]) -> None:
        self.socket.sendall(request(1, method, parameters))
        reply = self.replies.readline()
        if "result" not in json.loads(reply or "{}"):
            raise BenchmarkError(f"{method} failed: {reply!r}")

    def time(self, request: bytes) -> float:
        """The milliseconds from the request to the end of the reply."""
        start = time.perf_counter_ns()
        self.socket.sendall(request)
        reply = self.replies.readline()
        elapsed = time.perf_counter_ns() - start
        result = json.loads(reply or "{}").get("result", {})
        if (result.get("outcome"), result.get("exit_code")) != ("exited", 0):
            raise BenchmarkError(f"a run through the gateway failed: {reply!r}")
        return elapsed / 1e6
