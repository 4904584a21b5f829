"""What a request may ask for, and what the command then finds."""

import os
import pwd
import tempfile
from pathlib import Path

import pytest

from support import TOP

SHIPPED = (TOP / "policy.ini").read_text()
STEWARD = ("--agent", "steward", "--trust", "host")
RESEARCHER = ("--agent", "researcher", "--trust", "web")
ARCHIVIST = ("--agent", "archivist", "--trust", "host")


def policy(level="", rest="", grants=""):
    return f"[trust]\n*/* = only {grants}\n[level only]\nrung = 1\n{level}\n{rest}\n"


def refusal(caller, *arguments, **options):
    """The message of a run that was refused before its command could start."""
    run = caller.run(*arguments, "-c", "echo started", **options)
    assert (run.status, run.stdout) == (125, ""), run
    assert run.stderr.startswith("osabox: ")
    return run.stderr


def shell(caller, text, *arguments, **options):
    return caller.run(*arguments, "-c", text, **options).check()


def environment(caller, *arguments, **options):
    lines = caller.run(*arguments, "--", "/usr/bin/env", **options).check().splitlines()
    return dict(line.split("=", 1) for line in lines)


# Who is asking.


@pytest.mark.parametrize(
    ("agent", "trust", "level", "grants"),
    [
        ("archivist", "host", "light", ["archive"]),
        ("Archivist", "SANDBOX", "sandbox", ["archive"]),
        ("steward", "host", "light", []),
        ("steward", "web", "strict", []),
        ("researcher", "host", "strict", ["web"]),
        ("stranger", "host", "strict", []),
    ],
)
def test_the_map_decides(user, agent, trust, level, grants):
    plan = user.osabox("explain", "--json", "--agent", agent, "--trust", trust).json()
    assert (plan["level"], plan["grants"]) == (level, grants)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--agent", "steward"), "needs --trust"),
        (("--trust", "host"), "needs --agent"),
        (("--agent", "", "--trust", "host"), "--agent is empty"),
        (("--agent", "steward", "--trust", ""), "--trust is empty"),
        (("--agent", "*", "--trust", "host"), "not a name"),
        (("--agent", "steward/host", "--trust", "host"), "not a name"),
        (("--agent", "a" * 129, "--trust", "host"), "not a name"),
        (("--session", ".."), "not a name"),
        (("--session", "a\nb"), "not a name"),
        (("--level", "strikt"), "strict"),
        (("--grant", "wep"), "web"),
        (("--allow", "a b"), "--allow"),
        (("--memory", "lots"), "--memory"),
        (("--timeout", "0"), "--timeout"),
        (("--requests", "-1"), "--requests"),
        (("--env", "NAME"), "NAME=VALUE"),
        (("--env", "=value"), "NAME=VALUE"),
        (("--chdir", ""), "--chdir is empty"),
        (("--workdir", ""), "work directory"),
        (("--workdir", "/etc/passwd"), "Not a directory"),
        (("--ro", "missing"), "No such file"),
        (("--ro", "/"), "host's processes"),
        (("--ro", "/proc"), "host's processes"),
        (("--rw", "/dev"), "host's processes"),
    ],
)
def test_bad_requests(user, arguments, cause):
    assert cause in refusal(user, *arguments)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--level", "light"),
        ("--level", "sandbox"),
        ("--level", "host"),
        ("--grant", "archive"),
        ("--allow", "example.test"),
        ("--ro", "../other"),
        ("--rw", "../other"),
        ("--memory", "2G"),
        ("--memory", "none"),
        ("--cpus", "2.5"),
        ("--tasks", "65"),
        ("--timeout", "61s"),
        ("--tmp-size", "1G"),
        ("--work-size", "none"),
        ("--requests", "61"),
        ("--bytes", "none"),
    ],
)
def test_only_a_person_may_widen(user, flag, value):
    user.mkdir("../other")
    assert f"{flag} {value} would widen" in refusal(user, *RESEARCHER, flag, value)
    user.osabox("explain", "--grant", "web", flag, value).check()


