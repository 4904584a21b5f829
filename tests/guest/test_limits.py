"""The limits bind under each kind of cgroup, and nothing is left behind."""

import contextlib
import shutil
from pathlib import Path

import pytest

from support import LEVELS, wait_until
from support.gateway import POLICY, Server
from support.guest import CGROUPS, at, run_cgroups
from support.spare import Spares

FILL_64M = "dd if=/dev/zero of=/dev/null bs=64M count=1 status=none"
START_16 = "for i in $(seq 16); do sleep 60 & done"
ONE_OF_EACH = ("v2-root", "v2-delegated", "systemd-login", "v1-tester")


def start_waiting(caller, *options, then="exec sleep 600"):
    process = caller.start(*options, "-c", f"echo ready; {then}")
    assert process.stdout.readline() == b"ready\n", caller.finish(process)
    return process


def read_fields(path):
    return {key: int(value) for key, value in map(str.split, path.read_text().splitlines())}


@at()
def test_a_run_within_its_limits_is_quiet_and_measured(sited):
    run = sited.run("--memory", "128M", "--tasks", "32", "-c", f"{FILL_64M} && {START_16}")
    assert (run.status, run.stderr) == (0, "")
    assert run.result["enforced_by"] == sited.enforcer
    assert run.result["limits_hit"] == []
    assert 64 << 20 <= run.result["peak_memory"] <= 128 << 20
    assert run.result["cpu_ms"] > 0
    assert run_cgroups() == []


@at()
def test_memory_ends_the_whole_run(sited):
    run = sited.run("--memory", "32M", "-c", f"{FILL_64M}; sleep 30; echo survived")
    assert (run.status, run.stdout) == (137, "")
    assert (run.result["outcome"], run.result["limits_hit"]) == ("memory", ["memory"])
    assert "memory" in run.stderr and "32M" in run.stderr
    assert run_cgroups() == []


# Queues up to 64 MiB in connections that nobody reads.
FILL_SOCKETS = """
import socket, time
listener, held, total = socket.create_server(("127.0.0.1", 0)), [], 0
while total < 64 << 20 and len(held) < 400:
    client = socket.create_connection(listener.getsockname())
    held += [client, listener.accept()[0]]
    try:
        while True:
            total += client.send(bytes(65536), socket.MSG_DONTWAIT)
    except BlockingIOError:
        pass
time.sleep(600)
"""


@at("v2-delegated")
def test_a_run_that_stalls_on_full_socket_buffers_names_memory(sited):
    command = ["/usr/bin/python3", "-IS", "-c", FILL_SOCKETS]
    run = sited.run("--memory", "32M", "--timeout", "40s", "--", *command, timeout=240)
    assert "memory" in run.result["limits_hit"], run
    assert "memory limit of 32M" in run.stderr


@at("v2-delegated")
@pytest.mark.parametrize(("held", "hit"), [("0", ["timeout"]), ("14M", ["memory", "timeout"])])
def test_a_timeout_names_memory_only_if_it_cannot_be_reclaimed(sited, held, hit):
    large = shutil.which("qemu-system-x86_64")  # surely there, and enough to fill the page cache
    Path("/proc/sys/vm/drop_caches").write_text("1")
    script = f"head -c {held} /dev/zero >/tmp/held; head -c 17M {large} >/dev/null; sleep 600"
    run = sited.run("--memory", "16M", "--timeout", "20s", "-c", script, timeout=240)
    assert run.result["peak_memory"] > 15 << 20
    assert (run.result["outcome"], run.result["limits_hit"]) == ("timeout", hit)


@pytest.mark.boot("v2")
def test_runs_through_the_helper_start_after_an_admin_has_killed_all(cgroups, helper, helped):
    (CGROUPS / "osabox").mkdir(exist_ok=True)
    user = cgroups.make(f"osabox/user-{helped.uid}")
    process = start_waiting(helped)
    struck = (user / "conn-0/builder").stat().st_ino
    (user / "cgroup.kill").write_text("1")
    assert helped.finish(process).status != 0
    helper.wait_until_idle()
    wait_until(lambda: read_fields(user / "cgroup.events")["populated"] == 0, "all to end")

    run = helped.run("--", "echo", "ran")
    assert (run.check(), run.result["enforced_by"]) == ("ran\n", "cgroup2")
    assert (user / "conn-0/builder").stat().st_ino != struck


@at("v2-delegated", "v1-tester")
def test_swap_is_no_way_round(sited, root, cgroups, swap):
    if sited.enforcer == "cgroup1":
        root.cgroup, limit = cgroups.make("memory/control"), "memory.limit_in_bytes"
    else:
        root.cgroup, limit = cgroups.make("control"), "memory.max"
    (root.cgroup / limit).write_text("48M")
    root.call("sh", "-c", FILL_64M).check()

    assert sited.run("--memory", "48M", "-c", FILL_64M).result["outcome"] == "memory"


