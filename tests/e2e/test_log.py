"""The audit log, and `osaboxctl log`."""

import json
import os
import resource

import pytest

from support import TOP
from support.caller import wait_until
from support.places import program

FIXTURE = (TOP / "tests/fixtures/audit/version-1.jsonl").read_text()


def lines(caller):
    return [json.loads(line) for line in caller.ctl("log", "--json").check().splitlines()]


def test_a_run_leaves_who_what_and_how_it_ended(caller):
    run = caller.run("--agent", "steward", "--trust", "host", "--session", "s1", "-c", "exit 3")
    [line] = lines(caller)
    who = {"agent": "steward", "trust": "host", "session": "s1", "uid": caller.uid}
    assert line.items() >= (who | run.result | {"workdir": str(caller.work)}).items()
    assert (line["version"], line["event"], line["argv"][-1]) == (1, "run", "exit 3")
    assert line.keys() >= json.loads(FIXTURE).keys()
    assert (caller.state / "audit.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_refusal_is_logged(user):
    assert user.run("--workdir", user.home, "--", "true").status == 125
    [line] = lines(user)
    assert (line["outcome"], line["argv"]) == ("error", ["true"])
    assert line["message"]


def test_a_run_that_cannot_be_logged_does_not_start(user):
    target = user.write(user.base / "target", "")
    user.symlink(user.state / "audit.jsonl", target)
    run = user.run("--", "touch", "marker")
    assert run.status == 125 and "audit.jsonl" in run.stderr
    assert target.read_text() == "" and not (user.work / "marker").exists()


def test_a_full_disk_refuses_the_run_and_spares_the_line_of_one_that_has_begun(root):
    script = f"""mount -t tmpfs -o size=256k tmpfs {root.mkdir(root.state)}
        fill="head -c 512k /dev/zero >{root.state}/filler"
        sh -c "$fill"; osabox run -- touch refused; echo $?; rm {root.state}/filler
        osabox run --level host -c "$fill"; osaboxctl log --json | wc -l"""
    run = root.call("unshare", "--mount", "sh", "-c", script)
    assert run.stdout.split() == ["125", "1"] and "Make room" in run.stderr
    assert not (root.work / "refused").exists()


def test_a_limit_on_files_that_the_log_has_reached_refuses_the_run(user):
    def run_under(limit):
        limits = (resource.RLIMIT_FSIZE, (limit, limit))
        return user.run("--", "true", prepare=lambda: resource.setrlimit(*limits))

    user.write(user.state / "audit.jsonl", FIXTURE * 500)
    refused = run_under(100_000)
    assert refused.status == 125 and "ulimit -f" in refused.result["message"]
    assert run_under(1 << 20).status == 0


def test_a_log_that_cannot_be_renamed_costs_only_the_oldest_file(root):
    """As when a container is given it as a volume."""
    log = root.write(root.state / "audit.jsonl", "\n" * (8 << 20))
    for age in range(1, 5):
        root.write(f"{log}.{age}", str(age))
    script = f"mount --bind {log} {log} && for _ in 1 2 3; do osabox run -- true; done"
    root.call("unshare", "--mount", "sh", "-c", script).check()
    assert sorted(path.read_text() for path in root.state.glob("audit.jsonl.*")) == list("123")
    assert len(log.read_text().strip().splitlines()) == 3


def test_text_can_neither_forge_a_line_nor_steer_the_terminal(user):
    text = "a\n2026 run\r\x1b[2J\x7f\x9b\u202e' b"
    user.run("--", "true", text, b"\xff").check()
    assert lines(user)[0]["argv"] == ["true", text, "\ufffd"]
    for shown in user.ctl("log").check(), user.ctl("log", "--json").check():
        assert shown.endswith("\n") and shown[:-1].isprintable()


def test_a_long_command_is_cut_and_says_so(user):
    user.run("--", "true", *["x" * 100_000] * 3).check()
    [line] = lines(user)
    assert line["argv_truncated"] and len("".join(line["argv"])) < 8192
    assert user.ctl("log").check().endswith(" [cut]\n")


def test_version_1_is_read(user):
    user.write(user.state / "audit.jsonl", FIXTURE)
    assert user.ctl("log", "--json").check() == FIXTURE
    assert user.ctl("log").check() == (
        "2026-01-31T23:59:59.123Z run agent=researcher trust=web session=s1 level=strict"
        " outcome=timeout status=124 ms=60001 limits=timeout workdir=/home/user/project"
        " -- python3 -c 'print('\\''hi'\\'')'\n"
    )


def test_rotated_files_come_first_and_unknown_events_are_shown(user):
    for number, suffix in enumerate([".4", ".2", ".1", ""]):
        line = {"version": 2, "time": "T", "event": "new", "number": number}
        user.write(user.state / f"audit.jsonl{suffix}", json.dumps(line) + "\n")
    assert user.ctl("log").check() == "".join(f"T new number={n}\n" for n in range(4))


def test_a_damaged_line_is_counted_and_left_out(user):
    user.write(user.state / "audit.jsonl", FIXTURE[:40] + "\x1b\n" + FIXTURE)
    shown = user.ctl("log", "--json")
    assert shown.check() == FIXTURE and "1 damaged line" in shown.stderr


def test_no_log_is_an_empty_log(user):
    assert user.ctl("log").check() == "" and not user.state.exists()
    assert user.ctl("log", "--nonsense").status == 2


def stored(event="run", time="2026-01-31T12:00:00.000Z", **fields):
    return json.dumps({"version": 1, "time": time, "event": event} | fields) + "\n"


HISTORY = [
    stored(time="2001-01-01T00:00:00.000Z", agent="Ann", session="s", outcome="exited"),
    stored("request", "2001-01-02T10:30:00.250Z", agent="ann", host="a.test", verdict="allowed"),
    stored("request", "2001-01-02T10:30:00.750Z", agent="bob", host="b.test", verdict="denied"),
    stored("call", "2001-01-03T00:00:00.000Z", agent="bob", session="S", verdict="denied"),
    stored(time="2999-01-01T00:00:00.000Z", agent=None, outcome="timeout"),
]
FILTERS = {
    "--agent ANN": [0, 1],
    "--agent ann --agent bob": [0, 1, 2, 3],
    "--agent an": [],
    "--session s": [0],
    "--event request": [1, 2],
    "--event omitted --event release": [],
    "--outcome timeout": [4],
    "--verdict denied": [2, 3],
    "--verdict denied --event call": [3],
    "--host B.test": [2],
    "--since 2001-01-03": [3, 4],
    "--since 2001-01-02T10:30": [1, 2, 3, 4],
    "--since 2001-01-02T10:30:00.750Z": [2, 3, 4],
    "--since 2h": [4],
    "--last 0": [],
    "--last 3": [2, 3, 4],
    "--last 99": [0, 1, 2, 3, 4],
    "--last 1 --agent ann": [1],
}


def test_filters(user):
    user.write(user.state / "audit.jsonl.1", "".join(HISTORY[:3]))
    user.write(user.state / "audit.jsonl", "".join(HISTORY[3:]))
    for words, wanted in FILTERS.items():
        shown = user.ctl("log", "--json", *words.split()).check().splitlines()
        assert [json.loads(line) for line in shown] == [json.loads(HISTORY[i]) for i in wanted]
        assert user.ctl("log", *words.split()).check().count("\n") == len(wanted), words


@pytest.mark.parametrize(
    "words", ["--since soon", "--last -1", "--outcome canceled", "--verdict deny", "--event typo"]
)
def test_a_filter_that_makes_no_sense_is_refused(user, words):
    refused = user.ctl("log", *words.split())
    assert refused.status == 2 and words.split()[1] in refused.stderr


def test_requests_and_calls_are_readable(user):
    target = {"method": "GET", "host": "a.test", "port": 443, "path": "/x"}
    text = stored("request", "T", agent="a", verdict="allowed", status=200, bytes=5, **target)
    text += stored("call", "T", name="mail", arguments={"to": "b"}, verdict="denied", reason="no")
    user.write(user.state / "audit.jsonl", text)
    assert user.ctl("log").check().splitlines() == [
        "T request agent=a verdict=allowed status=200 bytes=5 -- GET a.test:443/x",
        """T call verdict=denied reason=no -- mail '{"to":"b"}'""",
    ]


def test_requests_and_calls_can_neither_forge_nor_hide(user):
    text = "\n\r\x1b[2J\x7f\x9b\u202e"
    written = stored("request", method=text, host=text, path=text, reason=text)
    written += stored("call", name=text + "\0seen", arguments={text: [text, "\0"]}, reason=text)
    user.write(user.state / "audit.jsonl", written)
    for shown in user.ctl("log").check(), user.ctl("log", "--json").check():
        assert shown.count("\n") == 2 and shown.replace("\n", "").isprintable() and "seen" in shown


def follow(user, *options):
    """Returns a function that waits until exactly these numbers have been printed."""
    output = user.base / "output"
    with output.open("w") as file:
        user.spawn(program("osaboxctl"), "log", "--follow", "--json", *options, stdout=file)

    def expect(*numbers):
        wait_until(lambda: output.read_text().count("\n") >= len(numbers), "the log's lines")
        assert tuple(json.loads(line)["n"] for line in output.read_text().splitlines()) == numbers

    return expect


def test_follow_loses_and_repeats_nothing_across_rotations(user):
    log = user.write(user.state / "audit.jsonl", stored(n=0) + stored(n=1) + stored(n=2)[:20])
    expect = follow(user, "--last", "1", "--event", "run")
    expect(1)
    with log.open("a") as file:
        file.write(stored(n=2)[20:] + stored("call", n=-1))
    log.rename(f"{log}.1")
    user.write(log, stored(n=3))
    os.rename(f"{log}.1", f"{log}.2")
    log.rename(f"{log}.1")
    user.write(log, stored(n=4) + stored(n=5))
    expect(1, 2, 3, 4, 5)
    log.write_text(stored(n=6))
    expect(1, 2, 3, 4, 5, 6)
    log.unlink()
    user.write(log, stored(n=7))
    expect(1, 2, 3, 4, 5, 6, 7)


def test_follow_waits_for_a_log_and_ends_with_its_reader(user):
    follower = user.spawn(program("osaboxctl"), "log", "--follow")
    user.run("--", "true").check()
    assert follower.stdout.readline().endswith(b" -- true\n")
    follower.stdout.close()
    assert follower.wait(15) == 0


def test_the_systems_log_is_roots_to_read(root, user):
    root.write("log/osabox/audit.jsonl", FIXTURE, 0o600)
    script = 'mount --bind log /var/log && exec "$@" osaboxctl log --system --json'
    private = ["unshare", "--mount", "sh", "-c", script, "sh"]
    assert root.call(*private).check() == FIXTURE
    refused = root.call(*private, "setpriv", f"--reuid={user.uid}")
    assert (refused.status, refused.stdout) == (1, "") and "as root" in refused.stderr
