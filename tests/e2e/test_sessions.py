"""A session keeps its sandbox from command to command, and leaves nothing when it ends."""

import contextlib
import fcntl
import os
import re
import signal
import socket
import subprocess

import pytest

from support import program, wait_until
from support.levels import provide_level
from support.ordinary_work import CASES
from support.origin_client import AGENT, STATUS
from support.processes import descendants, has_ended
from support.session import Session
from support.terminal import Terminal

pytest_plugins = ["support.origin_fixtures"]
pytestmark = pytest.mark.also_via_helper

# A daemon that is known by the lock which it holds.
DAEMON = "(setsid flock /tmp/{0} sh -c 'touch /tmp/{0}.up; exec sleep 60' >/dev/null 2>&1 &); " + (
    "until [ -e /tmp/{0}.up ]; do sleep 0.02; done"
)


@pytest.fixture(params=["strict", "gvisor"])
def level(request):
    return provide_level(request)


@pytest.fixture
def session(caller, level):
    return Session(caller, "--level", level)


def is_alive(session, daemon):
    return session.sh(f"flock -n /tmp/{daemon} true").status == 1


def test_tmp_and_processes_last_but_cd_and_export_do_not(caller, session):
    session.sh(f"echo kept > /tmp/f; cd /tmp; export X=1; {DAEMON.format('d')}").check()
    assert (
        session.sh('cat /tmp/f; pwd; echo "${X-unset}"').check() == f"kept\n{caller.work}\nunset\n"
    )
    assert is_alive(session, "d")


def test_a_run_of_the_same_name_and_another_session_have_their_own_sandboxes(user):
    Session(user).sh("touch /tmp/f").check()
    assert user.run("--session", "dev", "-c", "test -e /tmp/f").status == 1
    assert Session(user, name="other").sh("test -e /tmp/f").status == 1


@pytest.mark.direct_only
@pytest.mark.slow("it repeats a long table in a session")
def test_ordinary_work(caller, session):
    for case in CASES:
        run = session.sh(case.script)
        assert (run.status, run.stdout) == (0, case.stdout), (case.name, run.stderr)
        session.sh("chmod -R u+rwx . /tmp/*; find . /tmp -mindepth 1 -delete")


def test_streams_status_result_and_log_are_those_of_a_run(caller, level, session):
    script = 'cat; echo "$X" >&2; pwd; exit 3'
    options = ["--env", "X=x", "--chdir", caller.mkdir("below")]
    kept = session.sh(script, *options, input="in\n")
    fresh = caller.run("--level", level, "--session", "dev", *options, "-c", script, input="in\n")
    assert (kept.status, kept.stdout, kept.stderr) == (3, fresh.stdout, fresh.messages)

    def lasting(fields):
        varying = ("id", "time", "wall_ms", "cpu_ms", "peak_memory")
        return {name: None if name in varying else value for name, value in fields.items()}

    assert lasting(kept.result) == lasting(fresh.result)
    first, second = caller.audit("run")
    assert lasting(first) == lasting(second) and first["id"] == kept.result["id"]


def test_a_missing_command_or_directory_is_named(session):
    run = session.exec("--", "no-such-command")
    assert run.status == 127 and "no-such-command" in run.stderr
    run = session.sh("true", "--chdir", "nowhere")
    assert run.status == 125 and "nowhere" in run.stderr
    assert "--chdir" not in run.stderr  # a model or a gateway gets the same words
    assert session.sh("echo on").check() == "on\n"


def test_commands_run_at_once(caller, session):
    session.sh("mkfifo /tmp/fifo").check()
    reader = caller.spawn(*session.argv("--", "cat", "/tmp/fifo"))
    session.sh("echo met > /tmp/fifo").check()
    assert caller.finish(reader).check() == "met\n"


def test_exec_returns_though_a_child_holds_its_output(session):
    run = session.sh("mkfifo /tmp/go; (read x < /tmp/go; echo late; sleep 60) & echo early")
    assert run.check() == "early\n"
    session.sh("echo > /tmp/go").check()
    session.wait_for_output(run.result["id"], "late\n")


