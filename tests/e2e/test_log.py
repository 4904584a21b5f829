"""The audit log, and `osaboxctl log`."""

import json

from support import TOP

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


def test_text_can_neither_forge_a_line_nor_steer_the_terminal(user):
    text = "a\n2026 run\r\x1b[2J\x9b\u202e' b"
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
