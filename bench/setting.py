"""Where a benchmark runs: as whom, with which programs, in which throwaway directories."""

import itertools
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

TOP = Path(__file__).resolve().parent.parent
ROOT, USER = "root", "a user"

# The shipped policy, with time for a command that waits while others are measured.
PATIENT_POLICY = (TOP / "policy.ini").read_text().replace("= 60s", "= 3600s")

Found = TypeVar("Found")


class BenchmarkError(Exception):
    """Something did not work, so there is no figure to give."""


@dataclass(frozen=True)
class Setting:
    base: Path
    rounds: int
    helper: Path | None = None  # the socket of an osaboxd that the benchmark started

    @property
    def uid(self) -> int:
        return self.home.stat().st_uid

    @property
    def programs(self) -> Path:
        return self.base / "bin"

    @property
    def home(self) -> Path:
        return self.base / "home"

    @property
    def work(self) -> Path:
        """Empty at first, and the current directory."""
        return self.base / "work"

    @property
    def environment(self) -> dict[str, str]:
        """The XDG_RUNTIME_DIR is the way to the user's systemd, and so to a cgroup."""
        variables = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(self.home)}
        # No run goes through a helper that the host has.
        variables["OSABOX_SOCKET"] = str(self.helper or self.base / "no-helper.sock")
        runtime = Path(f"/run/user/{self.uid}")
        return variables | ({"XDG_RUNTIME_DIR": str(runtime)} if runtime.is_dir() else {})

    def share(self, part: float, least: int = 1) -> int:
        """A count that follows --rounds."""
        return max(least, round(self.rounds * part))

    def write(self, name: str, text: str) -> str:
        path = self.base / name
        path.write_text(text)
        path.chmod(0o644)
        return str(path)

    def hand_over(self, uid: int) -> None:
        """For root, which stays root, to start commands here as that user."""
        for path in (self.base, self.programs):
            path.chmod(0o755)
        for path in (self.home, self.work):
            os.chown(path, uid, uid)

    def output(self, argv: Sequence[str]) -> str:
        done = subprocess.run(
            argv, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise BenchmarkError(f"{' '.join(argv)[:300]} failed: {done.stderr}")
        return done.stdout

    def enforcer(self, *options: str) -> str:
        """What enforces the limits of a run with these options."""
        result = self.base / "result.json"
        self.output(self.osabox("run", *options, "--result", str(result), "--", "/bin/true"))
        return str(json.loads(result.read_text())["enforced_by"])

    def osabox(self, *arguments: str) -> list[str]:
        return [str(self.programs / "osabox"), *arguments]

    def bwrap(self, *command: str, directory: Path | None = None) -> list[str]:
        """The peer: the command line that Osabox replaces."""
        work = str(directory or self.work)
        return [
            *("/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session"),
            *("--clearenv", "--setenv", "PATH", "/usr/bin:/bin"),
            *("--setenv", "HOME", work, "--setenv", "LANG", "C.UTF-8"),
            *("--ro-bind", "/usr", "/usr", "--ro-bind", "/bin", "/bin"),
            *("--ro-bind", "/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
            *("--ro-bind", "/etc/ssl", "/etc/ssl"),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *("--bind", work, work, "--chdir", work, "--", *command),
        ]


Benchmark = Callable[[Setting], None]


def ordinary_user() -> int:
    """For root, an id of no account. Anyone else is one."""
    taken = {account.pw_uid for account in pwd.getpwall()}
    return os.geteuid() or next(uid for uid in itertools.count(54321) if uid not in taken)


def users() -> dict[str, int]:
    return ({ROOT: 0} if os.geteuid() == 0 else {}) | {USER: ordinary_user()}


def need_root(why: str) -> None:
    if os.geteuid() != 0:
        raise BenchmarkError(f"only root can {why}.")


def become(uid: int) -> None:
    if uid != os.geteuid():
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)


def _furnish(setting: Setting, programs: Path, uid: int) -> None:
    """Copies the programs, since the checkout may be closed to that user."""
    for directory in (setting.base, setting.programs, setting.home, setting.work):
        directory.mkdir(exist_ok=True)
        os.chown(directory, uid, -1)
    for path in programs.iterdir():
        if path.is_file() and os.access(path, os.X_OK):
            os.chown(shutil.copy(path, setting.programs), uid, -1)


def _run_in_child(benchmark: Benchmark, setting: Setting, uid: int) -> int:
    try:
        become(uid)
        os.chdir(setting.work)
        benchmark(setting)
        return 0
    except BenchmarkError as error:
        print(f"bench: {error}", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
    return 1


def run_as(
    uid: int, benchmark: Benchmark, programs: Path, rounds: int, parent: str = "/tmp"
) -> bool:
    """Changes user once, in a child, so that no timed start pays for it."""
    with tempfile.TemporaryDirectory(prefix="osabox-bench-", dir=parent) as base:
        setting = Setting(Path(base), rounds)
        _furnish(setting, programs, uid)
        sys.stdout.flush()
        child = os.fork()
        if child == 0:
            os._exit(_run_in_child(benchmark, setting, uid))
        return os.waitpid(child, 0)[1] == 0


def measure_as(
    uid: int, measure: Callable[[Setting], Found], programs: Path, rounds: int, parent: str = "/tmp"
) -> Found:
    """As run_as(), and gives what the child found. The answer is JSON, since it is another user's."""
    with tempfile.TemporaryFile("w+") as answer:

        def benchmark(setting: Setting) -> None:
            print(json.dumps(measure(setting)), file=answer, flush=True)

        if not run_as(uid, benchmark, programs, rounds, parent):
            raise BenchmarkError("a part was not measured.")
        answer.seek(0)
        return cast(Found, json.load(answer))


def measure_as_each(
    measure: Callable[[Setting], Found], programs: Path, rounds: int
) -> dict[str, Found]:
    return {name: measure_as(uid, measure, programs, rounds) for name, uid in users().items()}
