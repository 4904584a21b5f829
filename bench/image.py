"""The cost of an image: one program, started from an image and from the host's /usr."""

import shutil
from pathlib import Path

from bench.page import Report, ratio_table
from bench.setting import Setting, measure_as_each
from bench.timing import Samples, time_commands

POLICY = "[trust]\n*/* = host-usr\n[level host-usr]\nrung = 2\n[level image]\nrung = 2\nimage = a\n"


def make_root(root: Path) -> None:
    """With the top level of a Debian image."""
    for name in ("boot", "dev", "home", "media", "mnt", "opt", "proc", "srv", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    for name in ("etc/apt", "root/.config", "run/lock", "usr/bin", "var/lib"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copy("/bin/busybox", root / "usr/bin")


def measure(setting: Setting) -> Samples:
    root, policy = setting.base / "root", setting.write("policy.ini", POLICY)
    make_root(root)
    setting.output([str(setting.programs / "osaboxctl"), "image", "import", "a", str(root)])
    commands = {
        level: setting.osabox("run", "--policy", policy, "--level", level, "--", "busybox", "true")
        for level in ("host-usr", "image")
    }
    return time_commands(setting, commands, setting.share(0.5))


def report(programs: Path, rounds: int) -> Report:
    found = measure_as_each(measure, programs, rounds)
    rows = [(f"from an image, as {user}", samples, "image") for user, samples in found.items()]
    return Report(ratio_table(rows, peer="host-usr", unit="× without"))
