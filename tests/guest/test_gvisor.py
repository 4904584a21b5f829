"""gVisor under a cgroup, and on a host that denies user namespaces."""

import pytest

from support.guest import USERNS_SYSCTL, at, run_cgroups

LEVEL = "[level gvisor]\nrung = 3\n"
GVISOR = ("--level", "gvisor")
FILL = "dd if=/dev/zero of=/dev/null bs={} count=1 status=none"


@at("v2-delegated")
def test_the_cgroup_holds_gvisor_and_the_command(sited):
    sited.add_to_policy(LEVEL)
    script = f"{FILL.format('32M')} && echo fits && {FILL.format('128M')}"
    # Emulated, gVisor can take longer than the default timeout just to touch that much memory.
    run = sited.run(*GVISOR, "--memory", "64M", "--timeout", "5m", "-c", script, timeout=400)
    assert (run.stdout, run.result["outcome"]) == ("fits\n", "memory"), run
    assert run.result["enforced_by"] == "cgroup2"
    assert run_cgroups() == []


@pytest.mark.boot("v2")
def test_a_restricted_host_is_told_what_to_do(tester):
    tester.add_to_policy(LEVEL)
    USERNS_SYSCTL.write_text("0")
    try:
        run = tester.run(*GVISOR, "--", "true")
    finally:
        USERNS_SYSCTL.write_text("1")
    assert run.status == 125
    assert "unprivileged_userns_clone" in run.stderr and "ENGINES" in run.stderr
