"""The ways of running a command that the ladder compares."""

import json
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.setting import Setting
from bench.timing import BWRAP

NONE = "no isolation"
NATIVE_LEVELS = ("light", "sandbox", "strict")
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


def _level(setting: Setting, name: str, *options: str) -> Rung:
    return lambda command: setting.osabox(
        "run", *options, "--level", name, "--timeout", "3600s", "--", *command
    )


def _engine(setting: Setting, name: str) -> Rung:
    return _level(setting, name, "--policy", setting.write("engines.ini", POLICY))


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
    """/bin/true, /bin/cat and their libraries, in podman's store and in Osabox's."""
    root = setting.base / "root"
    for path in [
        "/bin/true",
        "/bin/cat",
        *re.findall(r"/\S+", setting.output(["ldd", "/bin/cat"])),
    ]:
        copy = root / Path(path).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    archive = shutil.make_archive(str(root), "tar", root)
    setting.output(["podman", "import", archive, IMAGE])
    setting.output([str(setting.programs / "osaboxctl"), "image", "import", IMAGE, archive])


def _peers(setting: Setting) -> dict[str, Rung]:
    return {NONE: list, BWRAP: lambda command: setting.bwrap(*command)}


def native_rungs(setting: Setting) -> dict[str, Rung]:
    return {
        **_peers(setting),
        **{f"Osabox, {name}": _level(setting, name) for name in NATIVE_LEVELS},
    }


def gvisor_rungs(setting: Setting) -> dict[str, Rung]:
    return {
        **_peers(setting),
        "Osabox, gVisor": _engine(setting, "gvisor"),
        "plain runsc": lambda command: _plain_runsc(setting, command),
    }


def podman_rungs(setting: Setting) -> dict[str, Rung]:
    _import_image(setting)
    work = str(setting.work)
    podman = [
        "podman",
        "run",
        "--rm",
        "-i",
        "--network=none",
        "-v",
        f"{work}:{work}",
        "-w",
        work,
        IMAGE,
    ]
    return {
        **_peers(setting),
        "Osabox, podman": _engine(setting, "podman"),
        "plain podman": lambda command: [*podman, *command],
    }
