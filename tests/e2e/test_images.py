"""Images: importing them, keeping them, and running from them."""

import io
import os
import random
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from support import TOP, wait_until
from support.ordinary_work import CASES

pytest_plugins = ["support.gateway"]
pytestmark = pytest.mark.also_via_helper

BUSYBOX = Path("/bin/busybox")  # static, so the image has no libc
POLICY = """
[trust]
*/* = boxed
[level boxed]
rung = 2
image = tiny
env = SECOND=level
[grant out]
allow = a.test
"""
WITHIN_BUSYBOX = {
    "awk",
    "empty-work-directory",
    "mktemp",
    "broken-pipe",
    "tar",
    "read-only-root",
}

needs_static = pytest.mark.not_sanitized("the programs that run in an image are not static then")


def entry(name, data=b"", kind=tarfile.REGTYPE, mode=0o755, to=""):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.size = kind, mode, str(to), len(data)
    return info, io.BytesIO(data)


def link(name, to):
    return entry(name, kind=tarfile.SYMTYPE, to=to)


def tarball(caller, *entries, compression=""):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for info, data in entries:
            archive.addfile(info, data)
    return caller.write(caller.base / "root.tar", packed.getvalue())


def system(issue=b"tiny\n"):
    applets = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
    return [
        entry("usr/bin/busybox", BUSYBOX.read_bytes()),
        *(link(f"usr/bin/{name}", "/usr/bin/busybox") for name in applets if name != "busybox"),
        link("bin", "usr/bin"),
        entry("etc/issue", issue),
        entry("etc/passwd", b"theirs:x:1:1::/:/bin/sh\n"),
        entry("etc/shadow", b"root:*:::::::\n"),
        entry("run/lock/kept", b"kept\n"),
        entry("var/tmp/kept", b"kept\n"),
    ]


def install(caller, *entries, issue=b"tiny\n"):
    caller.ctl("image", "import", "tiny", tarball(caller, *system(issue), *entries)).check()
    caller.write_policy(POLICY)


def trees(caller):
    return list((caller.data / "images/trees").iterdir())


def names(caller):
    return [image["name"] for image in caller.ctl("image", "list", "--json").json()]


@pytest.mark.parametrize("rung", [2, pytest.param(3, marks=needs_static)])
def test_ordinary_work(caller, rung):
    install(caller)
    caller.write_policy(POLICY.replace("rung = 2", f"rung = {rung}"))
    if rung == 3 and caller.via:
        assert "only native" in caller.run("--", "true").messages
        return
    cases = [case for case in CASES if case.name in WITHIN_BUSYBOX]
    assert len(cases) == len(WITHIN_BUSYBOX)
    for case in cases:
        run = caller.run("-c", case.script, cwd=caller.mkdir(case.name))
        assert (run.check(), run.result["image"]) == (case.stdout, "tiny")
    script = "cat /etc/issue /run/lock/kept; id -un; hostname -i; ls /usr; touch /usr/x || echo no"
    assert caller.run("-c", script).check() == "tiny\nkept\nsandbox\n127.0.1.1\nbin\nno\n"


def test_links_of_the_image_are_not_followed_on_the_host(user):
    private = user.write(user.base / "private/file", "private\n")
    install(user, link("leak", private.parent), link("run", private.parent))
    assert user.run("-c", "cat /leak/file /run/file").stdout == ""
    assert user.run("--ro", private.parent, "-c", "cat /leak/file").check() == "private\n"


def test_a_bind_below_a_directory_of_the_image(user):
    install(user, entry("usr/share/kept", b"kept\n"))
    run = user.run("--ro", "/usr/share/doc", "-c", "ls /usr/share; ls -d /usr/share/doc/dpkg")
    assert run.check() == "doc\nkept\n/usr/share/doc/dpkg\n"


def test_a_work_directory_below_a_directory_of_the_image(caller):
    install(caller)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        os.chown(work, caller.uid, caller.gid)
        assert caller.run("-c", "cp /var/tmp/kept .", cwd=work).check() == ""
        assert Path(work, "kept").read_text() == "kept\n"


