"""Where a benchmark runs: as whom, with which programs, in which throwaway directories."""

import itertools
import os
import pwd
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class BenchmarkError(Exception):
    """Something did not work, so there is no figure to give."""


@dataclass(frozen=True)
class Setting:
    base: Path
    rounds: int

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
        # Nothing listens here, so no run goes through a helper that the host has.
        variables["OSABOX_SOCKET"] = str(self.base / "no-helper.sock")
        runtime = Path(f"/run/user/{os.geteuid()}")
        return variables | ({"XDG_RUNTIME_DIR": str(runtime)} if runtime.is_dir() else {})

    def osabox(self, *arguments: str) -> list[str]:
        return [str(self.programs / "osabox"), *arguments]

    def bwrap(self, *command: str) -> list[str]:
        """The peer: the command line that Osabox replaces."""
        work = str(self.work)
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


def users() -> dict[str, int]:
    """Root measures as itself and under an id of no account; others only as themselves."""
    if os.geteuid() != 0:
        return {"an ordinary user": os.geteuid()}
    taken = {account.pw_uid for account in pwd.getpwall()}
    unused = next(uid for uid in itertools.count(54321) if uid not in taken)
    return {"root": 0, "an ordinary user": unused}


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
        if uid != os.geteuid():
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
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