def test_a_timeout_ends_its_commands_daemons_and_spares_anothers(session):
    session.sh(DAEMON.format("spared")).check()
    run = session.sh(f"{DAEMON.format('ended')}; echo up; sleep 60", "--timeout", "3s")
    assert (run.status, run.stdout, run.result["outcome"]) == (124, "up\n", "timeout")
    assert (is_alive(session, "ended"), is_alive(session, "spared")) == (False, True)


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_signalling_its_reaper_lets_no_command_outlive_its_timeout(user, name):
    session = Session(user)
    run = session.sh(f"{DAEMON.format('d')}; kill -{name} $PPID 1; sleep 60", "--timeout", "2s")
    assert run.status == {"KILL": 137, "STOP": 124}[name]
    assert not is_alive(session, "d")
    assert session.sh("ls /tmp/d.up").status == 0


def test_kill_ends_one_jobs_whole_tree(session):
    jobs = [session.background(f"{DAEMON.format(name)}; echo up; sleep 60") for name in "ab"]
    for job in jobs:
        session.wait_for_output(job, "up")
    session.command("kill", jobs[0]).check()
    assert session.wait_for_result(jobs[0])["outcome"] == "cancelled"
    assert session.jobs()[jobs[1]]["result"] is None
    assert [is_alive(session, name) for name in "ab"] == [False, True]


def test_a_command_ends_with_its_caller(user):
    session = Session(user)
    client = user.spawn(*session.argv("-c", f"{DAEMON.format('d')}; echo up; sleep 60"))
    assert client.stdout.readline() == b"up\n" and is_alive(session, "d")
    client.kill()
    wait_until(lambda: not is_alive(session, "d"), "the daemon to end")


def test_a_job_in_the_background_has_only_the_timeout_that_it_is_given(user):
    session = Session(user, "--timeout", "200ms")
    endless = session.background("sleep 60")
    assert session.wait_for_result(session.background("sleep 60", "--timeout", "400ms"))[
        "outcome"
    ] == ("timeout")
    assert session.exec("--", "sleep", "60").status == 124
    assert session.jobs()[endless]["result"] is None


def test_output_follows_and_says_what_was_dropped(user):
    session = Session(user)
    job = session.background("echo out; sleep 0.2; echo err >&2")
    assert session.command("output", job, "--follow").check() == "out\nerr\n"
    job = session.background("head -c 3M /dev/zero; echo end")
    session.wait_for_result(job)
    run = session.command("output", job)
    assert len(run.stdout) == 1 << 20 and run.stdout.endswith("end\n")
    assert f"{(2 << 20) + 4} bytes" in run.stderr


def test_output_says_why_a_job_ended(user):
    session = Session(user)
    job = session.command("exec", "--background", "--", "no-such-command").check().strip()
    for options in (["--follow"], []):
        assert session.command("output", job, *options).stderr.count("command not found") == 1


def test_a_shell_on_a_terminal(caller, session):
    terminal = Terminal(caller)
    process = terminal.spawn(*session.argv("--", "env", "PS1=in> ", "bash", "--norc", "-i"))
    terminal.expect("in> ")
    terminal.type("[ -t 0 ] && echo size $(stty size)\n")
    terminal.expect("size 24 80")
    terminal.type("exit 7\n")
    assert process.wait(30) == 7
    terminal.close()


@pytest.mark.not_on_gvisor("the host's kernel sees one process, and ends it whole")
def test_the_job_that_takes_too_much_memory_ends_and_says_why(caller, level):
    session = Session(caller, "--level", level, "--memory", "64M")
    session.sh(DAEMON.format("d")).check()
    hog = "import time; x = [bytearray(b'x' * (1 << 20)) for _ in range(128)]; time.sleep(20)"
    run = session.exec("--", "python3", "-c", hog)
    assert run.result["outcome"] == "memory" and "memory" in run.stderr
    assert is_alive(session, "d")
    assert session.sh("sleep 0.1").result["limits_hit"] == []


def test_the_job_that_meets_the_tasks_limit_says_so(user):
    session = Session(user, "--tasks", "12")
    run = session.sh("for i in $(seq 24); do sleep 60 & done; wait", "--timeout", "5s")
    assert run.status != 0 and "tasks" in run.result["limits_hit"]
    session.command("kill", run.result["id"])
    wait_until(lambda: session.sh("true | true").status == 0, "room for a command")


