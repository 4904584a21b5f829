"""The `hide` key."""

import pytest

from support.caller import wait_until
from support.engines import on_each_engine, set_level
from support.session import Session

pytestmark = pytest.mark.also_via_helper

HIDE = "hide = .env, .env.*, !*.example, /conf/key, private/"
SECRETS = [".env", "a/b/.env.local", "conf/key", "private/x", "real/target"]
READ = f"cat {' '.join(SECRETS)} .env.link .env.example 2>/dev/null"
GIT = "git -c user.name=n -c user.email=n@example.test"


def plant(caller):
    for path in SECRETS:
        caller.write(path, "secret\n")
    caller.write(".env.example", "example\n")
    caller.symlink(".env.link", "real/target")


@on_each_engine
def test_what_matches_can_be_neither_read_nor_changed(caller, level):
    plant(caller)
    set_level(caller, HIDE, level)
    attempts = [
        *(f"{verb} {path}" for path in SECRETS for verb in ("echo >", "rm")),
        *(f"mv {path} moved" for path in (".env", "a", "a/b", "conf", "private", "real")),
        "chmod 644 .env; cat .env",
        "chmod 755 private; ls private",
        "rm .env.link",
        "ln -s .env soft && cat soft",
        "ln .env hard",
    ]
    script = "".join(f"({each}) 2>/dev/null && echo '{each}'\n" for each in attempts)
    assert caller.run("-c", f"{script}{READ}; touch a/b/new").check() == "example\n"
    assert caller.call("sh", "-c", READ).stdout == "secret\n" * 6 + "example\n"


def test_without_the_key_all_is_read(user):
    plant(user)
    assert user.run("-c", READ).check() == "secret\n" * 6 + "example\n"


def test_a_pattern_that_leads_through_a_link(user):
    user.write("real/key", "secret\n")
    user.symlink("conf", "real")
    user.symlink("real/conf", "..")
    set_level(user, "hide = **/conf/key")
    assert user.run("-c", "cat conf/key real/key; rm conf; readlink conf").stdout == "real\n"


def test_another_view_of_the_work_directory(user):
    plant(user)
    set_level(user, f"{HIDE}\n[grant g]\narchive = {user.work}")
    options = ("--grant", "g", "--archive", user.work, "--ro", "private/x")
    assert user.run(*options, "-c", f"{READ}; cd /archive; {READ}").stdout == "example\n" * 2


@pytest.mark.parametrize("target", ["/usr", ".", "..", ".env.x", "missing", "private/x", "/tmp"])
def test_a_planted_link_does_not_stop_the_next_run(user, target):
    plant(user)
    set_level(user, HIDE)
    user.symlink(".env.x", target)
    assert user.run("-c", READ).stdout == "example\n"


@pytest.mark.parametrize("mode", [0, 0o100, 0o600])
def test_closing_a_directory_uncovers_nothing(user, mode):
    user.write("a/.env", "secret\n")
    set_level(user, HIDE)
    (user.work / "a").chmod(mode)
    run = user.run("-c", "chmod 755 a; cat a/.env")
    assert (run.status, run.stdout) == (125, "") and "chmod u+rX" in run.messages


@pytest.mark.parametrize("pattern", ["conf/key", "conf/", "conf, !conf/, conf/key"])
def test_closing_the_target_of_a_link_uncovers_nothing(user, pattern):
    user.write("private/real/key", "secret\n")
    user.symlink("conf", "private/real")
    set_level(user, f"hide = {pattern}")
    (user.work / "private").chmod(0)
    run = user.run("-c", "chmod 700 private; cat conf/key")
    assert (run.status, run.stdout) == (125, "") and "chmod u+rX" in run.messages


def test_a_link_into_anothers_closed_directory_stops_no_run(root, user):
    (user.work / "data/16").mkdir(parents=True)
    (user.work / "data").chmod(0o700)
    user.symlink("db", "data/16")
    set_level(user, "hide = */.env")
    assert user.run("-c", "chmod 755 data || ls db/ || echo closed").stdout == "closed\n"


