"""The ways of running a command that the ladder compares."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.setting import BenchmarkError, Setting

NONE = "no isolation"
BWRAP = "the bwrap line"
IMAGE = "localhost/ladder"
POLICY = f"""
[trust]
*/* = gvisor
[level gvisor]
rung = 3
[level podman]
rung = 2
engine = podman
image = {IMAGE}
"""

# Gives the whole command line that runs a command in the work directory.
Rung = Callable[[Sequence[str]], list[str]]


def output_of(setting: Setting, argv: Sequence[str]) -> str:
    done = subprocess.run(
        argv, env=setting.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise BenchmarkError(f"{' '.join(argv)} failed: {done.stderr}")
    return done.stdout


def _level(setting: Setting, name: str, *options: str) -> Rung:
    return lambda command: setting.osabox("run", *options, "--level", name, "--", *command)


def _engine(setting: Setting, name: str) -> Rung:
    policy = setting.base / "engines.ini"
    policy.write_text(POLICY)
    return _level(setting, name, "--policy", str(policy))


def _plain_runsc(setting: Setting, command: Sequence[str]) -> list[str]:
    """A bundle with the bwrap line's files. Rootless, its uid 0 is the caller."""
    bundle, work = setting.base / f"bundle-{len(list(setting.base.iterdir()))}", str(setting.work)
    for directory in ("usr", "proc", "dev", "sys", f".{work}"):
        (bundle / "root" / directory).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (bundle / "root" / name).symlink_to(f"usr/{name}")
    config = {
        "ociVersion": "1.0.0",
        "root": {"path": "root", "readonly": True},
        "process": {"args": command, "cwd": work, "user": {"uid": 0, "gid": 0}},
        "mounts": [
            {"type": "bind", "source": path, "destination": path, "options": ["rbind", access]}
            for path, access in (("/usr", "ro"), (work, "rw"))
        ],
    }
    (bundle / "config.json").write_text(json.dumps(config))
    return [
        *("/usr/bin/runsc", f"--root={setting.base}/runsc", "--rootless", "--ignore-cgroups"),
        *("--network=none", "run", "--bundle", str(bundle), bundle.name),
    ]


def _import_image(setting: Setting) -> None:
    """/bin/true and its libraries, in podman's store and in Osabox's."""
    root = setting.base / "root"
    for path in ["/bin/true", *re.findall(r"/\S+", output_of(setting, ["ldd", "/bin/true"]))]:
        copy = root / Path(path).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    archive = shutil.make_archive(str(root), "tar", root)
    output_of(setting, ["podman", "import", archive, IMAGE])
    output_of(setting, [str(setting.programs / "osaboxctl"), "image", "import", IMAGE, archive])


def _peers(setting: Setting) -> dict[str, Rung]:
    return {NONE: list, BWRAP: lambda command: setting.bwrap(*command)}


def host_rungs(setting: Setting) -> dict[str, Rung]:
    return {
        **_peers(setting),
        **{f"Osabox, {name}": _level(setting, name) for name in ("light", "sandbox", "strict")},
        "Osabox, gVisor": _engine(setting, "gvisor"),
        "plain runsc": lambda command: _plain_runsc(setting, command),
    }


def guest_rungs(setting: Setting) -> dict[str, Rung]:
    _import_image(setting)
    work = str(setting.work)
    podman = ["podman", "run", "--rm", "--network=none", "-v", f"{work}:{work}", "-w", work, IMAGE]
    return {
        **_peers(setting),
        "Osabox, podman": _engine(setting, "podman"),
        "plain podman": lambda command: [*podman, *command],
    }