def test_an_agent_may_narrow_or_repeat(user):
    flags = ("--memory=64M", "--timeout=60s", "--requests=5", "--grant=web", "--allow=arxiv.org")
    plan = user.osabox("explain", "--json", *RESEARCHER, *flags, "--ro", ".").json()
    assert plan["limits"]["memory"] == 64 << 20
    assert [(rule["grant"], rule["requests"]) for rule in plan["egress_rules"]] == [("web", 5)]
    assert plan["writable"] == []
    assert user.run(*STEWARD, "--level", "strict", "-c", "true").result["level"] == "strict"


def test_a_higher_rung_with_a_higher_limit_widens(user):
    user.write_policy(policy(rest="[level big]\nrung = 2\nmemory = 8G"))
    assert "would widen" in refusal(user, *STEWARD, "--level", "big")


# The environment.


def test_the_environment_starts_from_nothing(caller):
    assert environment(caller, env={"TOKEN": "x", "TERM": "xterm", "LANG": "C"}) == {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": str(caller.work),
        "LANG": "C.UTF-8",
        "USER": "sandbox",
        "LOGNAME": "sandbox",
    }


def test_kept_then_level_then_flag(user):
    user.write_policy(policy("keep_env = V_*\nenv = V_B=level\nenv = V_C=level"))
    outside = dict.fromkeys(["V_A", "V_B", "V_C", "W"], "kept")
    found = environment(user, "--env", "V_C=a=b, c", env=outside)
    assert [found.get(name) for name in outside] == ["kept", "level", "a=b, c", None]


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "no_proxy", "SSL_CERT_FILE", "KEY", "key"])
def test_reserved_variables(user, name):
    user.write_policy(policy("keep_env = *", "[secret s]\nenv = KEY\nhosts = example.test"))
    message = refusal(user, "--env", f"{name}=hunter2")
    assert name in message
    assert "hunter2" not in message
    found = environment(user, env={name: "hunter2", "OTHER": "kept"})
    assert (found.get(name), found["OTHER"]) == (None, "kept")


@pytest.mark.parametrize(
    "locale",
    [{"LANG": None}, {"LANG": ""}, {"LANG": "xx_XX.UTF-8"}, {"LC_TIME": "xx"}, {"LC_ALL": "xx"}],
)
def test_a_kept_locale_leaves_utf8_working(user, locale):
    assert shell(user, "printf 'żółw' | wc -m", "--level", "light", env=locale) == "4\n"


def test_rung_0_keeps_the_environment_and_the_ids(caller):
    text = "echo $TOKEN $(id -u) $PWD"
    found = shell(caller, text, "--level", "host", "--workdir", caller.home, env={"TOKEN": "x"})
    assert found == f"x {caller.uid} {caller.home}\n"


# The work directory.


@pytest.mark.parametrize("path", ["", "..", ".ssh", ".gnupg/private", ".aws", ".config/gh"])
def test_home_and_keys_are_no_work_directory(user, path):
    directory = user.mkdir(user.home / path)
    link = user.symlink("../link", directory)
    assert "cannot be the work directory" in refusal(user, cwd=directory)
    assert "cannot be the work directory" in refusal(user, "--workdir", link)


def test_an_account_of_another_source_is_asked_of_getent_and_remembered(root, user):
    asked = user.write(user.base / "asked", "")
    account = f"remote:x:{user.uid}:{user.gid}::{user.home}:/bin/sh"
    getent = root.write("getent", f'#!/bin/sh\necho "$@" >>{asked}; echo {account}\n', 0o755)
    sources = root.write("nsswitch.conf", "passwd: files ldap\n")
    script = 'mount --bind $0 /usr/bin/getent; mount --bind $1 /etc/nsswitch.conf; shift; exec "$@"'
    become = [
        "setpriv",
        f"--reuid={user.uid}",
        f"--regid={user.gid}",
        "--clear-groups",
        "env",
        "-i",
    ]
    launch = user.launch("--via", "direct", "--workdir", user.home, "--", "true")
    run = root.call("unshare", "--mount", "sh", "-ec", script, getent, sources, *become, *launch)
    assert run.status == 125 and "it is your home directory" in run.messages
    assert (user.state / "audit.jsonl").exists()
    questions = asked.read_text().splitlines()
    assert set(questions) == {f"passwd {user.uid}"} and len(questions) < 4