@needs_static
def test_fetch_needs_no_libc(caller):
    install(caller)
    run = caller.run("--grant", "out", "-c", "cat /etc/wgetrc; fetch https://b.test/ 2>&1")
    assert "ca_certificate" in run.stdout and "b.test is not on the allowlist" in run.stdout


def test_the_resolver_is_found_without_a_resolv_conf(user):
    install(user)
    run = user.run("--allow", "*.a.test", "-c", "nslookup -type=a x.a.test")
    assert "Address: 127.0.0.2" in run.check()


def test_through_the_gateway(server, client):
    install(server.caller)
    server.write_policy(POLICY)
    assert client.run("cat /etc/issue")["stdout"] == "tiny\n"


@needs_static
def test_selftest(user):
    install(user)
    user.ctl("selftest", "--level", "boxed", "--require-all-blocked").check()
    assert names(user) == ["tiny"] and not (user.data / "vault").exists()


def test_explain_and_doctor_name_the_image(user):
    user.write_policy(POLICY)
    run, doctor = user.run("--", "true"), user.ctl("doctor")
    assert (run.status, doctor.status) == (125, 1)
    assert "osaboxctl image import tiny" in run.messages
    assert "osaboxctl image import tiny" in doctor.stdout
    install(user)
    assert user.osabox("explain", "--json").json()["image"] == "tiny"
    assert "images    ok       tiny\n" in user.ctl("doctor").stdout


@pytest.mark.parametrize("change", ["rm", "import"])
def test_a_run_keeps_its_image(caller, change):
    install(caller)
    running = caller.start("-c", "touch up; read x; cat /etc/issue", stdin=subprocess.PIPE)
    wait_until((caller.work / "up").exists, "the run")
    if change == "rm":
        caller.ctl("image", "rm", "tiny").check()
    else:
        install(caller, issue=b"new\n")
        assert caller.call(*caller.launch("--", "cat", "/etc/issue")).check() == "new\n"
    assert caller.finish(running, "\n").check() == "tiny\n"
    assert len(trees(caller)) == (0 if change == "rm" else 1)


@pytest.mark.direct_only
def test_entries_are_made_harmless(caller):
    outside = caller.write(caller.base / "outside/file", "outside")
    source = tarball(
        caller,
        entry(str(outside), b"absolute"),
        link("through", outside.parent),
        entry("through/new", b"new"),
        link("over", outside),
        entry("over", b"over"),
        entry("hard", kind=tarfile.LNKTYPE, to=outside),
        entry("closed", kind=tarfile.DIRTYPE, mode=0o555),
        entry("closed/żółw", b"x", mode=0o6755),
        entry("device", kind=tarfile.CHRTYPE),
        compression="xz",
    )
    caller.ctl("image", "import", "a/b:1", source).check()
    root = trees(caller)[0] / "root"
    assert os.listdir(outside.parent) == ["file"] and outside.read_text() == "outside"
    assert (root / "hard").read_text() == "absolute" and (root / "over").read_text() == "over"
    assert (root / "closed/żółw").stat().st_mode & 0o7777 == 0o755
    assert not (root / "device").exists() and names(caller) == ["a/b:1"]
    caller.ctl("image", "rm", "a/b:1").check()
    assert trees(caller) == []


def test_a_bad_source_changes_nothing(user):
    install(user)
    before = trees(user)
    sources = [
        tarball(user, entry("../../escaped")).read_bytes(),
        tarball(user, entry("a", kind=tarfile.LNKTYPE, to="../image.json")).read_bytes(),
        tarball(user, entry("a", bytes(99999))).read_bytes()[:5000],
        tarball(user, entry("a", bytes(512)), entry("b")).read_bytes()[:1024],
        tarball(user).read_bytes(),
        b"",
        b"not a tarball",
    ]
    for source in sources:
        run = user.ctl("image", "import", "tiny", user.write("bad", source))
        assert run.status == 1 and "bad" in run.stderr and trees(user) == before
    assert "cannot name" in user.ctl("image", "import", "../a", "bad").stderr
    assert "holds the store" in user.ctl("image", "import", "a", user.home).stderr
    run = user.ctl("image", "import", "a", "debian", env={"PATH": user.work})
    assert "apt-get install podman" in run.stderr and trees(user) == before


