"""A store of snapshots in each version still opens, and one in a later version is left alone.

Root made tests/fixtures/snapshots/version-1 in /srv/project, under POLICY. HISTORY has the commands.
It made version-2 there with `hide = .env` too, by `osabox run -c 'echo x >.env; echo y >added'`.
"""

import os
import shutil
import sys

import pytest

from support.places import TOP
from support.workspace import differences, files_of, picture

pytestmark = pytest.mark.skipif(sys.byteorder != "little", reason="a store has its host's order")

POLICY = (
    "[trust]\n*/* = a\n[level a]\nrung = 1\nsnapshot = yes\nsnapshot_skip = cache/\nhold = .envrc\n"
)
HISTORY = [
    ("ec17cd1f8b48", "run", "dev", None, ["rm -r old link; echo two >>notes; echo 22 >cache/file"]),
    ("a35bba064eff", "run", "dev", "coder", ["chmod 755 tool; echo new >new"]),
    ("70cf97c45c75", "run", None, None, ["rm notes"]),
    ("367a5da7a67a", "undo", None, None, []),
    ("852a52f837a8", "run", None, None, ["echo planted >.envrc"]),
]
FIRST, SECOND, UNDONE, UNDO, HELD = (row[0] for row in HISTORY)
FIRST_MTIME = 1_000_000_000_500_000_000

# A store belongs to one path, so the work directory is shown there.
ENTER = """mount -t tmpfs tmpfs /srv && mkdir /srv/project && mount --bind . /srv/project &&
    cd /srv/project && exec osabox "$@"
"""


@pytest.fixture
def store(root):
    """Also makes the work directory what the last command left."""
    root.write_policy(POLICY)
    for path, text in {"notes": "one\ntwo\n", "new": "new\n", "cache/file": "22\n"}.items():
        root.write(path, text)
    os.utime(root.write("tool", "tool\n", 0o755), ns=(0, FIRST_MTIME))
    stores = shutil.copytree(TOP / "tests/fixtures/snapshots/version-1", root.state / "workspaces")
    [only] = stores.iterdir()
    return only


@pytest.fixture
def osabox(root, store):
    return lambda *words: root.call("unshare", "--mount", "sh", "-c", ENTER, "-", *words)


def test_history(osabox):
    runs = osabox("history", "--json").json()
    keys = ("id", "kind", "session", "agent")
    assert [(*map(run.get, keys), run["argv"][2:]) for run in runs] == HISTORY
    assert (runs[0]["time"], runs[3]["of"]) == ("2026-12-29T21:49:41.543Z", UNDONE)
    assert [run["held"] for run in runs] == [0, 0, 0, 0, 1]


def test_changes(osabox):
    session = osabox("changes", "--json", "--session", "dev").json()
    assert files_of(session, "old") == [["new"], ["notes", "tool"], ["link", "old/data"]]
    assert (session["workdir"], session["skipped"]) == ("/srv/project", ["cache"])
    assert files_of(osabox("changes", "--json", UNDO).json()) == [["notes"], [], []]
    assert osabox("changes", "--json").json()["held"] == [".envrc"]


def test_diff(osabox):
    assert osabox("changes", "--diff", FIRST, "notes").check().endswith(" one\n+two\n")
    assert "old mode 100644\nnew mode 100755\n" in osabox("changes", "--diff", SECOND).check()
    assert osabox("changes", "--diff", "--held").check().endswith("\n+planted\n")


def test_undo(root, osabox):
    osabox("undo", "--session", "dev").check()
    found = picture(root.work)
    assert (found.pop("cache/file")[2], found.pop("cache")[2]) == (b"22\n", None)
    assert found == {
        "link": ("lrwxrwxrwx", FIRST_MTIME, "notes"),
        "notes": ("-rw-r--r--", FIRST_MTIME, b"one\n"),
        "old": ("drwxr-x---", FIRST_MTIME, None),
        "old/data": ("-rw-------", FIRST_MTIME, b"\0\xff"),
        "tool": ("-rw-r--r--", FIRST_MTIME, b"tool\n"),
    }


def test_undo_of_the_undo(root, osabox):
    osabox("undo", UNDO).check()
    assert sorted(os.listdir(root.work)) == ["cache", "new", "tool"]


def test_a_new_run_and_then_accept(root, osabox):
    osabox("run", "-c", "rm new").check()
    assert files_of(osabox("changes", "--json").json()) == [[], [], ["new"]]
    assert not (root.work / ".envrc").exists()
    osabox("accept", HELD).check()
    assert (root.work / ".envrc").read_text() == "planted\n"
    assert osabox("changes", "--json", HELD).json()["held"] == []


def test_version_2(root, store, osabox):
    shutil.rmtree(store.parent)
    shutil.copytree(TOP / "tests/fixtures/snapshots/version-2", store.parent)
    assert files_of(osabox("changes", "--json").json()) == [[".env", "added"], [], []]
    assert osabox("changes", "--diff", "added").check().endswith("\n+y\n")


def test_a_later_version_is_refused_and_left_alone(root, store, osabox):
    with (store / "head").open("r+b") as head:
        head.seek(len(b"OSBS"))
        head.write((1000).to_bytes(4, "little"))
    stored, work = picture(store), picture(root.work)
    for words in (["history"], ["changes"], ["undo"], ["accept"], ["run", "-c", "rm new"]):
        run = osabox(*words)
        assert (run.status, run.stdout) == (125, ""), words
        assert f"{store} are in a format that this Osabox does not know" in run.stderr
        assert "Use the newer one that wrote them, or remove that directory" in run.stderr
    assert differences(store, stored) == differences(root.work, work) == {}
    shutil.rmtree(store)
    osabox("run", "-c", "rm new").check()
