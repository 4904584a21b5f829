"""`--snapshot`, and `osabox changes`, `undo` and `history`."""

import os
import re
import shutil

import pytest

from support import TOP
from support.session import Session
from support.terminal import Terminal
from support.workspace import ask, differences, files_of, picture, snapshot

WRECK = "rm -rf .git src link; echo x >new; echo more >>README; chmod 600 tool"
ENGINES = {"host": "rung = 0", "native": "rung = 2", "gvisor": "rung = 3"}


def make_project(caller):
    caller.write(".git/HEAD", "ref: refs/heads/main\n")
    caller.write(".gitignore", "*.o\n")
    caller.write("README", "hello\n")
    caller.write("tool", "#!/bin/sh\n", 0o755)
    caller.write("src/main.c", "int main;\n", 0o444)
    caller.write("src/main.o", bytes(range(256)) * 600, 0o600)
    caller.mkdir("src/empty").chmod(0o700)
    caller.symlink("link", "src/main.c")
    for number, path in enumerate(caller.work.rglob("*")):
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)
    return picture(caller.work)


def use_level(caller, keys="", engine="native"):
    if engine == "gvisor" and not shutil.which("runsc"):
        pytest.skip("runsc is not installed")
    caller.write_policy(f"[trust]\n*/* = a\n[level a]\n{ENGINES[engine]}\n{keys}\n")


def check_wreck_and_undo(caller, first, result):
    deleted = [".git/HEAD", "link", "src/main.c", "src/main.o"]
    expected = [["new"], ["README", "tool"], deleted]
    assert files_of(result["changes"], ".git", "src", "src/empty") == expected
    assert (result["changes"]["truncated"], result["held"]) == (False, [])
    listed = ask(caller, "changes")
    assert (listed["id"], listed["workdir"]) == (result["id"], str(caller.work))
    assert files_of(listed) == files_of(result["changes"])
    caller.osabox("undo", env={"PATH": "/nowhere"}).check()
    assert differences(caller.work, first) == {}


@pytest.mark.also_via_helper
def test_undo_brings_everything_back(caller):
    use_level(caller)
    first = make_project(caller)
    check_wreck_and_undo(caller, first, snapshot(caller, WRECK))
    assert {path.lstat().st_uid for path in caller.work.rglob("*")} == {caller.uid}


@pytest.mark.parametrize("engine", ["host", "gvisor"])
def test_the_levels_switch_works_on_other_engines(user, engine):
    use_level(user, "snapshot = yes", engine)
    first = make_project(user)
    check_wreck_and_undo(user, first, user.run("-c", WRECK).result)


@pytest.mark.also_via_helper
def test_a_session_is_undone_whole_or_by_the_command(caller):
    use_level(caller)
    first = make_project(caller)
    session = Session(caller, "--snapshot")
    check_wreck_and_undo(caller, first, session.sh(WRECK).result)
    session.stop()

    session = Session(caller, "--snapshot", name="other")
    session.sh("echo 1 >>README; echo 1 >brief; echo 1 >kept").check()
    caller.write("mine", "written between two commands")
    last = session.sh("echo 2 >>README; rm brief tool").result
    assert files_of(last["changes"]) == [[], ["README"], ["brief", "tool"]]
    whole = ask(caller, "changes", "--session", "other")
    assert files_of(whole) == [["kept"], ["README"], ["tool"]]
    assert len(ask(caller, "history", "--session", "other")) == 2
    caller.osabox("undo", "--session", "other").check()
    assert list(differences(caller.work, first)) == ["mine"]


def test_a_session_that_was_started_again_is_undone_whole_with_all(user):
    for name in "ab":
        session = Session(user, "--snapshot")
        session.sh(f"touch {name}").check()
        session.stop()
    run = user.osabox("undo", "--session", "dev")
    assert run.check().split() == ["deleted", "b"] and "add --all" in run.stderr
    run = user.osabox("undo", "--session", "dev", "--all")
    assert run.check().split() == ["deleted", "a"] and "--all" not in run.stderr
    assert "--all needs --session" in user.osabox("undo", "--all").stderr


def test_a_background_jobs_changes_are_undone_with_its_session(user):
    first = make_project(user)
    session = Session(user, "--snapshot")
    job = session.background("until [ -e /tmp/go ]; do sleep 0.01; done; rm -r src; echo x >new")
    session.sh("touch /tmp/go").check()
    session.wait_for_result(job)
    session.stop()
    user.osabox("undo", "--session", "dev").check()
    assert differences(user.work, first) == {}