def test_a_command_cannot_change_what_the_next_inherits(user):
    session = Session(user)
    probe = (
        "ulimit -a; nice; ionice; umask; grep -E '^(Sig[BI]|Cap|NoNew|Seccomp)' /proc/self/status"
    )
    before = session.sh(probe).check()
    session.sh(
        "for p in 1 $PPID; do prlimit -p $p --nofile=9:9; renice 9 $p; ionice -c 3 -p $p; done"
    )
    assert session.sh(probe).check() == before


def test_starting_again_needs_the_same_plan(user):
    session = Session(user, "--memory", "512M")
    session.sh("touch /tmp/f").check()
    assert session.start("--memory", "512M").status == 0
    run = session.start("--memory", "256M")
    assert run.status == 125 and "another sandbox" in run.stderr
    assert session.sh("test -e /tmp/f").status == 0
    assert [each["session"] for each in user.osabox("session", "list", "--json").json()] == ["dev"]


def test_a_policy_that_no_longer_gives_the_plan_refuses_the_next_command(user):
    policy = "[trust]\n*/* = walled\n[level walled]\nrung = 2\n"
    user.write_policy(policy)
    session = Session(user)
    user.write_policy(f"{policy}; a comment\n[level other]\nrung = 1\n")
    session.sh("true").check()
    user.write_policy(f"{policy}memory = 100M\n")
    run = session.sh("touch ran")
    assert run.status == 125 and "policy has changed" in run.stderr
    assert not (user.work / "ran").exists()


def test_an_agents_command_cannot_widen_its_session(user):
    session = Session(user, *AGENT)
    assert session.sh("true", "--timeout", "30s").status == 0
    for options in (["--timeout", "2h"], ["--env", "HTTPS_PROXY=x"], ["--rw", "/tmp"]):
        assert session.sh("touch ran", *options).status == 125
    assert session.start(*AGENT, "--idle", "none").status == 125
    assert not (user.work / "ran").exists()


def test_commands_share_a_proxy_and_a_budget(caller, egress):
    egress.grant(requests=2)
    session = Session(caller, *AGENT)
    runs = [session.sh(f"{STATUS} https://{host}.test/") for host in "aaa"]
    assert [run.stdout for run in runs] == ["200 ", "200 ", "429 "]
    assert runs[1].result["egress"]["requests"] == 1
    assert runs[2].result["limits_hit"] == ["requests"] and "requests" in runs[2].stderr


def name_of(pid):
    with open(f"/proc/{pid}/comm") as file:
        return file.read().strip()


def test_a_session_whose_proxy_has_died_gets_a_new_one(user, egress, orphans):
    egress.grant()
    session = Session(user, *AGENT)
    assert session.sh(f"{STATUS} https://a.test/").stdout == "200 "
    (server,) = orphans.unreaped()
    (proxy,) = (pid for pid in descendants(server) if name_of(pid) == "osabox-proxy")
    os.kill(proxy, signal.SIGKILL)
    wait_until(lambda: has_ended(proxy), "the proxy to end")
    run = session.sh(f"{STATUS} https://a.test/")
    assert run.stdout == "200 " and "rebuilt" in run.messages and "signal 9" in run.messages
    assert "rebuilt" not in session.sh("true").messages
    session.stop()


def test_changing_a_secret_says_that_a_session_keeps_the_old_value(user):
    def warns(*words):
        run = user.ctl("secret", *words, input="a-long-enough-value")
        run.check()
        return "keeps it until it ends" in run.stderr

    Session(user)
    assert [warns("set", "key"), warns("set", "key"), warns("rm", "key")] == [False, True, True]


def test_an_idle_session_ends_and_the_next_command_is_told(caller):
    session = Session(caller, "--idle", "1s")
    assert session.sh("sleep 1.5; echo busy").check() == "busy\n"
    wait_until(lambda: caller.osabox("session", "list", "--json").json() == [], "it to end")
    run = session.sh("true")
    assert run.status == 125 and "idle for 1s" in run.stderr
    assert [line["change"] for line in caller.audit("session")] == ["started", "ended"]
    session.start().check()


