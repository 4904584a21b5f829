"""`osabox changes --diff`, judged by `git apply`."""

import base64
import random
import shutil

import pytest

from support.workspace import ask, picture, snapshot

NAMES = [
    "a b",
    'quo"te',
    "back\\slash",
    "tab\there",
    "new\nline",
    "żółw",
    "\udcff",
    " ",
    "-",
    "b/b",
]


def as_git_sees(top):
    found = picture(top).items()
    return {
        path: (mode[0], mode[3], content) for path, (mode, _, content) in found if mode[0] != "d"
    }


def diff(caller, *arguments):
    run = caller.osabox("changes", "--diff", *arguments)
    run.check()
    return run.stdout_bytes


def change(caller, script, *options):
    """Gives the patch, once git has made each tree of the other with it."""
    copy = caller.base / "copy"
    caller.call("cp", "-a", caller.work, copy).check()
    first = as_git_sees(copy)
    snapshot(caller, script, *options)
    patch = diff(caller)
    caller.call("git", "apply", input=patch, cwd=copy).check()
    assert as_git_sees(copy) == as_git_sees(caller.work)
    caller.call("git", "apply", "-R", input=patch, cwd=copy).check()
    assert as_git_sees(copy) == first
    shutil.rmtree(copy)
    return patch


def rewrite(caller, pairs):
    """Each pair is a file's content before and after, or None."""
    source = caller.mkdir(caller.base / "source")
    for name, (before, after) in pairs.items():
        if before is not None:
            caller.write(name, before)
        if after is not None:
            caller.write(source / name, after)
    return change(caller, f"find . -type f -delete; cp -r {source}/. .", "--ro", source)


def test_every_kind_of_content_becomes_every_other(user):
    noise = random.Random(0).randbytes
    contents = [
        None,
        b"",
        b"\n",
        b"a",
        b"a\n",
        b"a\nb",
        b"a\r\nb\r\n",
        b"-- a\n\\ b\n@@\n",
        b"\xe9\n",
    ]
    contents += [b"\0", b"\0" + noise(200)]
    pairs = {f"{i}-{j}": (a, b) for i, a in enumerate(contents) for j, b in enumerate(contents)}
    sizes = [*range(35, 70), 65534, 65535, 65536, 140_000]
    pairs |= {f"size-{size}": (None, b"\0" + noise(size - 1)) for size in sizes}
    assert b"\0" not in rewrite(user, pairs)


def test_odd_names(user):
    kinds = [(None, b"x\n"), (b"x\n", None), (b"x\n", b"y\n"), (None, b""), (b"\0", b"\0\0")]
    pairs = {f"{number}/{name}": pair for name in NAMES for number, pair in enumerate(kinds)}
    assert rewrite(user, pairs).isascii()


def test_modes_links_and_types(user):
    for name in ("runs", "both", "private", "to-link", "to-directory", "from-directory/file"):
        user.write(name, "x\n")
    user.write("stops", "\0", 0o755)
    for name in ("moved", "gone", "to-file"):
        user.symlink(name, "runs")
    script = """chmod +x runs both; echo y >>both; chmod -x stops; chmod 600 private
        rm -r to-* from-* moved gone; ln -s both moved; ln -s /nowhere fresh; ln -s runs to-link
        echo x >to-file; mkdir to-directory; echo x >to-directory/file; echo x >from-directory"""
    assert b"private" not in change(user, script)


def test_random_edits(user):
    chance, pairs = random.Random(1), {}
    for number in range(150):
        variety = chance.choice([2, 5, 1000])
        old = [f"{chance.randrange(variety)}\n" for _ in range(chance.randrange(60))]
        new = list(old)
        for _ in range(chance.randrange(1, 8)):
            start = chance.randrange(len(new) + 1)
            added = [f"{chance.randrange(variety)}\n" for _ in range(chance.randrange(4))]
            new[start : start + chance.randrange(4)] = added
        pairs[str(number)] = ["".join(lines)[: chance.choice([-1, None])] for lines in (old, new)]
    rewrite(user, pairs)


def test_a_patch_shows_only_the_lines_that_changed(user):
    user.write("numbers", "".join(f"{number}\n" for number in range(1, 1001)))
    patch = change(user, "sed -i -e 2d -e 's/^900$/x/' numbers")
    assert patch.decode() == (
        "diff --git a/numbers b/numbers\n--- a/numbers\n+++ b/numbers\n"
        "@@ -1,5 +1,4 @@\n 1\n-2\n 3\n 4\n 5\n"
        "@@ -897,7 +896,7 @@\n 897\n 898\n 899\n-900\n+x\n 901\n 902\n 903\n"
    )
    assert ask(user, "changes", "--diff")["diff"] == patch.decode()


def test_files_that_are_hard_to_compare(user):
    """The fewest edits would take billions of steps to find."""
    chance = random.Random(2)
    coins = ["".join(chance.choices(["0\n", "1\n"], k=100_000)) for _ in range(2)]
    rewrite(user, {"coins": coins, "rhythm": ("a\n" * 100_000, ("a\n" * 49 + "b\n") * 2000)})


def test_git_s_own_files_are_left_out_and_that_is_said(user):
    snapshot(user, "mkdir -p .git sub/.git; echo x | tee .git/HEAD sub/.git/HEAD .gitignore")
    run = user.osabox("changes", "--diff")
    assert run.check().count("diff --git") == 1 and ".git" in run.stderr
    user.call("git", "apply", "-R", "--check", input=run.stdout).check()


def test_a_session_is_one_patch_and_paths_limit_it(user):
    user.write("file", "1\n")
    snapshot(user, "echo 2 >file; printf '\\351' >other", "--session", "s")
    snapshot(user, "echo 3 >file", "--session", "s")
    assert diff(user, "--session", "s", "file").endswith(b"@@\n-1\n+3\n")
    encoded = ask(user, "changes", "--session", "s", "--diff")["diff_base64"]
    assert base64.b64decode(encoded) == diff(user, "--session", "s")


@pytest.mark.parametrize("arguments", [[], ["--diff"]])
def test_output_that_cannot_be_written_is_an_error(user, arguments):
    snapshot(user, "seq 10000 >new")
    with open("/dev/full", "wb") as full:
        run = user.osabox("changes", *arguments, stdout=full)
    assert run.status == 125 and "No space left" in run.stderr
