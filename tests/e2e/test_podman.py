"""How the podman engine fails. tests/guest/test_podman.py has it at work."""

import shutil
import signal

import pytest

from support import wait_until

POLICY = "[trust]\n*/* = boxed\n[level boxed]\nrung = 2\nengine = podman\n"

pytestmark = pytest.mark.skipif(
    not (shutil.which("podman") and shutil.which("crun")), reason="needs podman and crun"
)


def refusal(run):
    assert (run.status, run.stdout, run.result["outcome"]) == (125, "", "error"), run
    return run.messages


def start_with(caller, name, stand_in):
    """Starts a run where the installed program `name` is covered by another file."""
    caller.write_policy(POLICY)
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    cover = ["unshare", "-Urm", "sh", "-c", script, "-", stand_in, shutil.which(name)]
    return caller.spawn(*cover, *caller.run_argv("--", "echo", "ran"))


def run_with(caller, name, stand_in):
    return caller.finish(start_with(caller, name, stand_in))


@pytest.mark.parametrize("name", ["podman", "crun"])
def test_a_missing_program_is_named_and_not_sought_in_the_callers_path(user, name):
    planted = user.write(f"bin/{name}", f"#!/bin/sh\ntouch {user.work}/escaped\n", 0o755)
    user.env["PATH"] = f"{planted.parent}:{user.env['PATH']}"
    message = refusal(run_with(user, name, "/dev/null"))
    assert f"needs {name}" in message and "`sudo apt-get install podman crun`" in message
    assert not (user.work / "escaped").exists()


def failing(caller, text):
    return caller.write(caller.base / "podman", f"#!/bin/sh\nprintf '{text}' >&2\nexit 125", 0o755)


def test_podmans_complaint_is_passed_on_as_text(user):
    message = refusal(run_with(user, "podman", failing(user, r"Error: \033[2Jout of luck\n")))
    assert "out of luck" in message and "\x1b" not in message


def test_hybrid_cgroups_get_a_remedy(user):
    complaint = "cgroups in hybrid mode not supported, drop all controllers from cgroupv2"
    message = refusal(run_with(user, "podman", failing(user, complaint)))
    assert "systemd.unified_cgroup_hierarchy=1" in message and "`engine = native`" in message


def test_podman_gets_nothing_of_the_callers(user):
    seen = user.base / "seen"
    spy = user.write(user.base / "podman", f'#!/bin/sh\n{{ echo "$@"; env; }} >{seen}\n', 0o755)
    user.env["PLANTED"] = "1"
    refusal(run_with(user, "podman", spy))
    words = seen.read_text().split()
    assert {"--pull=never", "--network=none", "--cap-drop=ALL"} <= set(words)
    assert [word for word in words if str(user.base) in word or "PLANTED" in word] == []


def test_a_podman_that_hangs_can_be_interrupted_and_goes(user, orphans):
    begun = user.base / "begun"
    stuck = user.write(user.base / "podman", f"#!/bin/sh\ntouch {begun}; sleep 600\n", 0o755)
    process = start_with(user, "podman", stuck)
    wait_until(begun.exists, "podman to start")
    process.send_signal(signal.SIGINT)
    assert "interrupted" in refusal(user.finish(process))
    assert orphans.survivors() == {}


def test_a_missing_profile_is_an_error(user):
    path = user.base / "no-such.json"
    user.write_policy(POLICY + f"seccomp = {path}\n")
    assert str(path) in refusal(user.run("--", "echo", "ran"))