@pytest.mark.parametrize("ending", ["stop", "session", "init"])
def test_nothing_is_left(caller, level, orphans, request, ending):
    session = Session(caller, "--level", level)
    session.sh(DAEMON.format("d")).check()
    port = session.publish(8000)
    (server,) = orphans.unreaped()
    top = request.getfixturevalue("helper").builders()[0] if caller.via else server
    processes = [server, top, *descendants(top)]
    if ending == "stop":
        session.stop()
    else:
        os.kill(server if ending == "session" else processes[2], signal.SIGKILL)
    assert orphans.survivors() == {}
    wait_until(lambda: all(map(has_ended, processes)), "every process to end")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    run = session.sh("true")
    assert run.status == 125 and re.search(
        "no session" if ending == "stop" else "ended", run.stderr
    )
    session.start().check()
    assert session.sh("test -e /tmp/d.up").status == 1
    session.stop()


def test_a_command_is_told_when_its_session_stops(user):
    session = Session(user)
    client = user.spawn(*session.argv("-c", "echo up; sleep 60"))
    assert client.stdout.readline() == b"up\n"
    session.stop()
    assert user.finish(client).status == 137
    assert user.audit("run")[0]["outcome"] == "cancelled"


def test_stop_does_not_wait_for_a_session_that_took_the_name_meanwhile(user):
    """The test holds the name, as a session does that is about to listen."""
    session = Session(user)
    session.stop()
    directory = user.mkdir(user.state / "sessions/dev")
    held = os.open(directory, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    stop = user.spawn(program("osabox"), "session", "stop", "dev")
    with contextlib.suppress(subprocess.TimeoutExpired):
        stop.wait(0.1)
    stop.send_signal(signal.SIGSTOP)
    os.close(held)
    session.start().check()
    stop.send_signal(signal.SIGCONT)
    user.finish(stop).check()
    assert user.osabox("session", "list", "--json").json() == []


def test_no_other_user_reaches_a_session(user, root):
    Session(user)
    path = user.state / "sessions/dev/socket"
    hung_up = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
        "s.settimeout(1); print(s.recv(1))"
    )
    assert "timed out" in user.call("python3", "-c", hung_up, path).stderr
    assert root.call("python3", "-c", hung_up, path).check() == "b''\n"


def test_no_sandbox_sees_a_sessions_socket(user):
    Session(user)
    test = ["test", "-S", user.state / "sessions/dev/socket"]
    assert user.call(*test).status == 0
    assert user.run("--ro", user.home / ".local", "--", *test).status == 1


@pytest.mark.parametrize("ending", ["", "&"], ids=["command", "child"])
def test_the_job_that_ended_first_is_forgotten_first(user, ending):
    session = Session(user)
    server = session.background(f"(until test -e stop; do sleep 0.1; done; echo crashed){ending}")
    first = session.background("true")
    session.wait_for_result(first)
    script = "for i in $(seq 63); do osabox session exec dev --background -- true || exit; done"
    user.call("sh", "-c", script).check()
    user.write("stop", "")
    session.command("output", server, "--follow").check()
    wait_until(lambda: all(job["result"] for job in session.jobs().values()), "the jobs to end")
    session.sh("true").check()
    assert session.output(server) == "crashed\n"
    assert first not in session.jobs()


def test_the_limit_on_jobs(user):
    """It holds under a low limit on open files too. A job has the limit of its own caller."""
    room = "--tasks none --memory none"
    user.call("sh", "-c", f"ulimit -Sn 64; osabox session start dev {room}").check()
    session = Session(user, *room.split())
    own_limit = "ulimit -Sn 99; osabox session exec dev -c 'ulimit -Sn'"
    assert user.call("sh", "-c", own_limit).check() == "99\n"
    script = (
        "for i in $(seq 129); do osabox session exec dev --background -- sleep 60 || exit; done"
    )
    run = user.call("sh", "-c", script, stdout=subprocess.PIPE)
    assert len(run.stdout.split()) == 128 and "128 jobs" in run.stderr
    session.stop()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["start"], "NAME"),
        (["start", "../up"], "name"),
        (["start", "new", "--", "true"], "exec"),
        (["start", "new", "--idle", "soon"], "--idle"),
        (["exec", "dev"], "no command"),
        (["exec", "absent", "--", "true"], "osabox session start absent"),
        (["output", "dev", "x"], "no job"),
        (["kill", "dev"], "JOB"),
        (["stop", "absent"], "no session"),
        (["restart"], "--help"),
    ],
)
def test_bad_arguments(user, arguments, said):
    Session(user)
    run = user.osabox("session", *arguments)
    assert run.status == 125 and said in run.stderr
    assert len(user.osabox("session", "list", "--json").json()) == 1


