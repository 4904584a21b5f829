"""`osaboxctl ps` under podman, on a kernel whose sock_diag handlers are modules."""

import json
import shutil

import pytest

from support import wait_until
from support.guest import CONTROLLERS, TESTER

pytestmark = [
    pytest.mark.boot("podman"),
    pytest.mark.skipif(
        not (shutil.which("podman") and shutil.which("crun")), reason="needs podman and crun"
    ),
]

SERVER = """
import socket, time
held = socket.create_server(("127.0.0.1", 8000))
print("ready", flush=True)
time.sleep(600)
"""


def test_ps_shows_the_ports_of_a_container(tester, cgroups):
    cgroups.make("delegated", TESTER, CONTROLLERS)
    tester.cgroup = cgroups.make("delegated/shell", TESTER)
    tester.write_policy("[trust]\n*/* = boxed\n[level boxed]\nrung = 2\nengine = podman\n")
    process = tester.start("--", "python3", "-c", SERVER)
    assert process.stdout.readline() == b"ready\n", tester.finish(process)

    def answered():
        return [run for run in json.loads(tester.ctl("ps", "--json").check()) if run["ports"]]

    [run] = wait_until(answered, "the ports to be listed")
    assert (run["ports"], run["tasks"]) == ([8000], 1)
    tester.ctl("kill", run["id"]).check()
    assert tester.finish(process).result["outcome"] == "cancelled"
