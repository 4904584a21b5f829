"""`osaboxctl doctor` says of the host what runs then find."""

import shutil

import pytest

from support import program

ENGINES = {"native": "rung = 2", "podman": "rung = 2\nengine = podman", "gvisor": "rung = 3"}


def table(run):
    rows = [line.split(None, 2) for line in run.stdout.splitlines() if line[0] != " "]
    return {row[0]: row[1:] for row in rows}


def test_a_working_host_passes(caller):
    doctor = caller.ctl("doctor")
    doctor.check()
    checks = table(doctor)
    assert checks.keys() >= {"kernel", "landlock", "policy", "cgroups", "state", *ENGINES}
    assert checks["native"][0] == "ok"
    assert checks["state"] == ["ok", str(caller.state)]
    has_cgroup = caller.run("--", "true").result["enforced_by"] != "rlimit"
    assert checks["cgroups"][0] == ("ok" if has_cgroup else "warning")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_fails_just_where_its_runs_do(user, engine):
    user.write_policy(f"[trust]\n*/* = a\n[level a]\n{ENGINES[engine]}\n")
    doctor, run = user.ctl("doctor"), user.run("--", "true")
    health, finding = table(doctor)[engine]
    assert (doctor.status, health, run.status) in [(0, "ok", 0), (1, "FAILED", 125)]
    assert health == "ok" or finding.startswith("level a needs it: ")


@pytest.mark.parametrize(("engine", "name"), [("podman", "podman"), ("gvisor", "runsc")])
def test_a_missing_engine_fails_only_a_policy_that_uses_it(user, engine, name):
    script = '[ -z "$1" ] || mount --bind /dev/null "$1" && exec "$2" doctor'
    hidden = ["unshare", "-Urm", "sh", "-c", script, "-", shutil.which(name) or ""]
    for more, expected in [
        ("", (0, "unused")),
        (f"[level b]\n{ENGINES[engine]}\n", (1, "FAILED")),
    ]:
        user.write_policy(f"[trust]\n*/* = a\n[level a]\nrung = 1\n{more}")
        doctor = user.call(*hidden, program("osaboxctl"))
        health, finding = table(doctor)[engine]
        assert (doctor.status, health) == expected, doctor
        assert f"install {name}" in finding


def test_each_level_without_its_image_is_named(user):
    levels = "".join(f"[level {name}]\nrung = 2\nimage = for-{name}\n" for name in "ab")
    user.write_policy(f"[trust]\n*/* = a\n{levels}")
    doctor = user.ctl("doctor")
    assert (doctor.status, table(doctor)["images"][0]) == (1, "FAILED")
    for name in "ab":
        (line,) = [line for line in doctor.stdout.splitlines() if f"level {name}: " in line]
        assert f"osaboxctl image import for-{name}" in line


def test_a_bad_policy_fails_with_its_line(user):
    path = user.write(user.base / "bad.ini", "[trust]\n*/* = a\n[level a]\nrnug = 1\n")
    doctor = user.ctl("--policy", path, "doctor")
    health, finding = table(doctor)["policy"]
    assert (doctor.status, health) == (1, "FAILED") and f"{path}:4" in finding


def test_require_cgroup_fails_just_where_runs_do(user):
    user.write_policy("[trust]\n*/* = a\n[level a]\nrung = 1\nrequire_cgroup = yes\n")
    assert (user.ctl("doctor").status, user.run("--", "true").status) in [(0, 0), (1, 125)]


def test_an_unusable_state_directory_fails_with_the_remedy(user):
    doctor = user.ctl("doctor", env={"XDG_STATE_HOME": user.write(user.base / "file", "")})
    health, finding = table(doctor)["state"]
    assert (doctor.status, health) == (1, "FAILED") and "XDG_STATE_HOME" in finding


def test_a_host_without_namespaces_fails(user):
    """The inside of a sandbox is such a host."""
    binary = program("osaboxctl")
    doctor = user.run("--ro", binary, "--", binary, "doctor")
    assert (doctor.status, table(doctor)["native"][0]) == (1, "FAILED")
    assert "sudo sysctl" in doctor.stdout or "seccomp filter" in doctor.stdout