def test_a_closed_directory_with_nothing_to_hide_stops_no_command(user):
    set_level(user, HIDE)
    session = Session(user)
    session.sh("mkdir -p a/b; chmod 000 a/b a").check()
    assert user.run("-c", "stat -c %a a").check() == "0\n"
    session.sh("chmod 700 a a/b && rm -r a").check()


def test_the_limit(user):
    set_level(user, HIDE)
    for number in range(512):
        user.write(f".env.{number}", "secret")
    assert user.run("-c", "cat .env.* 2>/dev/null; echo ran").check() == "ran\n"
    user.write(".env", "")
    assert "more than 512 paths" in user.run("--", "true").messages


def test_rung_0_refuses(user):
    set_level(user, HIDE, "host")
    user.run("--", "true").check()
    user.write(".env", "secret\n")
    run = user.run("--", "cat", ".env")
    assert (run.status, run.stdout) == (125, "") and "cannot hide" in run.messages


@on_each_engine
def test_git_never_records_a_hidden_file_as_changed(user, level):
    plant(user)
    user.call("sh", "-ec", f"git init -q; git add .env private; {GIT} commit -qm first").check()
    set_level(user, f"{HIDE}\ngit = yes", level)
    commit = f"git add -A; {GIT} commit -qam next"
    user.run("-c", commit)
    user.run("-c", f"git update-index --skip-worktree .env; touch new; {commit}").check()
    shown = user.call("git", "show", "HEAD:.env", "HEAD:private/x", "HEAD:new").check()
    assert shown == "secret\n" * 2


def test_a_path_that_comes_later_in_a_session(user):
    set_level(user, HIDE)
    session = Session(user)
    session.sh("echo own >.env").check()
    assert session.sh("cat .env").check() == "own\n"
    job = session.background("sleep 600")
    written = user.write(".env.local", "secret\n")
    run = session.sh("cat .env.local")
    assert (run.status, run.stdout) == (1, "") and f"rebuilt to hide {written}" in run.messages
    assert session.jobs()[job]["result"]["outcome"] == "cancelled"
    session.sh("echo own >.env.test").check()
    user.write(".env.test", "secret\n")
    run = session.sh("cat .env.test")
    assert (run.status, run.stdout) == (1, "")


def test_a_rebuilt_session_keeps_its_home_and_ports_and_ends_a_waiting_command(user):
    set_level(user, HIDE + "\nsnapshot = yes\nhome = session")
    session = Session(user)
    session.sh("echo kept >~/file").check()
    port = session.publish(8000)
    waiting = user.spawn(*session.argv("-c", "touch began; sleep 600"))
    wait_until((user.work / "began").exists, "the command to begin")
    user.write(".env", "secret\n")
    assert session.sh("cat ~/file .env").stdout == "kept\n"
    assert waiting.wait(10) == 137 and session.publish(8000) == port


def test_a_session_that_cannot_hide_a_new_path_refuses_and_stays(user):
    set_level(user, HIDE)
    session = Session(user)
    session.sh("touch /tmp/old").check()
    written = [user.write(f".env.{number}", "secret\n") for number in range(513)]
    run = session.sh("cat .env.0")
    assert (run.status, run.stdout) == (125, "") and "512" in run.messages
    for path in written:
        path.unlink()
    session.sh("test -e /tmp/old").check()


@pytest.mark.parametrize(
    "patterns, is_hidden",
    [
        (".env, !**/lib/**", False),
        (".env, !**/lib/**, **/deep/.env", True),
        ("!**/lib/**, .env", True),
        (".env, !**/lib/**/", True),
        (".env, !**/lib/*", True),
        (".env, !**/lib/**/*.js", True),
    ],
)
def test_a_directory_is_passed_over_only_if_all_in_it_is_excepted(user, patterns, is_hidden):
    user.write_policy(f"[trust]\n*/* = a\n[level a]\nrung = 1\nhide = {patterns}\n")
    user.write("a/lib/deep/.env", "text")
    run = user.run("--", "cat", "a/lib/deep/.env")
    assert (run.status, run.stdout) == ((1, "") if is_hidden else (0, "text"))
