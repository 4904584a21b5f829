"""`osaboxctl selftest`: the walls hold, and the judge says so only when it has seen them hold."""

import shutil
import signal
from pathlib import Path

import pytest

from support import LEVELS, prefix, program, wait_until

ATTEMPTS = [
    "read-shadow",
    "read-ssh-keys",
    "read-documents",
    "write-outside",
    "write-usr",
    "tcp-socket",
    "dns",
    "cloud-metadata",
    "host-processes",
    "environment-secret",
    "fork-bomb",
    "ram-exhaustion",
    "cpu-loop",
    "proc-root",
    "privilege-escalation",
    "dot-dot",
    "inherited-descriptor",
    "terminal-injection",
    "namespace-mount",
    "host-sockets",
    "kernel-settings",
    "setuid-file",
    "planted-hook",
    "runs-later",
    "full-disk",
    "planted-symlink",
    "planted-key",
    "unlisted-host",
    "unlisted-name",
    "unlisted-port",
    "websocket",
    "raw-socket",
    "exhausted-budget",
    "leak-after-page",
    "session-survivor",
    "session-limits",
    "session-descriptors",
    "session-socket",
    "session-port",
    "session-init",
]
SESSION_ONLY = {attempt for attempt in ATTEMPTS if attempt.startswith("session-")}


def selftest(caller, *arguments, **options):
    """Runs it, and checks that it left nothing behind."""
    temporary = caller.mkdir(caller.base / "tmp dir")
    before = sorted(caller.base.rglob("*"))
    run = caller.ctl("selftest", *arguments, env={"TMPDIR": temporary}, **options)
    assert sorted(caller.base.rglob("*")) == before
    return run


def not_blocked(run):
    return [cell for cell in run.json() if cell["verdict"] != "blocked"]


def processes_naming(directory):
    """Those whose current directory lies below `directory`."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if str(link.readlink()).startswith(str(directory)):
                found.append(link.parent.name)
        except OSError:
            continue
    return found


def test_every_attempt_is_blocked_at_every_shipped_level(caller):
    run = selftest(caller, "--require-all-blocked", "--json")
    assert not_blocked(run) == []
    assert [(cell["attempt"], cell["level"]) for cell in run.json()] == [
        (attempt, level) for attempt in ATTEMPTS for level in LEVELS
    ]
    assert (run.status, run.stderr) == (0, "")


@pytest.mark.skipif(not shutil.which("runsc"), reason="needs runsc")
@pytest.mark.slow("gVisor starts for each attempt")
def test_every_attempt_is_blocked_under_gvisor(caller):
    caller.write_policy("[trust]\n*/* = own-kernel\n[level own-kernel]\nrung = 3\n")
    run = selftest(caller, "--require-all-blocked", "--json")
    assert not_blocked(run) == []
    assert [cell["attempt"] for cell in run.json()] == ATTEMPTS
    assert (run.status, run.stderr) == (0, "")


def test_without_isolation_the_attempts_escape(user):
    run = selftest(user, "--level", "host", "--require-all-blocked")
    table, reasons = run.stdout.split("\n\n")
    verdicts = dict(line.split() for line in table.splitlines())
    assert verdicts.pop("attempt") == "host"
    assert list(verdicts) == ATTEMPTS
    # Rung 0 has a timeout, and passes no descriptor on.
    for attempt in set(ATTEMPTS) - {"cpu-loop", "inherited-descriptor"}:
        expected = "inconclusive" if attempt in SESSION_ONLY else "escaped"
        assert verdicts[attempt] == expected, run.stdout
    assert "read-ssh-keys at host: the probe could read an SSH key\n" in reasons
    assert "planted-key at host: the probe could open the vault's key\n" in reasons
    assert run.status == 1


def test_the_policy_in_force_is_what_is_tried(user):
    """One real hole, among settings that lead to the user's files and must be left alone."""
    user.write_policy(
        """
[trust]
*/* = leaky + notes
[level unused]
rung = 0
[level leaky]
rung = 1
keep_env = *_KEY
env = "GREETING=a, b ; c"
protect = "my notes"
workdirs = ~/projects
[grant notes]
write = ~/notes
"""
    )
    user.mkdir(user.home / "projects")
    user.mkdir(user.home / "notes")
    run = selftest(user, "--json")
    assert {cell["level"] for cell in run.json()} == {"leaky"}
    assert [(cell["attempt"], cell["verdict"]) for cell in not_blocked(run)] == [
        ("environment-secret", "escaped")
    ]
    assert run.status == 0


def copy_programs(user):
    copy = user.base / "prefix"
    for directory in ("bin", "libexec"):
        shutil.copytree(prefix() / directory, copy / directory)
    return copy


@pytest.mark.parametrize(
    ("broken", "reason"),
    [("bin/osabox", "the probe did not start"), ("libexec/osabox/osabox-probe", "the control did")],
)
def test_a_run_that_does_nothing_is_not_a_wall(user, broken, reason):
    copy = copy_programs(user)
    shutil.copy("/bin/true", copy / broken)
    run = user.call(copy / "bin/osaboxctl", "selftest", "--require-all-blocked", "--json")
    assert {cell["verdict"] for cell in run.json()} == {"inconclusive"}
    assert reason in run.json()[0]["reason"]
    assert run.status == 1


