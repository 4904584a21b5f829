"""What is gVisor's alone. The tests that take `level` or `launch` cover the rest."""

import os
import shutil

import pytest

from support.gateway import on_both

pytest_plugins = ["support.gateway"]
pytestmark = pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed")

GVISOR = ("--level", "gvisor")
KERNEL = "uname -r; dmesg | head -n 1"


@pytest.fixture
def caller(caller):
    caller.add_to_policy("[level gvisor]\nrung = 3\n")
    return caller


def test_the_kernel_is_gvisors(caller):
    assert caller.run("-c", KERNEL).stdout == f"{os.uname().release}\n"
    run = caller.run(*GVISOR, "-c", KERNEL)
    assert os.uname().release not in run.check() and "Starting gVisor" in run.stdout
    assert (run.result["rung"], run.result["engine"]) == (3, "gvisor")
    assert caller.osabox("explain", *GVISOR, "--json").json()["engine"] == "gvisor"


def test_ls_and_stat_work_and_show_the_callers_ids(caller):
    caller.write("file", "")
    script = "ls file; stat -c %u:%g file; id -u"
    assert caller.run(*GVISOR, "-c", script).check() == caller.run("-c", script).check()


def test_files_as_streams_keep_their_offsets(caller):
    caller.write("input", "one\ntwo\nthree\n")
    inner = "read line; echo $line; echo err >&2; echo again >/dev/stdout"
    script = '{ read a; echo $a; "$@" 2>&1; cat; } <input >output'
    caller.call("sh", "-c", script, "-", *caller.launch(*GVISOR, "-c", inner)).check()
    lines = (caller.work / "output").read_text().splitlines()
    shown = [line for line in lines if not line.startswith("osabox: warning")]
    assert shown == ["one", "two", "err", "again", "three"]


def test_the_callers_pipe_stays_blocking(caller):
    reading, writing = os.pipe()
    caller.run(*GVISOR, "-c", "echo hello", stdout=writing).check()
    assert os.get_blocking(writing) and os.read(reading, 100) == b"hello\n"
    os.close(reading), os.close(writing)


def test_nothing_is_left_after_kill_9(caller, orphans):
    process = caller.start(*GVISOR, "-c", "echo ready; sleep 600")
    assert process.stdout.readline() == b"ready\n"
    process.kill()
    assert process.stdout.read() == b""
    assert not orphans.survivors()


def test_a_missing_runsc_is_an_error_and_no_lower_rung(root):
    root.add_to_policy("[level gvisor]\nrung = 3\n")
    root.write("bin/runsc", "#!/bin/sh\ntouch planted\n", 0o755)
    hide = f'mount --bind /dev/null {shutil.which("runsc")} && PATH=$PWD/bin exec "$@"'
    run = root.call("unshare", "-m", "sh", "-c", hide, "-", *root.launch(*GVISOR, "-c", ":>ran"))
    assert run.status == 125 and "apt-get install runsc" in run.stderr
    assert os.listdir(root.work) == ["bin"]


@on_both
def test_from_the_gateway(server, client):
    server.write_policy("[trust]\n*/* = own\n[level own]\nrung = 3\n")
    result = client.call("run", command=f"cat; {KERNEL}", stdin="in\n")
    assert (result["engine"], result["exit_code"]) == ("gvisor", 0), result
    assert result["stdout"].startswith("in\n") and "Starting gVisor" in result["stdout"]


def test_output_that_cannot_be_written_is_an_error(root):
    root.add_to_policy("[level gvisor]\nrung = 3\n")
    script = 'mount -t tmpfs -o size=4k tmpfs /mnt && exec "$@" >/mnt/output'
    for size, status in (("1k", 0), ("16k", 125)):
        command = root.launch(*GVISOR, "-c", f"head -c {size} /dev/zero")
        run = root.call("unshare", "-m", "sh", "-c", script, "-", *command)
        assert run.status == status and ("is lost" in run.stderr) == bool(status)
