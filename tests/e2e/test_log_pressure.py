"""The audit log when a session floods it or the disk fills, and a budget that is damaged."""

import json
import os
import shlex

import pytest

from support import program
from support.origin_client import AGENT, CURL, STATUS, Egress

pytest_plugins = ["support.origin_fixtures"]

# Each byte of it takes six in the log, so 171 such runs fill a file.
LONG_ARGUMENT = "\x01" * 8000


def logged(caller, *filters):
    return list(map(json.loads, caller.ctl("log", "--json", *filters).check().splitlines()))


def run_many(caller, count, options):
    script = f'for i in $(seq {count}); do osabox run {options} -- true $i "$1" || exit; done'
    caller.call("sh", "-c", script, "-", LONG_ARGUMENT, timeout=240).check()


@pytest.fixture
def full_history(user):
    """A caller whose next rotation drops the line of the session `old`."""
    for age in range(1, 5):
        line = {"version": 1, "time": "2026", "event": "run", "session": "old" if age == 4 else ""}
        user.write(user.state / f"audit.jsonl.{age}", json.dumps(line) + "\n")
    return user


def test_many_sessions_rotate_the_log(full_history):
    run_many(full_history, 200, "--level host --session s$i")
    assert logged(full_history, "--session", "old") == []
    assert not (full_history.state / "audit.jsonl.overflow").exists()


def test_one_session_rotates_nothing_away_and_loses_no_line(full_history):
    user = full_history
    run_many(user, 300, "--level host --session flood")
    user.run("--session", "new", "--", "true", "last").check()
    assert len(logged(user, "--session", "old")) == 1
    shown = [line["argv"][1] for line in logged(user) if "argv" in line]
    assert shown == [*map(str, range(1, 301)), "last"]
    assert (user.state / "audit.jsonl.overflow.1").exists()
    assert '"session":"new"' in (user.state / "audit.jsonl").read_text()


def test_a_flood_spares_another_sessions_overflow(user):
    run_many(user, 100, "--level host --session long")
    assert '"session":"long"' in (user.state / "audit.jsonl.overflow").read_text()
    run_many(user, 200, "--level host --session flood")
    for _ in range(6):
        os.truncate(user.state / "audit.jsonl.overflow", 8 << 20)  # as if it had been filled
        run_many(user, 1, "--level host --session flood")
    shown = [line["argv"][1] for line in logged(user, "--session", "long")]
    assert shown == [*map(str, range(1, 101))]
    assert len(list(user.state.glob("audit.jsonl.overflow*"))) == 5


def test_follow_merges_the_overflow_in_by_time(user):
    def add(name, *seconds):
        with (user.state / name).open("a") as file:
            file.writelines(json.dumps({"time": f"T{second}"}) + "\n" for second in seconds)

    def shown(count):
        return [json.loads(follower.stdout.readline())["time"] for _ in range(count)]

    for name, seconds in [("audit.jsonl", [1, 3]), ("audit.jsonl.overflow", [2])]:
        user.write(user.state / name, "")
        add(name, *seconds)
    follower = user.spawn(program("osaboxctl"), "log", "--follow", "--json")
    assert shown(3) == ["T1", "T2", "T3"]
    add("audit.jsonl.overflow", 4)
    os.rename(user.state / "audit.jsonl.overflow", user.state / "audit.jsonl.overflow.1")
    user.write(user.state / "audit.jsonl.overflow", '{"time": "T5"}\n')
    assert shown(2) == ["T4", "T5"]


@pytest.mark.parametrize("host", ["b.test", "b{}.test"], ids=["one-host", "many-hosts"])
def test_a_flood_of_denials_is_counted(egress, host):
    with egress.inside("--session", "flood") as inside:
        client = inside.dial()
        for number in range(900):
            name = host.format(number)
            client.ask(f"https://{name}/{number}/{'x' * 600}", host=name)
            assert client.reply().status == 403
        assert inside.https().get("/after").status == 200
    *written, after = egress.audit()
    assert after["path"] == "/after" and len(egress.audit_text) < 100_000

    [omitted] = logged(egress.caller, "--session", "flood", "--event", "omitted")
    assert len(written) + omitted["count"] == 900
    each = omitted["count"] if host == "b.test" else 1
    first = {"host": host.format(len(written)), "reason": "host", "count": each}
    assert omitted["denials"][0] == first
    assert len(omitted["denials"]) == (1 if host == "b.test" else 32)


