"""A sandbox that was built ahead is as new, as tight and as up to date as any other."""

import contextlib
import errno
import os
import shlex
import signal
import time
from pathlib import Path

import pytest

from support import wait_until
from support.gateway import (
    BROKEN_POLICY,
    POLICY,
    REFUSED,
    Server,
    on_both,
    status_of,
    wait_until_ended,
)
from support.landlock import CREATE_RULESET, RESTRICT_SELF, landlock_abi
from support.origin_client import STATUS
from support.processes import leave_the_hosts_mounts, state_of
from support.spare import Spares

pytest_plugins = ["support.gateway", "support.origin_fixtures"]


@pytest.fixture(autouse=True)
def own_mounts(monkeypatch):
    """Any mount that something else made on the host would spoil a spare."""
    if os.geteuid() == 0:
        monkeypatch.setattr(Server, "as_root", staticmethod(leave_the_hosts_mounts))


@pytest.fixture
def spares(server, client):
    return Spares(server, client)


def python(code):
    libc = "import ctypes; c = ctypes.CDLL(None, use_errno=True); "
    return f"python3 -Sc {shlex.quote(libc + code)}"


def edit(server, level="", more=""):
    """Adds keys to tester/host's level, and keys or sections after its grant's heading."""
    text = POLICY.replace("rung = 1\n", level if "rung" in level else f"rung = 1\n{level}\n")
    server.write_policy(f"{text}[grant out]\n{more}\n")


# From one run to the next

LEAVE = f"""
touch /tmp/left /dev/shm/left
ipcmk -M 4096 -S 1 >/dev/null
{python("c.mq_open(b'/left', 0o100, 0o600, None)")}
mkfifo /tmp/ready
python3 -Sc 'import os, socket
port = socket.create_server(("127.0.0.1", 4567))
name = socket.socket(socket.AF_UNIX); name.bind("\\0left")
os.setsid(); open("/tmp/ready", "w").close(); port.accept()' lingerer &
cat /tmp/ready
"""
TRACES = {
    "tmp": "test -e /tmp/left",
    "shm": "test -e /dev/shm/left",
    "process": "grep -qx python3 /proc/[0-9]*/comm",
    "port": "grep -q :11D7 /proc/net/tcp",
    "socket": "grep -q @left /proc/net/unix",
    "segment": "test $(wc -l </proc/sysvipc/shm) -gt 1",
    "semaphore": "test $(wc -l </proc/sysvipc/sem) -gt 1",
    "queue": python("raise SystemExit(c.mq_unlink(b'/left'))"),
    "variable": 'test -n "$LEFT"',
    "input": "read -r line",
}
LOOK = "".join(f"{test} && echo {name}\n" for name, test in TRACES.items())


@on_both
def test_nothing_passes_from_one_run_to_the_next(spares):
    given = {"env": {"LEFT": "1"}, "stdin": "read\nunread\n"}
    control = spares.run_in(spares.first(**given), LEAVE + LOOK, **given)
    assert control["stdout"].split() == list(TRACES), control
    result = spares.run_in(spares.wait(), LOOK)
    assert (result["stdout"], result["stderr"]) == ("", "")


@on_both
def test_each_run_has_its_own_budget_unless_it_names_a_session(spares, grant):
    grant(requests=1)
    twice = f"{STATUS} https://a.test/; {STATUS} https://a.test/"
    spares.client.run("true")
    seen = [
        spares.run_in(spares.wait(), twice, session=session)["stdout"].split()
        for session in (None, "named", "named", None)
    ]
    assert seen == [["200", "429"], ["200", "429"], ["429", "429"], ["200", "429"]]


@on_both
def test_a_late_answer_does_not_reach_the_next_run(client, spares, grant, origin):
    grant(approve="yes")
    first = client.start(f"{STATUS} https://a.test/first")
    unanswered = client.expect("approve", first)["id"]
    client.call("cancel", id=first)
    assert client.result(first)["outcome"] == "cancelled"
    spares.wait()
    second = client.start(f"{STATUS} https://a.test/refused; {STATUS} https://a.test/allowed")
    for allow in (False, True):
        asked = client.expect("approve", second)["id"]
        client.send(id=unanswered, result={"allow": not allow})
        client.send(id=asked, result={"allow": allow})
    assert (client.result(second)["stdout"], origin.targets) == ("403 200 ", ["/allowed"])


# A policy edit

TMP_SIZE = "df --output=size /tmp | tail -1"
RUNS_FROM_TMP = "cp /bin/true /tmp && /tmp/true; echo $?"
START_12 = "(for i in $(seq 12); do sleep 60 & done; echo all) 2>&-"


