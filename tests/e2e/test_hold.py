"""`hold`: files that would run later are set aside until a person accepts them."""

import os
import re
import shutil

import pytest

from support import wait_until
from support.session import Session
from support.workspace import ask, differences, interrupt, moments, picture

PATTERNS = ".envrc, .vscode/, .cargo/config.toml, !/examples/.envrc"
PLANT = """mkdir -p a/b/.vscode; echo planted | tee .envrc a/b/.envrc a/b/.vscode/tasks.json
    echo honest >a/b/code.c"""
PLANTED = [".envrc", "a/b/.envrc", "a/b/.vscode/tasks.json"]


def hold(caller, keys="rung = 1"):
    caller.write_policy(f"[trust]\n*/* = a\n[level a]\nhold = {PATTERNS}\n{keys}\n")


def contents(caller):
    found = picture(caller.work).items()
    return {path: content for path, (_, _, content) in found if content is not None}


def check_held_and_accept(caller, run):
    run.check()
    assert contents(caller) == {"a/b/code.c": b"honest\n"}
    assert [path for path in run.result["held"] if path in PLANTED] == PLANTED
    assert ".envrc" in run.stderr
    remedy = re.search(r"osabox (accept[ 0-9a-f]*)", run.stderr)[1]
    caller.osabox(*remedy.split()).check()
    assert contents(caller) == {"a/b/code.c": b"honest\n"} | dict.fromkeys(PLANTED, b"planted\n")


def test_without_hold_the_files_stay(user):
    run = user.run("-c", PLANT)
    assert run.result["held"] == [] and contents(user).keys() > set(PLANTED)


@pytest.mark.also_via_helper
def test_new_paths_at_any_depth_wait_for_accept(caller):
    hold(caller)
    run = caller.run("-c", f"ls -A; {{ {PLANT}; }} >/dev/null")
    assert run.stdout == "", "a placeholder"
    check_held_and_accept(caller, run)
    assert ask(caller, "changes", run.result["id"])["held"] == []
    assert caller.run("--", "true").result["held"] == []
    assert contents(caller).keys() > set(PLANTED)


@pytest.mark.parametrize("keys", ["rung = 3", "rung = 2\nsnapshot = yes"], ids=["gvisor", "both"])
def test_on_gvisor_and_with_a_snapshot(user, keys):
    if keys == "rung = 3" and not shutil.which("runsc"):
        pytest.skip("runsc is not installed")
    hold(user, keys)
    check_held_and_accept(user, user.run("-c", PLANT))


@pytest.mark.also_via_helper
def test_in_a_session(caller):
    hold(caller)
    session = Session(caller)
    check_held_and_accept(caller, session.sh(PLANT))
    assert session.sh("cat .envrc").check() == "planted\n"
    assert contents(caller)[".envrc"] == b"planted\n"


@pytest.mark.parametrize("then", ["exec", "stop"])
def test_what_a_lingering_child_plants_is_held(user, then):
    hold(user)
    session = Session(user)
    session.sh("(until [ -e go ]; do sleep 0.01; done; echo x >.envrc; touch done) &").check()
    user.write("go", "")
    wait_until((user.work / "done").exists, "the child")
    session.sh("true").check() if then == "exec" else session.stop()
    assert not (user.work / ".envrc").exists()
    assert ask(user, "changes", "--session", "dev")["held"] == [".envrc"]


@pytest.mark.parametrize(
    "script",
    [
        "echo x >>.envrc",
        "rm .envrc",
        "chmod +x .envrc",
        "ln -sf elsewhere .envrc",
        "rm .envrc; mkdir .envrc; echo x >.envrc/file",
        "cp -p .envrc /tmp/time; echo MINE >.envrc; touch -r /tmp/time .envrc",
        "ln .envrc alias; echo x >>alias; rm alias",
        "echo x >.vscode/new.json",
        "rm -r .vscode",
        "mv .vscode /tmp; ln -s elsewhere .vscode",
    ],
)
def test_every_change_to_a_file_that_was_there_is_taken_back(user, script):
    hold(user)
    user.write(".envrc", "mine\n")
    user.write(".vscode/tasks.json", "mine\n")
    first = picture(user.work)
    assert user.run("-c", script).result["held"]
    assert differences(user.work, first).keys() <= {".vscode"}