@pytest.mark.parametrize("compression", ["gz", "xz", "bz2"])
def test_one_changed_bit_is_noticed(user, compression):
    """Noise is stored as it is, so only a checksum can tell."""
    noise = random.Random(0).randbytes(300_000)
    source = tarball(user, entry("a", noise), compression=compression)
    packed = bytearray(source.read_bytes())
    user.ctl("image", "import", "a", source).check()
    packed[len(packed) // 2] ^= 1
    assert user.ctl("image", "import", "a", user.write("bad", bytes(packed))).status == 1
    assert [(tree / "root/a").read_bytes() == noise for tree in trees(user)] == [True]


@pytest.mark.parametrize("source", ["root", "twice.tar"])
def test_hard_links_stay_links(user, source):
    os.link(user.write("root/bin/żółw", "text"), user.work / "root/bin/other")
    user.call("sh", "-c", "cd root && find . | tar -cf ../twice.tar -T -").check()
    user.ctl("image", "import", "a", source).check()
    files = list((trees(user)[0] / "root/bin").iterdir())
    assert [(file.read_text(), file.stat().st_nlink) for file in files] == [("text", 2)] * 2


def test_a_saved_image_is_not_taken_from_a_pipe(user):
    saved = tarball(user, entry("manifest.json", b"[]")).read_bytes()
    run = user.ctl("image", "import", "a", "/dev/stdin", input=saved)
    assert run.status == 1 and "Save it to a file" in run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(user, number):
    packed = tarball(user, entry("a", bytes(1 << 20))).read_bytes()
    importing = user.spawn("osaboxctl", "image", "import", "a", "/dev/stdin", stdin=subprocess.PIPE)
    importing.stdin.write(packed[: 1 << 19])
    assert names(user) == [] and len(trees(user)) == 1
    importing.send_signal(number)
    assert user.finish(importing, packed[1 << 19 :]).status != 0
    assert names(user) == [] and trees(user) == []


def test_a_directory(user):
    user.write("root/bin/busybox", BUSYBOX.read_bytes(), 0o755)
    user.symlink("root/bin/ls", "/bin/busybox")
    user.call("sh", "-c", "mkfifo root/bin/dropped && ln root/bin/dropped root/bin/too").check()
    user.ctl("image", "import", "tiny", "root/").check()
    user.write_policy(POLICY)
    assert user.run("--", "ls", "/bin").check() == "busybox\nls\n"


def test_version_1_of_the_store(root):
    shutil.copytree(TOP / "tests/fixtures/images/version-1", root.data / "images", symlinks=True)
    listed = root.ctl("image", "list", "--json").json()
    assert listed == [{"name": "library/old:1", "bytes": 4, "env": ["AGE=old"]}]
    root.write_policy(POLICY.replace("tiny", "library/old:1"))
    busybox = root.write("busybox", BUSYBOX.read_bytes(), 0o755)
    assert root.run("--", busybox, "cat", "/etc/issue").check() == "old\n"


@pytest.mark.skipif(not shutil.which("podman"), reason="podman is not installed")
def test_from_podman(root):
    storage = f'[storage]\ndriver="vfs"\ngraphroot="{root.base}/g"\nrunroot="{root.base}/r"\n'
    root.env["CONTAINERS_STORAGE_CONF"] = root.write(root.base / "storage.conf", storage)
    changes = [f"--change=ENV {name}=image" for name in ("FIRST", "SECOND", "HOME")]
    root.call("podman", "import", *changes, tarball(root, *system()), "localhost/t").check()
    root.call("podman", "save", "-o", "saved.tar", "localhost/t").check()
    root.call("gzip", "--keep", "saved.tar").check()
    before = root.call("podman", "images", "-aq").check()
    root.write_policy(POLICY)
    for source in "localhost/t", "saved.tar", "saved.tar.gz":
        root.ctl("image", "import", "tiny", source).check()
        run = root.run("-c", "echo $FIRST $SECOND $HOME; cat /etc/issue")
        assert run.check() == f"image level {root.work}\ntiny\n"
        assert sorted(os.listdir(trees(root)[0])) == ["image.json", "root"]
    assert "podman pull" in root.ctl("image", "import", "a", "localhost/none").stderr
    assert root.call("podman", "ps", "-aq").check() == ""
    assert root.call("podman", "images", "-aq").check() == before
