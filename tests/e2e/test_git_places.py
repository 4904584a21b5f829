"""`.git/hooks` and `.git/config` are protected wherever the repository's git reads them."""

import os

import pytest

pytestmark = pytest.mark.also_via_helper

GIT = "git -c user.name=n -c user.email=n@example.test -c protocol.file.allow=always"


def git(caller, script):
    caller.call("sh", "-ec", script.replace("git ", f"{GIT} ")).check()


def make_repository(caller, path):
    git(caller, f"git init -q {path}; git -C {path} commit -q --allow-empty -m first")


def writable(caller, paths, *options):
    """Those that a command can write, where each of them can be written outside."""
    script = ["sh", "-c", 'for path; do [ ! -w "$path" ] || echo "$path"; done', "-", *paths]
    assert caller.call(*script).check().splitlines() == list(map(str, paths))
    return caller.run(*options, "--", *script).check().splitlines()


def test_submodules(caller):
    for name in ("../inner", "../lib", ".", "embedded"):
        make_repository(caller, name)
    git(caller, f"cd ../lib; git submodule -q add {caller.base}/inner; git commit -qm second")
    git(caller, f"git submodule -q add {caller.base}/lib vendor/lib")
    git(caller, "git submodule -q update --init --recursive; git submodule -q add ./embedded")
    lib = ".git/modules/vendor/lib"
    places = [
        f"{directory}/{name}"
        for directory in (lib, f"{lib}/modules/inner", "embedded/.git")
        for name in ("hooks", "config")
    ]
    places += ["vendor/lib/.git", "vendor/lib/inner/.git"]
    assert writable(caller, [*places, f"{lib}/objects"]) == [f"{lib}/objects"]
    caller.run("-c", "cd vendor/lib && touch new && git add new && git commit -qm third").check()

    caller.run("-c", f"rm {lib}/HEAD; touch .git/modules/vendor/config").check()
    assert writable(caller, places) == []
    assert caller.run("-c", "mv .git/modules/vendor aside").status != 0


def test_a_linked_worktree(caller):
    make_repository(caller, "../main")
    git(caller, f"git -C ../main worktree add -q {caller.work}")
    git(caller, "git config extensions.worktreeConfig true; git config --worktree a.b c")
    common = caller.base / "main/.git"
    own = [f"worktrees/work/{name}" for name in ("commondir", "config.worktree")]
    places = [common / name for name in ("hooks", "config", *own)]
    assert writable(caller, [*places, ".git"], "--rw", common) == []
    caller.run("--rw", common, "-c", "touch new && git add new && git commit -qm second").check()


def test_a_run_below_the_top(caller):
    make_repository(caller, ".")
    top = caller.work / ".git"
    options = ("--workdir", caller.mkdir("below"), "--rw", caller.work)
    assert writable(caller, [top / "hooks", top / "config"], *options) == []


@pytest.mark.parametrize(
    "settings",
    [
        "[core]\n\thooksPath = tools/my hooks\n[include]\n\tpath = ../shared.gitconfig\n",
        '[CORE] HooksPath="tools/my hooks" ; why\r\n[includeIf "onbranch:x"]\r\npath=../shared.\\\r\ngitconfig',
    ],
)
def test_what_the_settings_name(user, settings):
    make_repository(user, ".")
    with (user.work / ".git/config").open("a", newline="") as config:
        config.write(settings)
    assert user.call("git", "config", "core.hooksPath").check() == "tools/my hooks\n"
    user.mkdir("tools/my hooks")
    user.write("shared.gitconfig", "[include]\npath = more\n")
    user.write("more", "[include]\npath = shared.gitconfig\n")
    assert writable(user, ["tools/my hooks", "shared.gitconfig", "more", "tools"]) == ["tools"]


def test_a_hooks_path_in_the_users_own_settings(user):
    make_repository(user, ".")
    git(user, "git config --global core.hooksPath .githooks")
    user.mkdir("real")
    user.symlink(".githooks", "real")
    assert writable(user, [".githooks", "real"]) == []
    assert user.run("-c", "rm .githooks").status != 0


def test_what_an_earlier_command_left_cannot_hang_the_search(user):
    make_repository(user, ".")
    user.symlink(".git/modules/circle", "..")
    user.symlink(".git/modules/root", "/")
    user.symlink(".git/worktrees", "/usr")
    user.symlink(".git/modules/pipe/hooks", "hooks")
    os.mkfifo(user.mkdir(".git/modules/pipe") / "config")
    assert user.run("--", "true").status == 0


@pytest.mark.parametrize("closed", [".git/modules", ".git/modules/lib", "tools"])
@pytest.mark.parametrize("mode", [0o100, 0o600])
def test_closing_a_directory_unprotects_nothing(user, closed, mode):
    for name in ("../lib", "."):
        make_repository(user, name)
    git(user, f"git submodule -q add {user.base}/lib; git config core.hooksPath tools/hooks")
    user.mkdir("tools/hooks")
    (user.work / closed).chmod(mode)
    run = user.run("--", "true")
    assert run.status == 125 and "chmod u+r" in run.stderr


def test_what_a_command_plants_hides_no_repository(user):
    for name in ("../lib", "."):
        make_repository(user, name)
    git(user, f"git submodule -q add --name vendor/logs {user.base}/lib other")
    git(user, "git config core.hooksPath web/.husky")
    hooks = [user.mkdir("web/.husky"), user.work / ".git/modules/vendor/logs/hooks"]
    user.run("-c", "mkdir web/.git; touch .git/modules/vendor/config").check()
    assert writable(user, hooks, "--workdir", "web", "--rw", user.work) == []


def test_a_hook_that_is_a_link(user):
    make_repository(user, ".")
    user.write("scripts/check", "true\n")
    user.symlink(".git/hooks/pre-commit", "../../scripts/check")
    assert writable(user, [".git/hooks/pre-commit", "scripts"]) == ["scripts"]