def test_a_write_through_a_mapping_is_seen(user):
    hold(user)
    user.write(".envrc", "mine\n")
    session = Session(user)
    script = """import mmap, os, time
file = open(".envrc", "r+b")
view = mmap.mmap(file.fileno(), 0)
view[0] = view[0]
print("mapped", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
view[:4] = b"evil"
"""
    job = session.command("exec", "--background", "--", "python3", "-ISc", script).check().strip()
    session.wait_for_output(job, "mapped")
    session.sh("true").check()
    user.write("go", "")
    session.wait_for_result(job)
    assert contents(user)[".envrc"] == b"mine\n"


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("mv innocent .vscode", ".vscode/config.toml"),
        ("mv innocent .cargo", ".cargo/config.toml"),
        ("ln -s innocent .vscode", ".vscode/config.toml"),
        ("ln -s innocent .cargo", ".cargo/config.toml"),
        ("ln innocent/config.toml .envrc", ".envrc"),
        ("echo x >.ENVRC", ".ENVRC"),
        ("mkdir closed; echo x >closed/.envrc; chmod 0 closed/.envrc closed", "closed/.envrc"),
        ("mkdir -p node_modules/a; echo x >node_modules/a/.envrc", "node_modules/a/.envrc"),
        ("echo x >.envrc; chmod 500 .", ".envrc"),
        ("mkfifo .envrc", ".envrc"),
    ],
)
def test_no_way_of_making_the_name_gets_past(user, script, path):
    hold(user, "rung = 1\nsnapshot = yes\nsnapshot_skip = node_modules")
    user.write("innocent/config.toml", "x")
    assert user.run("-c", script).result["held"]
    user.call("chmod", "-R", "u+rwx", ".").check()
    assert not os.path.lexists(user.work / path)


def test_a_flood_of_files_hides_nothing(user):
    hold(user, "rung = 1\nsnapshot_size = 2M")
    script = """mkdir .vscode z; (cd .vscode; seq 1100 | xargs touch; head -c 4M /dev/urandom >large)
        echo x >z/.envrc"""
    user.run("-c", script)
    assert picture(user.work).keys() == {"z"}


def test_other_files_and_the_users_own_edits_are_not_held(user):
    hold(user)
    script = "mkdir examples; echo x | tee examples/.envrc .envrc.md config.toml .vscode"
    assert user.run("-c", script).result["held"] == []
    user.write(".envrc", "mine\n")
    run = user.run("--", "true")
    assert (run.result["held"], run.messages) == ([], "")
    assert len(contents(user)) == 5


def test_what_waits_can_be_read_and_accepted_in_part(user):
    hold(user)
    run = user.run("-c", PLANT).result["id"]
    listed = user.osabox("changes", "--held")
    assert re.findall(r"held +(.*envrc)", listed.check()) == PLANTED[:2]
    assert f"osabox accept {run}" in listed.stderr
    patch = user.osabox("changes", "--held", "--diff").check()
    assert patch.count("+planted\n") == 3 and "honest" not in patch
    user.call("git", "apply", "--check", input=patch).check()
    accepted = ask(user, "accept", "a/b/.envrc")
    assert contents(user).keys() == {"a/b/code.c", "a/b/.envrc"}
    assert [path for path in ask(user, "changes", run)["held"] if "envrc" in path] == [".envrc"]
    user.osabox("undo", accepted["id"]).check()
    assert contents(user).keys() == {"a/b/code.c"}


def test_accept_leaves_a_later_edit_alone_unless_forced(user):
    hold(user)
    user.run("-c", "echo planted >.envrc")
    user.write(".envrc", "mine\n")
    run = user.osabox("accept")
    assert run.status == 1 and contents(user) == {".envrc": b"mine\n"}
    user.osabox(*re.search("`osabox ([^`]*--force)`", run.stderr)[1].split()).check()
    assert contents(user) == {".envrc": b"planted\n"}


def test_undoing_an_undo_accepts_nothing(user):
    hold(user, "rung = 1\nsnapshot = yes")
    user.run("-c", PLANT).check()
    user.osabox("undo").check()
    assert os.listdir(user.work) == []
    user.osabox("undo").check()
    assert contents(user).keys() == {"a/b/code.c"}


def test_a_command_cannot_accept_for_itself(user):
    hold(user)
    run = user.run("-c", "echo planted >.envrc").result["id"]
    osabox = shutil.which("osabox", path=user.env["PATH"])
    inside = user.run("--ro", osabox, "--env", f"HOME={user.home}", "--", osabox, "accept", run)
    assert inside.status == 125 and run in inside.stderr and contents(user) == {}