def test_memory_that_no_job_holds_ends_the_session(user):
    session = Session(user, "--memory", "32M", "--tmp-size", "64M")
    run = session.sh("head -c 60M /dev/zero > /dev/shm/held; sleep 20")
    assert run.result["outcome"] == "memory"
    if run.result["enforced_by"] != "rlimit":
        pytest.skip("a cgroup lets nothing past the limit")
    fill = "head -c 30M /dev/zero >> /dev/shm/held; sleep 20"
    wait_until(lambda: "has ended" in session.sh(fill).stderr, "the session to end", seconds=40)
    assert "memory" in session.sh("true").stderr


def test_a_killed_process_that_is_traced_holds_up_no_other_job(user):
    session = Session(user, "--level", "sandbox")
    allow = (
        "import ctypes, os, time; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)"
    )
    traced = session.background(f"exec python3 -uc '{allow}; print(os.getpid()); time.sleep(90)'")
    session.wait_for_output(traced, "\n")
    seize = f"ctypes.CDLL(None).ptrace(0x4206, {session.output(traced).strip()}, None, None)"
    tracer = session.background(
        f"python3 -uc 'import ctypes, time; print({seize}); time.sleep(90)'"
    )
    session.wait_for_output(tracer, "\n")
    if session.output(tracer) != "0\n":
        pytest.skip("this host forbids ptrace")
    session.command("kill", traced).check()
    assert session.sh("sleep 90", "--timeout", "200ms").status == 124
    assert session.jobs()[tracer]["result"] is None


def test_no_process_in_a_sandbox_is_served(user):
    """Even in one that shows it the socket."""
    session = Session(user)
    inside = ["unshare", "--user", "--map-current-user", "--fork"]
    if user.call(*inside, "true").status != 0:
        pytest.skip("this host denies user namespaces")
    assert user.call(*inside, *session.argv("--", "true")).status == 0
    assert user.call(*inside, "--pid", *session.argv("--", "touch", "ran")).status == 125
    assert not (user.work / "ran").exists()


@pytest.mark.parametrize("tasks", [8, 9])
def test_a_session_that_is_full_of_tasks_says_what_to_do(user, tasks):
    """There is no room for the job's reaper, or else none for its command."""
    session = Session(user, "--tasks", tasks)
    for _ in range(2 * tasks):
        session.command("exec", "--background", "--", "sleep", "60")
    run = session.sh("true")
    assert run.status == 125 and "tasks limit" in run.stderr and "Kill one" in run.stderr


@pytest.mark.not_sanitized("it waits for gVisor")
@pytest.mark.parametrize("level", ["gvisor"], indirect=True)
@pytest.mark.slow("it waits for a timeout")
def test_a_job_that_init_does_not_end_takes_the_session_with_it(user, level, egress):
    """With a grant, gVisor's init has threads, through which a command can stop it."""
    egress.rung = 3
    egress.grant()
    session = Session(user, *AGENT)
    stop_init = "for t in $(ls /proc/1/task); do kill -STOP $t; done"
    run = session.sh(f"{stop_init}; sleep 40; echo outlived", "--timeout", "2s")
    assert run.status != 0 and run.stdout == ""
    assert "could not be ended" in session.sh("true").stderr


def test_tasks_that_turn_over_at_the_limit_end_no_session(user):
    session = Session(user, "--tasks", "200")
    run = session.sh("yes 0.05 | head -3000 | xargs -P0 -n1 sleep")
    assert (run.status, run.result["outcome"]) == (0, "exited")
    session.sh("true").check()