def test_without_a_snapshot_nothing_is_recorded(user):
    result = user.run("-c", "echo x >new").result
    assert (result["changes"], result["held"]) == (None, [])
    assert ask(user, "history") == []
    for command in ("changes", "undo"):
        run = user.osabox(command)
        assert (run.status, run.stdout) == (125, "") and "--snapshot" in run.stderr
    assert (user.work / "new").exists()


@pytest.mark.parametrize("ending", ["exit 3", "kill -9 $$", "sleep 30"])
def test_a_command_that_fails_can_be_undone(user, ending):
    first = make_project(user)
    timeout = "400ms" if ending.startswith("sleep") else "30s"
    run = user.run("--snapshot", "--timeout", timeout, "-c", f"rm -r src; {ending}")
    assert run.status != 0 and "src/main.c" in run.result["changes"]["deleted"]
    user.osabox("undo").check()
    assert differences(user.work, first) == {}


def test_the_listing_names_each_path(user):
    make_project(user)
    snapshot(user, "rm link; echo x >'a b'; echo more >>README")
    lines = [line.split(None, 1) for line in user.osabox("changes").check().splitlines()]
    assert lines == [["added", "'a b'"], ["modified", "README"], ["deleted", "link"]]
    snapshot(user, "cat README")
    run = user.osabox("changes")
    assert (run.status, run.stdout) == (0, "") and "nothing has changed" in run.stderr


def test_an_undo_can_be_undone(user):
    first = make_project(user)
    run = snapshot(user, WRECK)["id"]
    wrecked = picture(user.work)
    undo = ask(user, "undo")
    assert undo["of"] == run and undo["deleted"] == ["new"]
    again = user.osabox("undo", undo["id"])
    assert differences(user.work, wrecked) == {}
    user.osabox(*re.search("`osabox (.*?)`", again.stderr)[1].split()).check()
    assert differences(user.work, first) == {}
    history = ask(user, "history")
    assert [each["kind"] for each in history] == ["run", "undo", "undo", "undo"]
    assert history[0]["argv"] == ["/bin/sh", "-c", WRECK] and history[1]["of"] == run
    table = user.osabox("history").check().splitlines()
    assert [line.split()[0] for line in table[1:]] == [each["id"] for each in history]


def test_an_earlier_command_is_undone_alone_and_from_anywhere(user):
    earlier = snapshot(user, "echo 1 >one")["id"]
    snapshot(user, "echo 2 >two")
    assert ask(user, "changes", earlier[:8], cwd="/")["added"] == ["one"]
    assert ask(user, "changes", "--workdir", user.work, cwd="/")["added"] == ["two"]
    user.osabox("undo", earlier, "one", cwd="/").check()
    assert os.listdir(user.work) == ["two"]
    assert ask(user, "undo", earlier)["id"] is None


def test_some_paths_are_undone(user):
    first = make_project(user)
    run = snapshot(user, "rm -r src/* link; echo x >new; echo x >-n; echo x >deadbeef")["id"]
    user.osabox("undo", "main.c", "../link", cwd=user.work / "src").check()
    assert sorted(os.listdir(user.work / "src")) == ["main.c"] and (user.work / "link").exists()
    user.osabox("undo", run, "./src/", user.work / "new").check()
    assert differences(user.work, first).keys() == {"-n", "deadbeef"}
    user.osabox("undo", run, "--", "deadbeef", "-n").check()
    assert differences(user.work, first) == {}


def test_an_incomplete_undo_is_followed_by_one_of_the_same_command(user):
    first = snapshot(user, "touch a b", "--session", "s")["id"]
    snapshot(user, "touch later")
    user.osabox("undo", first, "a").check()
    user.osabox("undo").check()
    assert os.listdir(user.work) == ["later"]
    snapshot(user, "touch a b", "--session", "t")
    user.osabox("undo", "--session", "t", "a").check()
    run = user.osabox("undo")
    assert run.status == 125 and "of t, is incomplete" in run.stderr


def test_one_file_comes_back_with_the_directories_above_it(user):
    first = make_project(user)
    snapshot(user, "rm -r src")
    user.osabox("undo", "src/main.c").check()
    assert picture(user.work)["src/main.c"] == first["src/main.c"]
    assert os.listdir(user.work / "src") == ["main.c"]


