"""The `home` key, and `osaboxctl home`."""

import os
import shutil
import subprocess

import pytest

from support import wait_until
from support.engines import on_each_engine, set_level
from support.gateway import POLICY
from support.places import TOP
from support.session import Session
from support.spare import Spares

pytest_plugins = ["support.gateway"]
pytestmark = pytest.mark.also_via_helper

WRITE = ("-c", "echo kept >~/note")
READ = ("-c", "cat ~/note")


def row(agent, trust):
    return "--agent", agent, "--trust", trust


def homes(caller):
    return caller.ctl("home", "list", "--json").json()


@on_each_engine
def test_a_projects_home_is_kept_outside_it(caller, level):
    set_level(caller, "home = project\nkeep_env = HOME", level)
    caller.run("-c", "cp /bin/echo ~/tool; chmod 0 ~").check()
    script = '~/tool "$HOME" && getent passwd sandbox | cut -d: -f6'
    assert caller.run("-c", script).check() == "/run/osabox/home\n" * 2
    assert list(caller.work.iterdir()) == []
    assert (caller.state / "homes").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("home", "left"), [("workdir", True), ("tmp", False), ("session", False)])
def test_homes_that_are_not_kept(user, home, left):
    set_level(user, f"home = {home}")
    user.run(*WRITE).check()
    assert (user.run(*READ).status == 0, (user.work / "note").exists()) == (left, left)
    assert homes(user) == []


def test_a_home_is_not_shared(user):
    set_level(user, "home = project")
    user.run(*row("a", "t"), *WRITE).check()
    assert user.run(*row("A", "T"), *READ).check() == "kept\n"
    elsewhere = (*row("a", "t"), "--workdir", user.mkdir("below"))
    for other in (row("a", "u"), row("b", "t"), (), elsewhere):
        assert user.run(*other, *READ).status == 1
    [home] = homes(user)
    assert user.run("--ro", user.home, "--", "cat", f"{home['path']}/note").status == 1
    assert user.run("--ro", home["path"], "--", "true").status == 125


def test_runs_of_one_session_share_a_home_until_it_is_stale(user):
    set_level(user, "home = session")
    user.run("--session", "s", *WRITE).check()
    assert user.run("--session", "other", *READ).status == 1
    assert user.run("--session", "s", *row("a", "t"), *READ).status == 1
    assert user.run("--session", "s", *READ).check() == "kept\n"
    os.utime(f"{homes(user)[0]['path']}/../owner", (0, 0))
    user.run("--session", "new", *WRITE).check()
    assert [home["session"] for home in homes(user)] == ["new"]


@pytest.mark.parametrize(("home", "outlasts"), [("session", False), ("project", True)])
def test_a_started_session(user, home, outlasts):
    set_level(user, f"home = {home}")
    session = Session(user)
    session.exec(*WRITE).check()
    session.start().check()
    assert session.exec(*READ).check() == "kept\n"
    session.stop()
    assert (Session(user).exec(*READ).status == 0) == outlasts


def test_list_and_remove(user):
    set_level(user, "home = project")
    outside = user.write("../outside/file", "")
    litter = f"cd; ln -s {outside.parent} link; mkdir -p a/b; seq 9999 >n; chmod 0 a/b a"
    user.run("-c", litter).check()
    user.run(*row("a", "t"), *WRITE).check()
    user.osabox("explain", *row("only", "explained")).check()
    listed = {home["agent"]: home for home in homes(user)}
    assert set(listed) == {None, "a"} and listed[None]["bytes"] > 40000
    assert listed["a"].items() >= {"kind": "project", "workdir": str(user.work)}.items()
    assert str(user.work) in user.ctl("home", "list").check()

    user.ctl("home", "remove", listed["a"]["id"]).check()
    assert len(homes(user)) == 1
    user.ctl("home", "remove", ".").check()
    assert list((user.state / "homes").iterdir()) == [] and outside.exists()
    for words, status in ((["remove", ".."], 1), (["remove"], 2), (["list", "x"], 2), ([], 2)):
        assert user.ctl("home", *words).status == status


def test_a_home_in_use_is_not_removed(user):
    set_level(user, "home = project")
    process = user.start("-c", "echo kept | tee ~/note; cat; cat ~/note", stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"kept\n"
    assert homes(user)[0]["in_use"]
    refusal = user.ctl("home", "remove", ".")
    assert refusal.status == 1 and "in use" in refusal.stderr
    assert user.finish(process).check() == "kept\n"


def test_a_gateways_spare_neither_holds_a_home_nor_passes_it_on(server, client):
    server.write_policy(
        POLICY.replace("rung = 1\n", "rung = 1\nhome = project\n") + "[grant out]\n"
    )
    assert client.run(WRITE[1])["exit_code"] == 0
    Spares(server, client).wait()
    wait_until(lambda: not homes(server.caller)[0]["in_use"], "the home to be released")
    assert client.run(READ[1], workdir=str(server.caller.mkdir("other")))["exit_code"] == 1
    assert client.run(READ[1])["stdout"] == "kept\n"


def test_explain_and_policy_show_name_the_workspaces_keys(user):
    set_level(user, "home = project\nhide = .env\ngit = yes\nsnapshot_size = 1G")
    wanted = {"home": "project", "hide": [".env"], "git": True, "snapshot_size": 1 << 30}
    assert user.osabox("explain", "--json").json()["workspace"].items() >= wanted.items()
    shown = [line.split()[2:] for line in user.ctl("policy", "show").check().splitlines()]
    for pair in ("home project", "hide .env", "git yes", "snapshot_size 1G"):
        assert pair.split() in shown


def test_a_home_with_another_owner_is_refused(user):
    set_level(user, "home = project")
    user.run(*WRITE).check()
    [home] = homes(user)
    user.write(user.state / "homes" / home["id"] / "owner", "osabox-home 2\n")
    assert f"`osaboxctl home remove {home['id']}`" in user.run(*READ).messages
    user.ctl("home", "remove", home["id"]).check()
    user.run(*WRITE).check()


def test_version_1_opens(root):
    set_level(root, "home = session")
    shutil.copytree(TOP / "tests/fixtures/homes/version-1", root.state / "homes")
    owners = {(each["agent"], each["workdir"], each["session"]) for each in homes(root)}
    assert owners == {("coder", "/srv/project", None), (None, None, "dev")}
    assert root.run("--session", "dev", *READ).check() == "of a session\n"
