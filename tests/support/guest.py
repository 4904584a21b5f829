"""The guest's boots, and the ways in which a caller there comes by a cgroup."""

import os
from pathlib import Path

import pytest

from support.caller import Caller, wait_until

# One processor is quicker to emulate. The other boots have two, so that races can show.
SYSTEMD = ["--systemd", "--kernel", "linux-image-6.12-amd64", "--cpus", "1"]

# in-vm's options for each boot, longest first so that parallel workers end together.
# A boot is dear, so a new test joins one of these if it can.
BOOTS = {
    "podman": ["--cpus", "1"],
    "helper": SYSTEMD,
    "systemd": SYSTEMD,
    "v1": ["--cgroup-v1"],
    "v2": [],
}

# Who calls and from where, and the boot that it takes. The `sited` fixture sets each one up.
SITES = {
    "v2-root": "v2",
    "v2-delegated": "v2",
    "systemd-root": "systemd",
    "systemd-login": "systemd",
    "v1-root": "v1",
    "v1-tester": "v1",
}

TESTER = 1500
CGROUPS = Path("/sys/fs/cgroup")
USERNS_SYSCTL = Path("/proc/sys/kernel/unprivileged_userns_clone")
CONTROLLERS = ("memory", "pids", "cpu")


def at(*sites):
    """Runs a test that takes `sited` at each of these sites, or at all of them."""
    cases = [pytest.param(site, marks=pytest.mark.boot(SITES[site])) for site in sites or SITES]
    return pytest.mark.parametrize("sited", cases, indirect=True)


class GuestCaller(Caller):
    """Root or tester. Its processes start in `cgroup` and under AppArmor's `profile`, if set."""

    def __init__(self, uid):
        super().__init__(uid, uid)
        self.cgroup = self.profile = None
        # The guest's default socket is the tests' own.
        del self.env["OSABOX_SOCKET"]

    def become(self):
        if self.cgroup:
            (self.cgroup / "cgroup.procs").write_text("0")
        if self.profile:
            Path("/proc/self/attr/apparmor/exec").write_text(f"exec {self.profile}")
        super().become()


class Cgroups:
    """Makes cgroups as the admin would, and removes them with all that is below."""

    def __init__(self):
        self._made = []

    def make(self, path, owner=0, hand_down=()):
        path = CGROUPS / path
        path.mkdir()
        self._made.append(path)
        if hand_down:
            (path / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in hand_down))
        if owner:
            for file in (path, *path.iterdir()):
                os.chown(file, owner, owner)
        return path

    def make_v1_group(self, owner=0, controllers=CONTROLLERS):
        for controller in controllers:
            self.make(f"{controller}/osabox", owner)

    def close(self):
        for path in reversed(self._made):
            wait_until(lambda path=path: _remove(path), f"{path} to empty")


def _remove(path):
    try:
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)
    except OSError:
        return False
    return True


def run_cgroups():
    """The directories of every run's cgroup. Under v1, a run has one in each hierarchy."""
    found, waiting = [], [CGROUPS]
    while waiting:
        try:
            below = [e for e in os.scandir(waiting.pop()) if e.is_dir(follow_symlinks=False)]
        except FileNotFoundError:
            continue
        found += [Path(e) for e in below if e.name.startswith("osabox-run-")]
        waiting += below
    return sorted(found)
