"""`osabox explain` tells the truth, and osabox(1) keeps up with the program."""

import re

import pytest

from support import TOP

MANUAL = (TOP / "man/osabox.1.scd").read_text()
RESEARCHER = ("--agent", "researcher", "--trust", "web")


def explain(caller, *arguments, **options):
    run = caller.osabox("explain", "--json", *arguments, **options)
    run.check()
    return run.json()


def sections(caller, *arguments, **options):
    text = caller.osabox("explain", *arguments, **options).check()
    return dict(re.findall(r"^(\S.*?)  +(.*(?:\n .*)*)", text, re.MULTILINE))


def test_the_text(user):
    found = sections(user, *RESEARCHER, "--memory", "64M")
    assert found["level"].startswith("strict, rung 2")
    assert found["row"].startswith("researcher/*")
    assert "loopback" in found["network"]
    assert found["egress"].startswith("HTTPS through the proxy")
    assert "arxiv.org" in found["egress"]
    assert found["writable"] == str(user.work)
    assert found["read-only"].startswith("/usr,")
    assert f"HOME={user.work}" in found["environment"]
    assert re.search(r"memory +64M", found["limits"])


def test_the_json(user):
    plan = explain(user, *RESEARCHER, "--cpus", "1", "--allow", "arxiv.org")
    assert (plan["level"], plan["rung"], plan["engine"]) == ("strict", 2, "native")
    assert (plan["row"], plan["grants"], plan["egress"]) == ("researcher/*", ["web"], "proxy")
    assert plan["allow"] == ["pl.wikipedia.org", "arxiv.org", "isap.sejm.gov.pl", "docs.python.org"]
    assert plan["limits"] == {
        "memory": 1 << 30,
        "cpus": 1,
        "tasks": 64,
        "timeout_ms": 60000,
        "tmp_size": 256 << 20,
        "work_size": 256 << 20,
    }


def test_a_person_adjusts_the_last_row(user):
    plan = explain(user, "--allow", "Example.TEST", "--timeout", "none")
    assert (plan["row"], plan["agent"], plan["allow"]) == ("*/*", None, ["example.test"])
    assert plan["limits"]["timeout_ms"] is None


def test_it_agrees_with_a_run(caller, level):
    plan = explain(caller, "--level", level)
    run = caller.run("--level", level, "--", "/usr/bin/env")
    assert run.check().splitlines() == plan["environment"]
    for field in "level", "rung", "engine", "policy", "enforced_by":
        assert run.result[field] == plan[field]
    script = 'for path; do test -e "$path" && echo "$path"; done'
    paths = plan["read_only"] + plan["writable"] + plan["scratch"]
    assert (
        caller.run("--level", level, "--", "sh", "-c", script, "-", *paths).stdout.split() == paths
    )


def test_rung_0_claims_no_wall_and_shows_no_secret(user):
    options = {"env": {"TOKEN": "hunter2"}}
    plan, text = explain(user, "--level=host", **options), sections(user, "--level=host", **options)
    assert (plan["engine"], plan["network"], plan["writable"]) == ("none", "host", ["/"])
    assert [key for key, value in plan["limits"].items() if value] == ["timeout_ms"]
    assert "no isolation" in text["level"]
    assert "hunter2" not in f"{plan}{text}"


def test_it_runs_nothing(user):
    assert explain(user, "--", "touch", "made")["argv"] == ["touch", "made"]
    assert not list(user.work.iterdir())


def test_it_refuses_what_run_refuses(user):
    run = user.osabox("explain", *RESEARCHER, "--level", "light")
    assert (run.status, run.stdout) == (125, "")
    assert run.stderr == user.run(*RESEARCHER, "--level", "light", "--", "true").stderr


def test_users_text_stays_text(user):
    flags = ("--workdir", user.mkdir("a\x1b[2J\nlevel  host"), "--env", b"A=\xff\x07")
    text = user.osabox("explain", *flags).check()
    assert all(line.isprintable() for line in text.split("\n"))
    assert len(re.findall("^level", text, re.MULTILINE)) == 1
    assert "A=\ufffd\x07" in explain(user, *flags)["environment"]


def test_the_manual_has_exactly_the_options(user):
    helps = "".join(user.osabox(command, "--help").check() for command in ("run", "explain"))
    offered = set(re.findall(r"^  (-\S+)", helps, re.MULTILINE))
    text = MANUAL.split("\n# OPTIONS\n")[1].split("\n# ")[0]
    assert set(re.findall(r"^\*(-[a-z-]+)\*(?: _.*)?$", text, re.MULTILINE)) == offered


@pytest.mark.parametrize("section", ["RESULT", "EXPLAIN"])
def test_the_manual_has_every_field(user, section):
    fields = user.run("--", "true").result if section == "RESULT" else explain(user)
    text = MANUAL.split(f"\n# {section}\n")[1].split("\n# ")[0]
    assert [field for field in fields if f"*{field}*" not in text] == []
