"""Under `git = yes`, git works as it does outside."""

import pytest

from support.engines import on_each_engine, set_level
from support.session import Session
from support.workspace import differences, picture

pytestmark = pytest.mark.also_via_helper

KEYS = "git = yes\nprotect = .git/hooks, .git/config"
AGENT = ("--agent", "a", "--trust", "t")
COMMIT = "git commit -q --allow-empty -m"
AUTHOR = f"{COMMIT} m && git log -1 --format='%an <%ae>'"


def outside(caller, script):
    return caller.call("sh", "-ec", script).check()


def prepare(caller, level="strict", top="."):
    set_level(caller, KEYS, level)
    caller.write(caller.home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.test\n")
    outside(caller, f"git init -q -b main {top}; cd {top}; {COMMIT} first")


def explain(caller, *options, **spawn):
    return caller.osabox("explain", "--json", *options, **spawn).json()


@on_each_engine
def test_everyday_commands(caller, level):
    prepare(caller, level)
    script = f"""set -e
        git init -q --bare -b trunk /tmp/remote; git remote add origin /tmp/remote
        git branch -m trunk; git push -qu origin trunk
        git -c protocol.file.allow=always submodule -q add /tmp/remote lib; {COMMIT} second
        git rebase -qf HEAD~; git clone -q /tmp/remote copy"""
    assert caller.run("-c", script).status == 0
    assert outside(caller, "git config branch.trunk.remote") == "origin\n"
    assert outside(caller, "git log -1 --format='%s %an %ce'") == "second Ann ann@example.test\n"
    assert (
        outside(caller, "git -C copy log --format=%s; git -C lib log --format=%s") == "first\n" * 2
    )


def test_without_the_switch_the_settings_stay_read_only(user):
    prepare(user)
    set_level(user, KEYS.replace("yes", "no"))
    assert user.run("-c", "git remote add origin /tmp/remote").status != 0
    assert "Ann" not in user.run("-c", AUTHOR).check()


@pytest.mark.parametrize(
    "condition",
    ["gitdir:{base}/", "gitdir:{base}", "gitdir:work/.git", "gitdir/i:WORK/", "gitdir:~/"],
)
def test_the_author_is_the_one_that_git_chooses_outside(user, condition):
    prepare(user)
    user.write(user.home / "job", '[user]\r\nname = "Zoë \\"Z\\" \\\\ #1"\r\n')
    with (user.home / ".gitconfig").open("a") as config:
        config.write(f'[includeIf "{condition.format(base=user.base)}"]\npath = job\n')
    assert user.run("-c", AUTHOR).check() == outside(user, AUTHOR)


def test_the_repositorys_author_wins_and_other_settings_stay_outside(user):
    prepare(user)
    outside(user, "git config user.name Bo; git config --global http.extraHeader token")
    assert user.run("-c", AUTHOR).check() == "Bo <ann@example.test>\n"
    assert "token" not in user.run("-c", "git config -l").check()


def test_a_persons_run_in_a_subdirectory(user):
    prepare(user)
    below = user.mkdir("a/b").parent
    assert user.run("-c", f"{COMMIT} second && pwd", cwd=below).check() == f"{below}\n"
    assert user.run("--chdir", "b", "-c", "pwd", cwd=below).check() == f"{below}/b\n"
    assert explain(user, cwd=below)["workdir"] == str(user.work)
    for options in (AGENT, ("--workdir", ".")):
        assert explain(user, *options, cwd=below)["writable"] == [str(below)]
    set_level(user, f"{KEYS}\nworkdirs = {below}")
    assert explain(user, cwd=below)["writable"] == [str(below)]


def test_a_session_in_a_subdirectory(user):
    prepare(user)
    top, user.work = user.work, user.mkdir("below")
    assert Session(user).sh(f"{COMMIT} second && pwd", cwd=top).check() == f"{top}/below\n"


def test_a_repository_at_home_is_not_taken(user):
    prepare(user, top=user.home)
    project = user.mkdir(user.home / "project")
    assert explain(user, cwd=project)["writable"] == [str(project)]


@on_each_engine
def test_a_linked_worktree(caller, level):
    prepare(caller, level, top="../main")
    caller.write("../main/private", "")
    outside(caller, f"git -C ../main worktree add -q {caller.work}")
    caller.run(*AGENT, "-c", f"{COMMIT} second && ! test -e ../main/private").check()
    assert outside(caller, "git -C ../main log -1 --format=%s work") == "second\n"


def test_a_submodule(user):
    prepare(user)
    outside(user, f"git -c protocol.file.allow=always submodule -q add {user.work} lib")
    user.run("-c", f"{COMMIT} second", cwd=user.work / "lib").check()
    assert outside(user, "git -C lib log -1 --format=%s") == "second\n"


@pytest.mark.parametrize(
    "script",
    [
        "echo gitdir: ../main/.git >.git",
        "echo gitdir: ../main/.git/worktrees/other >.git",
        "echo gitdir: ../main/.git/worktrees/inner >.git; rm -r inner; ln -s . inner",
        "echo gitdir: worktrees/x >.git; mkdir -p worktrees/x; echo $PWD/.git >worktrees/x/gitdir;"
        "echo $PWD/../main/.git >worktrees/x/commondir",
    ],
)
def test_a_git_directory_that_does_not_point_back_is_not_given(user, script):
    prepare(user, top="../main")
    outside(user, "cd ../main; git worktree add -q ../other; git worktree add -q ../work/inner")
    outside(user, script)
    assert explain(user)["writable"] == [str(user.work)]


def test_what_the_settings_name_is_held(user):
    prepare(user)
    outside(user, "git config core.hooksPath 'tools/[x]'; git config include.path ../shared")
    user.symlink(".git/hooks/pre-commit", "../../check")
    held = explain(user)["workspace"]["hold"]
    assert {"/tools/\\[x]", "/shared", "/check"} <= set(held)


def test_what_cannot_be_held_is_read_only(user):
    prepare(user)
    options = ("--workdir", user.mkdir("below"), "--rw", user.work)
    script = "for path in config hooks objects; do [ ! -w ../.git/$path ] || echo $path; done"
    assert user.run(*options, "-c", script).check() == "objects\n"


def test_a_run_in_a_submodule_can_write_harmless_settings(user):
    prepare(user)
    outside(
        user, "git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up lib"
    )
    inside = ("--workdir", user.work / "lib", "-c")
    assert user.run(*inside, "git remote add fork /tmp/fork").result["held"] == []
    script = "git remote add other /tmp/other; git config core.worktree /tmp"
    assert user.run(*inside, script).result["held"]
    assert outside(user, "git -C lib remote") == "fork\norigin\nother\n"
    assert outside(user, "git -C lib config core.worktree") == "../../../lib\n"


def test_a_submodule_of_a_linked_worktree_keeps_its_remote(user):
    prepare(user, top="main")
    outside(user, "git -C main worktree add -q ../tree")
    script = """set -e; git clone -q . /tmp/up
        git -c protocol.file.allow=always submodule -q add /tmp/up lib"""
    user.run("--workdir", user.work / "tree", "-c", script).check()
    assert outside(user, "git -C tree/lib remote; git -C tree/lib status --short") == "origin\n"


@pytest.mark.parametrize(
    "script",
    [
        "git config core.fsmonitor planted",
        "git config include.path planted",
        "git remote add other ext::planted",
        "git config core.worktree /planted",
        "git config core.worktree hooks/planted",
        "git init -q inner; git config core.worktree ../inner/.git/planted",
    ],
)
def test_of_a_commands_settings_only_the_harmless_stay(user, script):
    prepare(user)
    outside(user, "git config alias.mine status")
    run = user.run("-c", f"git remote add origin /tmp/remote; {script}")
    settings = (user.work / ".git/config").read_text()
    assert run.result["held"] == [".git/config"]
    assert "planted" not in settings and "/tmp/remote" in settings and "mine" in settings


def test_a_linked_worktrees_repository_is_not_restorable_and_its_growth_counts(user):
    prepare(user, top="../main")
    set_level(user, f"{KEYS}\nsnapshot = yes\nwork_size = 4M")
    outside(user, f"git -C ../main worktree add -q {user.work}")
    common = str(user.base / "main/.git")
    user.run("-c", f"touch new; {COMMIT} second").check()
    assert user.osabox("changes", "--json").json()["skipped"] == [common]
    assert user.osabox("undo", "--json").json()["skipped"] == [common]
    assert not (user.work / "new").exists()
    fill = "for i in $(seq 8); do head -c 1M /dev/zero >{}/$i; done"
    user.run("-c", fill.format("/tmp")).check()
    assert user.run("-c", fill.format(common) + "; sleep 20").result["outcome"] == "disk"


@pytest.mark.parametrize("force", [[], ["--force"]], ids=["careful", "forced"])
@pytest.mark.parametrize("since", ["git tag mine", f"git checkout -qb mine; {COMMIT} third"])
def test_an_undo_leaves_the_objects_that_later_work_needs(user, since, force):
    prepare(user)
    user.run("--snapshot", "-c", f"echo text >new; git add new; {COMMIT} second").check()
    outside(user, since)
    assert user.osabox("undo", *force).status in (0, 1) and not (user.work / "new").exists()
    assert outside(user, "git fsck --no-dangling >&2; git show mine:new") == "text\n"
    assert outside(user, "git log --format=%s main") == "first\n"


def test_later_work_in_one_repository_keeps_no_object_of_another(user):
    prepare(user)
    user.run("--snapshot", "-c", "git clone -q . copy").check()
    outside(user, f"{COMMIT} mine")
    user.osabox("undo").check()
    assert not (user.work / "copy").exists()


def test_with_no_later_work_an_undo_takes_the_objects_too(user):
    prepare(user)
    first = picture(user.work)
    script = f"echo text >new; git add new; {COMMIT} second; git gc -q; git clone -q . copy"
    user.run("--snapshot", "-c", script).check()
    user.osabox("undo").check()
    assert differences(user.work, first) == {}


def test_what_waits_in_a_common_directory_is_found_after_later_runs(user):
    prepare(user, top="../main")
    outside(user, f"git -C ../main worktree add -q {user.work}")
    user.run("--snapshot", "-c", "git config core.pager planted").check()
    user.run("--snapshot", "-c", "true").check()
    assert "main/.git/config" in user.osabox("changes", "--held").check()
    accepted = user.osabox("accept", "--json").json()
    assert outside(user, "git config core.pager") == "planted\n"
    assert user.osabox("accept").status == 125
    assert accepted["id"]