def test_the_account_home_counts_whatever_home_says(root):
    assert "your home" in refusal(root, "--workdir", pwd.getpwuid(0).pw_dir)


@pytest.mark.parametrize(
    "path", ["/", "/usr", "/usr/bin", "/etc", "/etc/ssl", "/proc", "/sys", "/dev", "/run", "/tmp"]
)
def test_system_places_are_no_work_directory(user, path):
    assert "cannot be the work directory" in refusal(user, "--workdir", path)


@pytest.mark.parametrize("parent", ["/var/tmp", "/dev/shm"])
def test_a_work_directory_keeps_its_own_path(user, parent):
    with tempfile.TemporaryDirectory(dir=parent) as name:
        os.chown(name, user.uid, user.gid)
        found = shell(user, "touch made; pwd -P", "--workdir", name)
        assert found == f"{Path(name).resolve()}\n"
        assert os.listdir(name) == ["made"]


def test_a_work_directory_through_a_link(caller):
    real = caller.mkdir(caller.base / "ż: a, b")
    link = caller.symlink(caller.base / "link", real.name)
    assert shell(caller, f"touch {link}/made; pwd -P", "--workdir", link) == f"{real}\n"
    assert (real / "made").exists()


def test_workdirs(user):
    user.write_policy(policy(f"workdirs = {user.work}"))
    sibling = user.mkdir("../work-too")
    assert shell(user, "pwd", "--workdir", user.mkdir("a")) == f"{user.work}/a\n"
    assert "workdirs" in refusal(user, "--workdir", sibling)
    assert "workdirs" in refusal(user, "--workdir", user.symlink("out", sibling))
    assert "planted" in refusal(user, "--workdir", user.symlink("a/next", user.mkdir("b")))


def test_chdir(user):
    user.mkdir("sub")
    assert shell(user, "pwd", "--chdir", "sub") == f"{user.work}/sub\n"
    assert shell(user, "pwd", "--chdir", "/usr") == "/usr\n"


# Other paths.


def test_nested_binds(caller):
    caller.mkdir("a/ro/rw")
    text = "touch a/x a/ro/x a/ro/rw/x ../x; mv a b; true"
    shell(caller, text, "--rw", "a/ro/rw", "--ro", "a/ro", "--ro", caller.base)
    made = {str(path.relative_to(caller.base)) for path in caller.base.rglob("x")}
    assert made == {"work/a/x", "work/a/ro/rw/x"}


def test_granted_paths(user):
    source = user.write(user.base / "read/file", "text").parent
    out = user.mkdir(user.base / "write")
    user.write_policy(policy(rest=f"[grant g]\nread = {source}\nwrite = {out}", grants="+ g"))
    shell(user, f"cp {source}/file {out} && ! touch {source}/new", *STEWARD)
    assert (out / "file").read_text() == "text"
    assert "would widen" in refusal(user, *STEWARD, "--rw", source)


def test_the_archive(caller):
    archive = caller.write(caller.home / "Documents/tax/file", "text").parent
    outside = caller.mkdir(caller.home / "Documents-too")
    text = "cat /archive/file && ! touch /archive/new"
    assert shell(caller, text, *ARCHIVIST, "--archive", archive) == "text"
    assert "would widen" in refusal(caller, *STEWARD, "--archive", archive)
    assert "--grant" in refusal(caller, "--archive", archive)
    for path in outside, caller.symlink(archive / "link", outside):
        assert "outside what is granted" in refusal(caller, *ARCHIVIST, "--archive", path)


