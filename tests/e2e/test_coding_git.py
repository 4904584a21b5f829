"""Git at the coding level, with remotes over HTTPS. test_git.py has the `git` switch by itself."""

import subprocess

import pytest

pytest_plugins = ["support.coding"]

COMMIT = "git commit -q --allow-empty -m"


def outside(user, script):
    return user.call("sh", "-ec", script).check()


def serve(project, path, repository):
    """Git's smart protocol, for a repository of the user's."""

    def answer(service, advertise):
        def route(exchange):
            words = ["git", service, "--stateless-rpc", *["--advertise-refs"] * advertise]
            user = project.user
            ids = {"user": user.uid, "group": user.gid, "env": user.env, "cwd": repository}
            body = subprocess.check_output([*words, "."], input=bytes(exchange.seen.body), **ids)
            head = f"# service=git-{service}\n"
            if advertise:
                body = f"{len(head) + 4:04x}{head}0000".encode() + body
            kind = "advertisement" if advertise else "result"
            exchange.reply(body, headers={"Content-Type": f"application/x-git-{service}-{kind}"})

        return route

    for service in ("upload-pack", "receive-pack"):
        project.registry.routes[f"{path}/info/refs?service=git-{service}"] = answer(service, True)
        project.registry.routes[f"{path}/git-{service}"] = answer(service, False)


@pytest.fixture(autouse=True)
def author(user):
    user.write(user.home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.test\n")


def test_from_init_to_push(project):
    user = project.user
    outside(user, f"cd ..; git init -q --bare remote; git init -q lib; cd lib; {COMMIT} library")
    serve(project, "/ann/app.git", user.base / "remote")
    serve(project, "/ann/lib.git", user.base / "lib")
    project.add_grant("forge", "allow = a.test\nmethods = GET, POST", ["a.test"])
    # Each is a run of its own, so each finds only what the last one was allowed to leave.
    for step in (
        f"git init -q -b old; {COMMIT} first",
        "git remote add origin https://a.test/ann/app.git",
        "git branch -m trunk",
        "git push -u origin trunk",
        "git checkout -qb topic; git submodule add https://github.com/ann/lib.git",
        f"{COMMIT} second; git checkout -q trunk; {COMMIT} between",
        "git checkout -q topic; git rebase trunk; git push -u origin topic",
    ):
        project.run(step, "forge", "github")
    log = outside(user, "git -C ../remote log --format='%s %an' topic")
    assert log == "second Ann\nbetween Ann\nfirst Ann\n"
    assert outside(user, "git status -sb --ignored") == "## topic...origin/topic\n"
    assert outside(user, "git -C lib log --format=%s; git config branch.trunk.remote") == (
        "library\norigin\n"
    )
    assert project.entries() == {".git", ".gitmodules", "lib"}


@pytest.mark.parametrize("place", ["work/below", "linked", "linked/below"])
def test_away_from_the_top(project, place):
    user = project.user
    outside(user, f"git init -q; {COMMIT} first; git worktree add -q ../linked")
    here = user.mkdir(user.base / place)
    project.run(f"echo x >file; git add file; {COMMIT} second; git branch -m new", cwd=here)
    project.run("git remote add origin https://a.test/x; git rebase -f HEAD~", cwd=here)
    script = f"git log -1 --format='%s %an' new; git remote; git -C {here} status -s --ignored"
    assert outside(user, script) == "second Ann\norigin\n"