def test_a_source_narrows_the_next_run_though_a_spare_is_ready(server, client, spares):
    edit(server, more="[source web]")
    assert spares.run_in(spares.first(session="s"), RUNS_FROM_TMP, session="s")["stdout"] == "0\n"
    spares.wait()
    who = ("--policy", server.policy, "--agent", "tester", "--trust", "web", "--session", "s")
    server.caller.run(*who, "-c", "true").check()
    result = client.run(RUNS_FROM_TMP, session="s")
    assert (result["stdout"], result["sources"][0]["name"]) == ("126\n", "web")


@on_both
@pytest.mark.parametrize(
    ("keys", "script", "before", "after"),
    [
        ("rung = 2\n", RUNS_FROM_TMP, "0", "126"),
        ("rung = 0\n", "test $PPID = 1; echo $?", "0", "1"),
        ("tasks = 8", START_12, "all", ""),
        ("tmp_size = 1M", TMP_SIZE, "262144", "1024"),
    ],
    ids=["tighter", "looser", "tasks", "tmp_size"],
)
def test_other_walls_take_another_sandbox(server, spares, keys, script, before, after):
    assert spares.run_in(spares.first(), script)["stdout"].strip() == before
    spare = spares.wait()
    edit(server, keys)
    assert spares.run_beside(spare, script)["stdout"].strip() == after


@on_both
def test_a_lower_memory_limit_reaches_the_next_run(server, spares):
    hold = python("import time; held = b'x' * (96 << 20); print(flush=True); time.sleep(%d)")
    assert spares.run_in(spares.first(), hold % 0)["exit_code"] == 0
    spare = spares.wait()
    edit(server, "memory = 48M")
    assert spares.run_beside(spare, hold % 10)["outcome"] == "memory"


@on_both
def test_a_lower_work_size_reaches_the_spare(server, spares):
    spare = spares.first()
    edit(server, "work_size = 1M")
    result = spares.run_in(spare, "head -c 2M /dev/zero >big; sleep 10")
    assert result["limits_hit"] == ["work_size"], result


@on_both
def test_a_grant_of_files_comes_and_goes(server, spares):
    notes = server.caller.write(server.caller.base / "notes/one", "noted\n").parent
    script = f"cat {notes}/one; touch {notes}/two && echo written"
    spares.client.run("true")
    for keys, seen in [
        (f"write = {notes}", "noted\nwritten\n"),
        (f"read = {notes}", "noted\n"),
        ("", ""),
    ]:
        spare = spares.wait()
        edit(server, more=keys)
        assert spares.run_in(spare, script)["stdout"] == seen


@on_both
def test_a_grant_of_hosts_goes(server, spares, grant, origin):
    script = f"{STATUS} https://a.test/"
    assert spares.run_in(spares.first(), script)["stdout"] == "200 "
    spare = spares.wait()
    grant(methods="HEAD")
    assert spares.run_in(spare, script)["stdout"] == "403 "
    spare = spares.wait()
    grant(allow="b.test")
    assert spares.run_beside(spare, script)["stdout"] == "403 "
    spare = spares.wait()
    edit(server)
    assert spares.run_beside(spare, "env | grep -i proxy; ls /run/osabox")["stdout"] == ""
    assert len(origin.requests) == 1


@on_both
def test_protect_reaches_the_spare(server, spares):
    kept = server.caller.write("kept", "")
    spares.run_in(spares.first(), "echo control >kept")
    spare = spares.wait()
    edit(server, "protect = kept")
    assert spares.run_in(spare, "echo changed >kept")["exit_code"] != 0
    assert kept.read_text() == "control\n"


@on_both
def test_a_broken_policy_refuses_the_next_run(server, client, spares):
    spare = spares.first()
    server.write_policy("[level")
    client.error(client.start("touch ran"), BROKEN_POLICY)
    wait_until_ended([spare])
    assert list(server.caller.work.iterdir()) == []
    edit(server)
    assert client.run("echo mended")["stdout"] == "mended\n"


# Another request


@on_both
def test_another_work_directory_shows_nothing_of_the_last(server, spares):
    caller = server.caller
    last, other = caller.write("last", ""), caller.write(caller.base / "other/own", "").parent
    result = spares.run_in(spares.first(), f"pwd; ls . {last}; touch made", workdir=str(other))
    assert result["stdout"].split() == [str(other), ".:", "own"]
    assert (other / "made").exists() and list(caller.work.iterdir()) == [last]


@on_both
@pytest.mark.parametrize("other", [{"agent": "other"}, {"trust": "web"}], ids=["agent", "trust"])
def test_another_agent_or_trust_gets_its_own_level(spares, other):
    result = spares.run_beside(spares.first(), RUNS_FROM_TMP, **other)
    assert (result["level"], result["stdout"]) == ("tight", "126\n")


