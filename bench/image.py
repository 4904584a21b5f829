"""The cost of an image: one program, started from an image and from the host's /usr."""

import shutil
import subprocess
from pathlib import Path

from bench.setting import Setting
from bench.timing import interleave, print_ratios, process_trial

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


def benchmark(setting: Setting) -> None:
    root, policy = setting.base / "root", setting.base / "policy.ini"
    make_root(root)
    policy.write_text(POLICY)
    importing = [str(setting.programs / "osaboxctl"), "image", "import", "a", str(root)]
    subprocess.run(importing, env=setting.environment, check=True)
    trials = {
        level: process_trial(
            setting,
            setting.osabox(
                "run", "--policy", str(policy), "--level", level, "--", "busybox", "true"
            ),
        )
        for level in ("host-usr", "image")
    }
    print(f"{setting.rounds} rounds.\n")
    print_ratios(interleave(trials, setting.rounds), peer="host-usr")