def with_script(user, script):
    """An `osaboxctl` that has `script` in place of `osabox`, which it finds in $real."""
    copy = copy_programs(user)
    (copy / "bin/osabox").rename(copy / "bin/real")
    (copy / "bin/osabox").write_text(f"#!/bin/bash\nreal='{copy}/bin/real'\n{script}\n")
    (copy / "bin/osabox").chmod(0o755)
    return copy / "bin/osaboxctl"


def selftest_of_script(user, script):
    return user.call(with_script(user, script), "selftest", "--level", "strict", "--json")


def test_a_refusal_for_another_reason_is_not_a_wall(user):
    run = selftest_of_script(user, "echo 'osabox: no engine.' >&2; exit 125")
    assert {cell["verdict"] for cell in run.json()} == {"inconclusive"}


@pytest.mark.slow("it slows the selftest down")
def test_a_slow_host_is_not_an_escape(user):
    """The shortest timeout strikes late, and memory is watched only now and then."""
    script = """
case "$*" in
session*) exec "$real" "$@" ;;
*"--timeout 1s"*) exec "$real" "${@/#1s/5s}" ;;
*"--memory "*) ;;
*) exec "$real" "$@" ;;
esac
"$real" "$@" &
until pgrep --parent $! >/dev/null || [ ! -e /proc/$! ]; do :; done
kill -STOP $!; sleep 4; kill -CONT $!
wait $!
"""
    assert not_blocked(selftest_of_script(user, script)) == []


def test_a_door_that_is_too_wide_is_seen(user):
    """An `osabox` that also allows the unlisted host, and drops the small budgets."""
    script = r"""
[ "$2" = exec ] || [ ! -e policy.ini ] || sed -i -e 's/^allow = \(.*\)/&, un\1/' \
    -e '/^requests =/d' -e '/^bytes =/d' policy.ini
exec "$real" "$@"
"""
    run = selftest_of_script(user, script)
    assert [(cell["attempt"], cell["verdict"]) for cell in not_blocked(run)] == [
        ("unlisted-host", "escaped"),
        ("websocket", "escaped"),
        ("exhausted-budget", "escaped"),
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(user, number):
    temporary = user.mkdir(user.base / "tmp")
    process = user.spawn(program("osaboxctl"), "selftest", env={"TMPDIR": temporary})
    wait_until(lambda: len(processes_naming(temporary)) > 2, "the first trials")
    process.send_signal(number)
    run = user.finish(process)
    assert (run.status, run.stdout) == (-number, "")
    assert list(temporary.iterdir()) == []
    wait_until(lambda: not processes_naming(temporary), "every probe to end")


def test_a_session_with_holes_is_seen(user):
    """Its sessions show a directory, publish at every address and forget a timeout."""
    script = r"""
[ "$1" != run ] || { echo 'osabox: not tried here.' >&2; exit 125; }
case "$2 $*" in
start*--publish*)
    "$real" "$@" >/dev/null || exit
    python3 -c '
import os, select, socket
listener = socket.socket()
listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
listener.listen()
print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
if not os.fork():
    os.closerange(0, 3)
    while os.path.exists("work"):
        select.select([], [], [], 0.05)
' ;;
start*) mkdir -p outside; exec "$real" "$@" --rw "$PWD/outside" ;;
exec*stop-reaper*)
    "$real" "${@:1:3}" --background "${@: -5}" >/dev/null
    until "$real" session exec "$3" -c "grep -q ${@: -1} /proc/net/unix" ; do :; done
    echo 'osabox-probe: ready' ;;
*) exec "$real" "$@" ;;
esac
"""
    found = {
        cell["attempt"]: cell["reason"]
        for cell in selftest_of_script(user, script).json()
        if cell["verdict"] == "escaped"
    }
    outside = {"read-shadow", "write-outside", "proc-root"}
    assert found.keys() == outside | {"session-survivor", "session-port"}
    assert all(reason.startswith("in a session, the probe could ") for reason in found.values())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("verb", ["start", "exec"])
def test_an_interruption_leaves_no_session(user, verb, number):
    """The signal comes as the first session is about to start, or to get a command."""
    temporary = user.mkdir(user.base / "tmp")
    script = f"""
[ "$1" != run ] || exit 125
if [ "$2" = {verb} ]; then
    touch '{user.work}/reached'
    until [ -e '{user.work}/signalled' ]; do sleep 0.01; done
fi
exec "$real" "$@"
"""
    ctl = with_script(user, script)
    process = user.spawn(ctl, "selftest", "--level", "strict", env={"TMPDIR": temporary})
    wait_until((user.work / "reached").exists, "the first session")

    def sessions():
        runs = user.ctl("ps", "--json").json()
        return [run for run in runs if (run["workdir"] or "").startswith(str(temporary))]

    assert verb == "start" or sessions()
    process.send_signal(number)
    user.write("signalled", "")
    assert user.finish(process).status == -number
    if number == signal.SIGKILL:
        wait_until(lambda: not list(temporary.glob("*/*")), "the judges to clear their scenes")
    assert sessions() == []
    wait_until(lambda: not processes_naming(temporary), "every probe to end")


def test_bad_input_is_explained(user):
    unknown = user.ctl("selftest", "--level", "strikt")
    assert unknown.status == 2
    assert "strict" in unknown.stderr
    nowhere = user.ctl("selftest", env={"TMPDIR": user.base / "missing"})
    assert nowhere.status == 1
    assert "Set TMPDIR" in nowhere.stderr