@on_both
def test_another_agent_at_the_same_level_gets_none_of_the_grants(server, spares):
    note = server.caller.write(server.caller.base / "notes/one", "noted\n")
    policy = POLICY.replace("*/* = tight", "*/* = loose")
    server.write_policy(f"{policy}[grant out]\nread = {note.parent}\n")
    assert spares.run_in(spares.first(), f"cat {note}")["stdout"] == "noted\n"
    assert spares.run_in(spares.wait(), f"cat {note}", agent="other")["stdout"] == ""
    assert [line["agent"] for line in server.audit()] == ["tester", "tester", "other"]


# The host changes


@on_both
def test_a_protected_path_that_appears_is_protected(server, spares):
    edit(server, "protect = .git/hooks")
    spare = spares.first()
    hook = server.caller.write(".git/hooks/pre-commit", "kept")
    script = "echo x >.git/other && echo control; echo x >.git/hooks/pre-commit; mv .git aside"
    assert spares.run_in(spare, script)["stdout"] == "control\n"
    assert hook.read_text() == "kept"


@on_both
def test_a_replaced_work_directory_is_the_one_that_is_used(server, spares):
    caller = server.caller
    caller.write("old", "")
    spare = spares.first()
    aside = caller.work.rename(caller.base / "aside")
    caller.write("new", "")
    assert spares.run_in(spare, "ls; touch made")["stdout"] == "new\n"
    assert (caller.work / "made").exists() and not (aside / "made").exists()


@on_both
def test_a_mount_that_appears_is_seen(root, server, spares):
    """It is made in the server's own mount namespace."""
    covered = server.caller.write("below/covered", "").parent
    assert spares.run_in(spares.first(), "ls below")["stdout"] == "covered\n"
    spare = spares.wait()
    enter = ["nsenter", "--mount", "--target", server.process.pid]
    root.call(*enter, "mount", "-t", "tmpfs", "tmpfs", covered).check()
    result = spares.run_beside(spare, "ls below")
    assert (result["exit_code"], result["stdout"]) == (0, "")


@on_both
def test_a_directory_of_keys_is_refused_though_the_spare_has_begun_on_it(server, client, spares):
    keys = server.caller.mkdir(server.caller.home / ".ssh")
    spare = spares.first()
    error = client.error(client.start("touch ran", workdir=str(keys)), REFUSED)
    assert "keys are kept there" in error["message"]
    wait_until_ended([spare])
    assert client.run(f"test -e {keys} || touch ran")["exit_code"] == 0
    assert (server.caller.work / "ran").exists() and not (keys / "ran").exists()


@on_both
def test_keys_that_appear_below_the_work_directory_are_hidden_in_the_spare(server, spares):
    caller = server.caller
    key = caller.write("keys/id", "secret")
    assert spares.run_in(spares.first(), "cat keys/id")["stdout"] == "secret"
    spare = spares.wait()
    caller.symlink(caller.home / ".ssh", key.parent)
    assert spares.run_in(spare, "ls keys; echo end")["stdout"] == "end\n"


@on_both
def test_a_command_that_is_long_runs_in_the_spare_with_its_input(spares):
    script = f"cat; echo {'x' * 40000} | wc -c"
    result = spares.run_in(spares.first(), script, stdin="input\n")
    assert result["stdout"] == "input\n40001\n"


@pytest.mark.parametrize("server", ["helper"], indirect=True)
def test_a_builder_serves_one_run(server, client, spares):
    def builder_of_a_run():
        assert client.run("true")["exit_code"] == 0
        return int(status_of(spares.wait())["PPid"])

    old = builder_of_a_run()
    assert builder_of_a_run() != old
    wait_until_ended([old])


# The walls

UNSHARE = python("print(c.unshare(0x10000000), ctypes.get_errno())")
WALLS = {
    "grep ^Cap /proc/1/status /proc/self/status | cut -f2 | uniq": "0" * 16,
    "grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs": "1 2",
    "ls /proc/1/task": "1",  # the thread that did the mounts had every capability
    "ls /proc/self/fd | xargs": "0 1 2 3",
    "cat /proc/1/environ 2>&- | wc -c": "0",
    "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs": "lo",
    "findmnt -no options / | cut -d, -f1": "ro",
    "test -e /etc/shadow -o -e /sys/kernel; echo $?": "1",
    UNSHARE: f"-1 {errno.EPERM}",
}
AS_ANY_OTHER = """
grep -E '^(Umask|[UG]id|Groups|Sig(Blk|Ign)|Seccomp)' /proc/self/status; cat /proc/self/limits
cut -d' ' -f4-6 /proc/self/mountinfo; env; hostname; nproc
"""


@on_both
@pytest.mark.parametrize("trust", ["host", "web"])
def test_every_wall_stands_in_a_spare(client, spares, trust):
    script = "\n".join([*WALLS, AS_ANY_OTHER])
    cold = client.run(script, trust=trust)
    result = spares.run_in(spares.wait(), script, trust=trust)
    assert result["stdout"].splitlines()[: len(WALLS)] == list(WALLS.values())
    for key in ("stdout", "stderr", "enforced_by", "rung"):
        assert result[key] == cold[key]