@at(*ONE_OF_EACH)
def test_tasks_counts_the_command_alone(sited):
    three = "sleep 60 & sleep 60 &"
    assert sited.run("--tasks", "3", "-c", three).status == 0
    run = sited.run("--tasks", "2", "-c", three)
    assert run.status != 0
    assert run.result["limits_hit"] == ["tasks"]
    assert "tasks" in run.stderr


@at(*ONE_OF_EACH)
@pytest.mark.parametrize(("cpus", "throttled"), [("0.2", True), ("2", False)])
def test_cpus_throttles(sited, cpus, throttled):
    process = start_waiting(sited, "--cpus", cpus, then="while :; do :; done")
    (statistics,) = (path / "cpu.stat" for path in run_cgroups() if (path / "cpu.stat").exists())

    def is_throttled_in_five_periods():
        before = read_fields(statistics)
        wait_until(
            lambda: read_fields(statistics)["nr_periods"] >= before["nr_periods"] + 5, "periods"
        )
        return read_fields(statistics)["nr_throttled"] > before["nr_throttled"]

    # When the host holds the guest up, the running process is charged for that time too.
    wait_until(lambda: is_throttled_in_five_periods() == throttled, f"throttled to be {throttled}")
    process.terminate()
    sited.finish(process)


@at("v2-root", "v1-root")
@pytest.mark.parametrize("values", [("none", "none", "none"), ("1000G", "1000", "5000000")])
def test_limits_that_cannot_bind(sited, values):
    memory, cpus, tasks = values
    run = sited.run("--memory", memory, "--cpus", cpus, "--tasks", tasks, "--", "true")
    assert (run.status, run.stderr) == (0, "")


@at(*ONE_OF_EACH)
def test_a_stale_cgroup_goes_and_a_live_one_stays(sited):
    live = start_waiting(sited)
    kept = run_cgroups()
    killed = start_waiting(sited)
    assert len(run_cgroups()) == 2 * len(kept) > 0
    killed.kill()
    sited.finish(killed)

    sited.run("--", "true").check()
    wait_until(lambda: run_cgroups() == kept, "the stale cgroup to go")
    assert live.poll() is None
    live.terminate()
    sited.finish(live)
    assert run_cgroups() == []


@at("v2-delegated", "v1-tester")
def test_runs_that_start_together_leave_each_other_alone(sited):
    sited.write_policy("[trust]\n*/* = a\n[level a]\nrung = 1\nrequire_cgroup = yes\n")
    run = sited.call("sh", "-c", "seq 12 | xargs -P 12 -n 1 osabox run -- true")
    assert (run.status, run.stderr) == (0, "")
    assert run_cgroups() == []


@at("v2-delegated")
def test_a_spares_cgroup_holds_its_limits_and_is_removed(sited):
    with contextlib.closing(Server(sited)) as server:
        limits = "[defaults]\nmemory = 32M\ntasks = 9\ncpus = 0.9\n"
        server.write_policy(POLICY.replace("[defaults]\n", limits) + "[grant out]\n")
        server.start()
        spares = Spares(server, server.connect())
        spare = spares.first()
        wait_until(lambda: len(run_cgroups()) == 1, "the first run's cgroup to go")
        (cgroup,) = run_cgroups()
        files = ("cgroup.procs", "memory.max", "pids.max", "cpu.max")
        held = [int((cgroup / name).read_text().split()[0]) for name in files]
        assert held == [spare, 32 << 20, 10, 90000]

        result = spares.run_in(spare, f"{FILL_64M}; sleep 30")
        assert (result["outcome"], result["enforced_by"]) == ("memory", "cgroup2")
        spares.wait()
        wait_until(lambda: not cgroup.exists(), "the used spare's cgroup to go")
        assert len(run_cgroups()) == 1
        spares.client.close()
        wait_until(lambda: run_cgroups() == [], "the unused spare's cgroup to go")


@pytest.mark.boot("v1")
def test_a_lower_ceiling_on_the_v1_group_binds(tester, cgroups):
    cgroups.make_v1_group(tester.uid)
    (CGROUPS / "cpu/osabox/cpu.cfs_quota_us").write_text("100000")
    run = tester.run("--cpus", "2", "--", "true")
    assert (run.status, run.result["enforced_by"]) == (0, "cgroup1")


@at("v2-delegated")
def test_node_starts_under_256m(sited):
    if not shutil.which("node", path="/usr/bin"):
        pytest.skip("needs /usr/bin/node")
    run = sited.run("--memory", "256M", "--", "node", "-p", "6 * 7")
    assert (run.check(), run.result["enforced_by"]) == ("42\n", "cgroup2")


@at("v2-root", "systemd-login")
def test_selftest_finds_every_attempt_blocked(sited):
    run = sited.ctl("selftest", "--require-all-blocked", "--json", timeout=600)
    assert [row for row in run.json() if row["verdict"] != "blocked"] == []
    assert {row["level"] for row in run.json()} == set(LEVELS)
    assert run.status == 0