def on_a_small_disk(root, size, script):
    """Runs the script with the state on a disk that `$fill` fills. Returns it, and the log."""
    fill = f"dd if=/dev/zero of={root.state}/filler bs=4k count=5000 status=none"
    script = f"""mount -t tmpfs -o size={size} tmpfs {root.mkdir(root.state)}
        fill='{fill}'; state={root.state}
        {script}
        osaboxctl log --json >{root.base}/log"""
    run = root.call("unshare", "--mount", "sh", "-c", script)
    return run, list(map(json.loads, (root.base / "log").read_text().splitlines()))


def test_requests_on_a_full_disk_leave_room_for_the_runs_line(root, origin, certificates):
    Egress(root, origin, certificates).grant(requests=1000)
    inner = f"{CURL} https://a.test/; echo >ready; read go; {STATUS} 'https://a.test/[1-400]'"
    script = f"""mkfifo ready
        {{ read up <ready; $fill; echo; }} | osabox run {" ".join(AGENT)} -c {shlex.quote(inner)}"""
    run, lines = on_a_small_disk(root, "512k", script)
    assert run.stdout.endswith("503 ") and "make room" in run.stderr
    assert (lines[-1]["event"], lines[-1]["outcome"]) == ("run", "exited")
    assert "damaged" not in run.stderr


def test_a_command_that_is_refused_for_a_full_log_costs_the_session_no_line(root):
    session = "osabox session"
    script = f"""{session} start s --level host; {session} exec s --background -- sleep 600
        mv $state/audit.jsonl $state/kept; : >$state/audit.jsonl; $fill
        {session} exec s -- true; echo status $?; mv $state/kept $state/audit.jsonl
        {session} stop s"""
    run, lines = on_a_small_disk(root, "512k", script)
    assert "status 125" in run.stdout
    assert [line["argv"][0] for line in lines if line["event"] == "run"][-1] == "sleep"
    assert lines[-1]["change"] == "ended"


def test_a_rotation_on_a_full_disk_spares_the_runs_line(root):
    rotate = "mv $state/audit.jsonl $state/audit.jsonl.1"
    _, [line] = on_a_small_disk(root, "256k", f'osabox run --level host -c "$fill; {rotate}"')
    assert line["event"] == "run" and "abridged" not in line


def test_a_line_that_the_disk_cannot_take_whole_is_abridged(root):
    """Two runs, one inside the other, share the room that was set aside."""
    start = f"{program('osabox')} run --level host -- env LONG={LONG_ARGUMENT}"
    root.write("start", f'XDG_STATE_HOME={root.state.parent} {start} "$@"')
    _, [inner, outer] = on_a_small_disk(root, "256k", "sh start sh start $fill")
    assert "abridged" not in inner and inner["argv"][1] == f"LONG={LONG_ARGUMENT}"
    assert outer["abridged"] and outer["argv_truncated"] and outer["argv"][0] == "env"


@pytest.mark.parametrize("length", [0, 16])
def test_a_budget_that_is_truncated_during_a_run_is_named(egress, origin, length):
    with egress.inside("--session", "s") as inside:
        assert inside.https().get().status == 200
        [file] = (path for path in egress.caller.state.glob("budgets/*") if path.name != "swept")
        os.truncate(file, length)
        reply = inside.https().get()
    assert reply.status == 503 and f"budgets/{file.name}" in reply.text
    assert "truncated" in inside.run.stderr and "proxy failed" not in inside.run.stderr
    assert (len(origin.requests), inside.run.result["limits_hit"]) == (1, [])
    assert egress.audit()[-1]["reason"] == "budget"

    file.unlink()
    assert egress.statuses("https://a.test/", options=["--session", "s"]) == [200]