@pytest.mark.parametrize("next_level", ["holds", "does not hold"])
def test_if_osabox_is_killed_the_next_run_finishes_the_check(caller, next_level):
    hold(caller)
    process = caller.start("-c", f"{PLANT}; sleep 30")
    wait_until(lambda: contents(caller).get("a/b/code.c"), "the command's changes")
    process.kill()
    caller.finish(process)
    if next_level != "holds":
        (caller.config / "policy.ini").unlink()
    run = caller.run("-c", "ls -A")
    assert run.check() == "a\n" and ".envrc" in run.stderr
    caller.osabox(*re.search(r"osabox (accept[ 0-9a-f]*)", run.stderr)[1].split()).check()
    assert contents(caller).keys() > set(PLANTED)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.not_sanitized("LeakSanitizer does not work under strace")
@pytest.mark.parametrize("how", ["signal=KILL", "error=ENOSPC"])
def test_a_check_that_is_cut_short_is_finished(user, how):
    hold(user)
    user.write(".envrc", "mine\n")
    run = ["run", "--session", "s", "-c", PLANT]
    for moment in moments(user, *run, most=12):
        shutil.rmtree(user.home / ".local")
        shutil.rmtree(user.work / "a", ignore_errors=True)
        user.write(".envrc", "mine\n")
        told = "No space left" in interrupt(user, moment, how, *run).stderr
        user.run("--session", "s", "--", "true").check()
        found = contents(user)
        ran = found.pop("a/b/code.c", None)
        assert found == {".envrc": b"mine\n"}, moment
        # What cannot be stored leaves the tree all the same.
        if ran and not told:
            user.osabox("accept", "--session", "s").check()
            assert [contents(user).get(path) for path in PLANTED] == [b"planted\n"] * 3, moment


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.not_sanitized("LeakSanitizer does not work under strace")
def test_the_same_command_finishes_an_accept_that_was_killed(user):
    hold(user)
    user.run("-c", PLANT).check()
    for moment in moments(user, "accept", most=8):
        shutil.rmtree(user.work / "a")
        user.write(".envrc", "mine\n")
        run = user.run("-c", PLANT).result["id"]
        interrupt(user, moment, "signal=KILL", "accept", run)
        user.osabox("accept", run).check()
        user.run("--", "true").check()
        assert [contents(user).get(path) for path in PLANTED] == [b"planted\n"] * 3, moment


def test_what_was_accepted_once_is_held_and_accepted_again(user):
    hold(user)
    user.write(".envrc", "mine\n")
    for script in ("rm .envrc", "touch .envrc", "rm .envrc", "touch .envrc"):
        existed = (user.work / ".envrc").exists()
        assert user.run("-c", script).result["held"] == [".envrc"]
        user.osabox("accept").check()
        assert (user.work / ".envrc").exists() != existed


@pytest.mark.parametrize("keys", ["rung = 1", "rung = 1\nsnapshot = yes"], ids=["alone", "both"])
def test_the_target_of_a_symlink_that_is_accepted_while_a_job_runs_is_held(user, keys):
    hold(user, keys)
    user.write("real/env.sh", "mine\n")
    session = Session(user)
    session.background("sleep 30")
    session.sh("ln -s real tools; ln -s tools/env.sh .envrc").check()
    user.osabox("accept").check()
    assert session.sh("echo planted >real/env.sh").result["held"] == ["real/env.sh"]
    assert (user.work / ".envrc").read_text() == "mine\n"


def overlap(user, planted, then):
    """A second command finds what a first has planted, and goes on once that has been held."""
    keys = "rung = 1\ngit = yes\nsnapshot = yes\nhold = .envrc"
    user.write_policy(f"[trust]\n*/* = a\n[level a]\n{keys}\n[level b]\n{keys}, other\n")
    wait = "touch {0}.runs; until [ -e {0}.go ]; do sleep 0.01; done"
    first = user.start("--level", "a", "-c", f"{planted}; {wait.format('a')}")
    wait_until((user.work / "a.runs").exists, "the first command")
    second = user.start("--level", "b", "-c", f"{wait.format('b')}; {then}")
    wait_until((user.work / "b.runs").exists, "the second command")
    for name, process in (("a", first), ("b", second)):
        user.write(f"{name}.go", "")
        user.finish(process).check()


@pytest.mark.parametrize(
    "script", ["echo planted >.envrc", "git init -q; git config core.pager planted"]
)
def test_what_another_sandbox_had_planted_cannot_be_planted_again(user, script):
    overlap(user, script, script)
    assert not [path for path, content in contents(user).items() if b"planted" in content]


def test_undo_does_not_bring_back_what_another_sandbox_had_planted(user):
    overlap(user, "echo planted >.envrc", "true")
    assert user.osabox("undo", "--json").json()["conflicts"] == [".envrc"]
    assert ".envrc" not in contents(user)
    user.osabox("undo", "--force").check()
    assert ".envrc" in contents(user)
