"""The cost of one sandbox through the helper: /bin/true from start to exit."""

import contextlib
import functools
import json
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.setting import BenchmarkError, Setting, run_as, users
from bench.timing import interleave, print_ratios, process_trial

POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\n"


@dataclass(frozen=True)
class HelpedSetting(Setting):
    socket: Path

    @property
    def environment(self) -> dict[str, str]:
        return super().environment | {"OSABOX_SOCKET": str(self.socket)}


@contextlib.contextmanager
def running_helper(setting: Setting, group: int) -> Iterator[Path]:
    """Gives the path of its socket."""
    socket, policy = setting.base / "osabox.sock", setting.base / "policy.ini"
    policy.write_text(POLICY)
    for path, mode in ((setting.base, 0o755), (setting.programs, 0o755), (policy, 0o644)):
        path.chmod(mode)
    options = ["--socket", str(socket), "--policy", str(policy), "--group", str(group)]
    with subprocess.Popen([str(setting.programs / "osaboxd"), *options]) as helper:
        try:
            while f" {socket}.launch\n" not in Path("/proc/net/unix").read_text(errors="replace"):
                if helper.poll() is not None:
                    raise BenchmarkError("osaboxd did not start.")
                time.sleep(0.01)
            yield socket
        finally:
            helper.terminate()


def measure(socket: Path, plain: Setting) -> None:
    setting = HelpedSetting(plain.base, plain.rounds, socket)
    result = setting.base / "result.json"

    def osabox(via: str, *options: str) -> list[str]:
        return setting.osabox("run", "--via", via, *options, "--", "/bin/true")

    process_trial(setting, osabox("helper", "--result", str(result)))()
    enforcer = json.loads(result.read_text())["enforced_by"]
    print(f"The helper is root's, and an ordinary user calls. Limits enforced by {enforcer}.")
    print(f"{setting.rounds} rounds.\n")
    commands = {
        "bwrap": setting.bwrap("/bin/true"),
        "osabox, direct": osabox("direct"),
        "osabox, helper": osabox("helper"),
    }
    trials = {name: process_trial(setting, argv) for name, argv in commands.items()}
    print_ratios(interleave(trials, setting.rounds), peer="bwrap")


def benchmark(setting: Setting) -> None:
    if os.geteuid() != 0:
        print("Not measured in this round: only root can start a helper.")
        return
    uid = users()["an ordinary user"]
    with running_helper(setting, group=uid) as socket:
        if not run_as(uid, functools.partial(measure, socket), setting.programs, setting.rounds):
            raise BenchmarkError("the runs through the helper failed.")