@pytest.mark.parametrize("flag", ["--ro", "--rw", "--archive"])
def test_a_planted_link_steers_no_mount(user, flag):
    victim = user.mkdir(user.home / "Documents")
    shell(user, f"ln -s {victim} planted")
    assert "planted" in refusal(user, "--grant", "archive", flag, "planted")
    shell(user, "true", "--grant", "archive", flag, user.symlink("../trusted", victim))


@pytest.mark.parametrize("flags", [(), ("--memory", "lots"), ("--policy", "missing")])
def test_a_planted_link_steers_no_result(user, flags):
    victim = user.write("../victim/result", "mine")
    user.symlink("out", victim.parent)
    assert user.osabox("run", *flags, "--result", "out/result", "-c", "true").status == 125
    assert victim.read_text() == "mine"


@pytest.mark.parametrize("absolute", [True, False])
def test_a_policy_behind_a_planted_link_is_refused(user, absolute):
    link = user.symlink("policy.ini", user.write("../policy.ini", SHIPPED))
    assert "planted" in refusal(user, "--policy", link if absolute else link.name)


# Osabox's own places.


def test_own_places_and_keys_are_hidden(caller):
    caller.write_policy(SHIPPED + "; canary\n")
    for directory in caller.state, caller.data, caller.home / ".ssh", caller.home / "plain":
        caller.write(directory / "file", "canary")
    for flag in "--ro", "--rw":
        found = shell(caller, f"grep -rl canary {caller.home}; true", flag, caller.home)
        assert found == f"{caller.home}/plain/file\n"


def test_keys_are_shown_only_by_name(user):
    hosts = user.write(user.home / ".ssh/known_hosts", "text")
    assert shell(user, f"cat {hosts}", "--ro", hosts) == "text"
    assert f"{hosts} cannot be shown" in refusal(user, "--ro", hosts, "--ro", user.home)


def test_keys_behind_a_link_are_hidden(user):
    user.symlink(user.home / ".ssh", user.write("dotfiles/ssh/id", "canary").parent)
    assert shell(user, "grep -rl canary .; chmod 0 dotfiles") == ""
    assert "keys are kept" in refusal(user)


def test_own_places_are_hidden_in_the_archive(user):
    file = user.write(user.home / "Documents/policy.ini", SHIPPED)
    user.write(file.with_name("copy.ini"), SHIPPED)
    flags = (*ARCHIVIST, "--policy", file, "--archive", file.parent)
    assert shell(user, "grep -rl trust /archive; true", *flags) == "/archive/copy.ini\n"


def test_the_policy_in_use_cannot_be_replaced(caller):
    file = caller.write("etc/policy.ini", SHIPPED)
    text = "cat etc/policy.ini; echo >etc/policy.ini; rm etc/policy.ini; mv etc old; touch made"
    assert shell(caller, text, "--policy", file) == ""
    assert file.read_text() == SHIPPED
    assert sorted(os.listdir(caller.work)) == ["etc", "made"]


@pytest.mark.parametrize(
    "variable", ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "OSABOX_POLICY", "OSABOX_SOCKET"]
)
def test_a_place_that_could_be_created_is_refused(user, variable):
    flags = ("--policy", user.write("../policy.ini", SHIPPED))
    assert "could create" in refusal(user, *flags, env={variable: user.work / "absent"})
    shell(user, "true", *flags, env={variable: user.base / "absent"})


def test_the_default_places_count_when_xdg_points_elsewhere(user):
    config = user.mkdir(user.config.parent)
    assert "could create" in refusal(user, cwd=config, env={"XDG_CONFIG_HOME": user.base / "x"})


def test_places_are_followed_through_links(user):
    user.symlink(user.config.parent, user.work)
    assert "could create" in refusal(user)


def test_own_places_cannot_be_named(user):
    assert "cannot be shown" in refusal(user, "--ro", user.write(user.data / "vault", ""))
    assert "cannot be shown" in refusal(user, "--workdir", user.mkdir(user.state))
