"""`osaboxctl doctor` says of the host what runs then find."""

from support import program


def table(run):
    rows = [line.split(None, 2) for line in run.stdout.splitlines() if line[0] != " "]
    return {row[0]: row[1:] for row in rows}


def test_a_working_host_passes(caller):
    doctor = caller.ctl("doctor")
    doctor.check()
    checks = table(doctor)
    assert checks.keys() >= {"kernel", "sandbox", "landlock", "policy", "cgroups", "state"}
    assert checks["sandbox"][0] == "ok"
    assert checks["state"] == ["ok", str(caller.state)]
    has_cgroup = caller.run("--", "true").result["enforced_by"] != "rlimit"
    assert checks["cgroups"][0] == ("ok" if has_cgroup else "warning")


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
    assert (doctor.status, table(doctor)["sandbox"][0]) == (1, "FAILED")
    assert "sudo sysctl" in doctor.stdout or "seccomp filter" in doctor.stdout