@on_both
def test_landlock_stands_in_a_spare(server, spares):
    """The kernel stacks only so many rulesets, and the sandbox's takes one place."""
    if landlock_abi() < 2:
        pytest.skip("needs Landlock")
    places = python(
        "c.prctl(38, 1, 0, 0, 0); "  # no_new_privs
        f"fd = c.syscall({CREATE_RULESET}, ctypes.byref(ctypes.c_uint64(1)), 8, 0); "
        f"print(sum(c.syscall({RESTRICT_SELF}, fd, 0) == 0 for _ in range(100)))"
    )
    outside = int(server.caller.call("sh", "-c", places).check())
    assert int(spares.run_in(spares.first(), places)["stdout"]) == outside - 1


@on_both
def test_the_timeout_counts_from_the_request(server, client, spares):
    edit(server, "timeout = 2s")
    spare = spares.first()
    overdue = time.monotonic() + 2
    wait_until(lambda: time.monotonic() > overdue, "the spare to be older than the timeout")
    asked = time.monotonic()
    result = spares.run_in(spare, "echo began; sleep 30")
    assert (result["outcome"], result["stdout"]) == ("timeout", "began\n")
    assert 1990 <= result["wall_ms"] <= 1000 * (time.monotonic() - asked) + 1


@on_both
def test_a_cancel_right_behind_the_request_is_heard(client, spares):
    spare = spares.first()
    run = client.line(id=1, method="run", params=client.params(command="sleep 30"))
    client.write(run + client.line(id=2, method="cancel", params={"id": 1}))
    assert client.result(2) == {"cancelled": True}
    assert client.result(1)["outcome"] == "cancelled"
    wait_until_ended([spare])


# Endings


@on_both
def test_a_spare_that_dies_with_its_plan_unread_harms_no_call(server, client, spares):
    spare = spares.first()
    descriptors = Path(f"/proc/{status_of(spare)['PPid']}/fd")

    def watch_is_set():
        """The supervisor opens the work directory for it, once it has sent the plan."""
        with contextlib.suppress(FileNotFoundError):
            return client.workdir in [link.readlink() for link in descriptors.iterdir()]

    threads = [spare, *{int(name) for name in os.listdir(f"/proc/{spare}/task")} - {spare}]
    wait_until(lambda: [state_of(each) for each in threads] == ["S", "S"], "the spare to be idle")
    assert not watch_is_set()
    os.kill(spare, signal.SIGSTOP)
    wait_until(lambda: state_of(spare) == "T", "the spare to stop")
    id = client.start("echo ran")
    wait_until(watch_is_set, "the plan to be sent")
    os.kill(spare, signal.SIGKILL)
    assert client.result(id)["stdout"] == "ran\n"
    assert (client.unread, len(server.audit())) == ([], 2)


@on_both
@pytest.mark.parametrize("victim", ["init", "supervisor", "worker"])
def test_a_killed_spare_harms_no_call(server, client, spares, victim):
    """The supervisor is the worker itself, or the helper's builder."""
    spare = spares.first()

    def find_worker():
        own = server.named("osabox")
        parents = {int(status_of(pid).get("PPid", 0)) for pid in own}
        leaves = [pid for pid in own if pid not in parents]
        return len(leaves) == 1 and leaves[0]

    worker = wait_until(find_worker, "a single worker")
    pid = {"init": spare, "supervisor": int(status_of(spare)["PPid"]), "worker": worker}[victim]
    os.kill(pid, signal.SIGKILL)
    wait_until_ended([pid, spare])
    wait_until(lambda: status_of(spare).get("Threads", "1") == "1", "init's second thread to end")
    assert client.run("echo ran")["stdout"] == "ran\n"
    assert spares.run_in(spares.wait(), "echo again")["stdout"] == "again\n"
    assert (client.unread, len(server.audit())) == ([], 3)


@on_both
@pytest.mark.parametrize("ending", ["close", "half_close"])
def test_the_end_of_the_connection_leaves_nothing(server, client, spares, ending):
    spares.first()
    started = server.processes()[1:]
    getattr(client, ending)()
    assert ending == "close" or client.read() is None
    wait_until_ended(started)
    wait_until(lambda: server.processes() == [server.process.pid], "the server to be alone")
    assert len(server.audit()) == 1


@on_both
def test_a_request_before_a_half_close_is_served_and_gets_no_successor(server, client, spares):
    spare = spares.first()
    id = client.start("echo ran")
    client.half_close()
    assert client.result(id)["stdout"] == "ran\n" and client.read() is None
    wait_until_ended([spare])
    wait_until(lambda: server.processes() == [server.process.pid], "the server to be alone")