def test_what_has_changed_since_is_left_alone_unless_forced(caller):
    first = make_project(caller)
    snapshot(caller, "echo 1 >>README; echo 1 >new; echo 1 >other; rm tool")
    edited = ["README", "new", "tool"]
    for name in edited:
        caller.write(name, "mine\n")
    mine = picture(caller.work)
    run = caller.osabox("undo")
    assert run.status == 1 and re.findall(r"conflict +(.*)", run.stdout) == edited
    assert list(differences(caller.work, mine)) == ["other"]
    remedy = re.search("`osabox ([^`]*--force)`", run.stderr)[1]
    forced = ask(caller, *remedy.split())
    assert differences(caller.work, first) == {}
    caller.osabox("undo", forced["id"]).check()
    assert list(differences(caller.work, mine)) == ["other"]


def test_a_new_directory_stays_for_a_file_that_was_put_in_it_since(user):
    snapshot(user, "mkdir new; echo 1 >new/theirs")
    user.write("new/mine", "mine")
    run = user.osabox("undo", "--json")
    assert os.listdir(user.work / "new") == ["mine"]
    assert run.status == 1 and run.json()["conflicts"]


def test_what_was_skipped_is_listed_as_not_restorable(user):
    use_level(user, "snapshot = yes\nsnapshot_skip = node_modules, *.log")
    for name in ("web/node_modules/a/index.js", "build.log", "kept"):
        user.write(name, "marker-of-" + name)
    changes = user.run("-c", "rm -r web/node_modules build.log kept").result["changes"]
    assert {"build.log", "web/node_modules"} <= {path.rstrip("/") for path in changes["skipped"]}
    assert re.search("not restorable +build.log", user.osabox("changes").check())
    run = user.osabox("undo")
    assert re.search("not restorable +build.log", run.check()) and "snapshot_skip" in run.stderr
    assert picture(user.work).keys() == {"web", "kept"}


def test_a_branch_is_kept_whatever_its_name(user):
    use_level(user, "snapshot = yes\nsnapshot_skip = target/")
    for name in (".git/refs/heads/target/arm", "target/built"):
        user.write(name, "")
    assert user.run("-c", "rm -r .git target").result["changes"]["skipped"] == ["target"]
    user.osabox("undo").check()
    assert (user.work / ".git/refs/heads/target/arm").exists()


def test_a_long_list_is_cut_only_in_the_result(user):
    changes = snapshot(user, "seq 1100 | xargs touch")["changes"]
    assert (len(changes["added"]), changes["truncated"]) == (1000, True)
    assert len(ask(user, "changes")["added"]) == 1100


def test_names_and_commands_cannot_steer_a_terminal(user):
    snapshot(user, "echo 'a\tb\x1b[2J\r\u202e' >'\x1b[2J\nadded x'; printf '\\0\\33' >binary")
    terminal = Terminal(user)
    script = "osabox changes; osabox history; osabox changes --diff; osabox undo; echo done.$?"
    terminal.spawn("sh", "-c", script)
    shown = terminal.expect(r"(?s).*done\.0")[0].replace("\r\n", "\n")
    terminal.close()
    assert re.fullmatch(r"[ -~\n\t]*", shown) and "\nadded x" not in shown
    assert "+a\tb\\x1b[2J\\x0d" in shown.lower().replace("[2j", "[2J")
    assert "Binary files /dev/null and b/binary differ" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["0123456789abcdef"], "0123456789abcdef"),
        (["--session", "nobody"], "nobody"),
        (["--session", ""], "session"),
        (["misspelt"], "misspelt"),
        (["../beside"], "beside"),
        (["/etc/passwd"], "/etc/passwd"),
        ([""], "empty"),
        (["--workdir", "missing"], "missing"),
        (["new", "--diff"], "--diff"),
    ],
)
def test_bad_input_is_explained_and_undoes_nothing(user, arguments, cause):
    snapshot(user, "echo x >new")
    run = user.osabox("undo", *arguments)
    assert (run.status, run.stdout) == (125, "") and cause in run.stderr
    assert (user.work / "new").exists()


def test_a_word_that_is_no_run_and_no_changed_path_is_an_error(user):
    snapshot(user, "echo x >new")
    run = user.osabox("changes", "nonesuch")
    assert run.status == 125 and "nonesuch" in run.stderr and "8 digits" in run.stderr


def test_the_manual_has_the_options_and_fields(user):
    manual = (TOP / "man/osabox.1.scd").read_text().split("\n# CHANGES\n")[1].split("\n# ")[0]
    snapshot(user, "echo x >new")
    words = [*ask(user, "changes", "--diff"), *ask(user, "undo"), *ask(user, "history")[0]]
    for command in ("changes", "undo", "accept", "history"):
        text = user.osabox(command, "--help").check()
        assert f"\nexample: osabox {command} " in text
        words += re.findall(r"^  (-\S+)", text, re.MULTILINE)
    assert [word for word in words if f"*{word}*" not in manual] == []
