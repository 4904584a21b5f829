"""Measuring in the tests' QEMU guest, which has systemd and cgroup v2."""

import functools
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import cast

from bench.setting import TOP, BenchmarkError, Found, Setting, measure_as, need_root

TESTER = 1500

# A tmpfs, which podman's store needs: the guest's other files are an overlay.
TESTERS_HOME = "/home/tester"


def measure_in_guest(
    uid: int, measure: Callable[[Setting], Found], programs: Path, rounds: int
) -> Found:
    """As measure_as(). The guest reads its task from our files, and answers on standard output."""
    need_root("start the guest")
    parent = TESTERS_HOME if uid == TESTER else "/tmp"
    guest = [str(TOP / "tests/guest/in-vm"), "--systemd", "--timeout", str(600 + rounds)]
    with tempfile.NamedTemporaryFile(prefix="osabox-bench-") as task:
        pickle.dump(functools.partial(measure_as, uid, measure, programs, rounds, parent), task)
        task.flush()
        inner = [sys.executable, "-m", "bench.in_guest", task.name]
        done = subprocess.run([*guest, *inner], cwd=TOP, stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise BenchmarkError("the guest's part was not measured.")
    return cast(Found, json.loads(done.stdout))


if __name__ == "__main__":
    json.dump(pickle.loads(Path(sys.argv[1]).read_bytes())(), sys.stdout)
