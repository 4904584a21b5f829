"""The ways to get the helper, each from nothing and back to nothing."""

import functools
import grp
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, TOP, apparmor, prefix
from support.guest import CGROUPS

pytestmark = pytest.mark.boot("helper")

POLICY = Path("/etc/osabox/policy.ini")
COPY = Path("/usr/local/lib/osabox-helper")
PLACES = [
    *("/etc", "/etc/systemd/system", "/etc/systemd/system/sockets.target.wants", "/run"),
    *("/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/local/lib", "/usr/share", "/usr/share/doc"),
    *("/lib/systemd/system", "/var/lib", "/var/lib/systemd/deb-systemd-helper-enabled", CGROUPS),
    *("/etc/logrotate.d", "/var/log", "/usr/lib/python3/dist-packages"),
]


def as_root(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def traces():
    files = {path for place in PLACES for path in Path(place).glob("*osabox*")}
    groups = {f"group {group.gr_name}" for group in grp.getgrall() if "osabox" in group.gr_name}
    return files | groups | {user.pw_name for user in pwd.getpwall() if user.pw_name == "osabox"}


def helper_pid():
    return int(as_root("systemctl", "show", "--value", "--property=MainPID", "osaboxd.service"))


@pytest.fixture
def denied():
    """No user namespaces for ordinary users."""
    switch = Path("/proc/sys/kernel/unprivileged_userns_clone")
    before = switch.read_text()
    switch.write_text("0")
    yield
    switch.write_text(before)


@pytest.fixture
def parser():
    with apparmor.parser_that_takes_the_profile():
        yield


@pytest.fixture
def package():
    found = list(Path(f"{BUILD}-package").glob("osabox_*.deb"))
    if not found:
        pytest.skip(f"no package in {BUILD}-package: `./dev package` builds it")
    # A container's image forbids packages to start services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    return found[0]


@pytest.fixture
def dpkg(package, tmp_path):
    """A dpkg that knows only of what the package needs: the host's database is slow to read."""
    database = tmp_path / "dpkg"
    for directory in ("info", "updates"):
        (database / directory).mkdir(parents=True)
    # base-files owns /lib, which would otherwise go with the last package to use it.
    needs = "base-files, " + as_root("dpkg-deb", "--field", package, "Depends")
    names = [need.split()[0] for need in needs.split(",")]
    (database / "status").write_text(as_root("dpkg-query", "--status", *names))
    for name in ("format", "base-files.list"):
        shutil.copy(f"/var/lib/dpkg/info/{name}", database / "info")
    return functools.partial(as_root, "dpkg", f"--admindir={database}")


def check_main_job(tester, osabox):
    secret = tester.write(tester.home / "secret", "private\n")
    script = f"cat {secret} 2>/dev/null; echo made > made; cat made"
    run = tester.call(osabox, "run", "--result", tester.result_file, "-c", script)
    assert (run.status, run.stdout, run.stderr) == (0, "made\n", "")
    assert run.result["enforced_by"] == "cgroup2"
    assert (tester.work / "made").stat().st_uid == tester.uid


def check_refused(tester, osabox, remedy="osabox-setup-helper"):
    run = tester.call(osabox, "run", "--", "true")
    assert run.status == 125 and remedy in run.stderr, run


def check_run_survives(tester, osabox, restart):
    script = "echo started; read -r word; echo $word"
    waiting = tester.spawn(osabox, "run", "--timeout", "9m", "-c", script, stdin=subprocess.PIPE)
    assert waiting.stdout.readline() == b"started\n"
    before = helper_pid()
    restart()
    assert 0 != before != helper_pid()
    assert tester.finish(waiting, "survived\n").check() == "survived\n"


def next_version(package, directory):
    """Its policy differs too, as one day it will."""
    as_root("dpkg-deb", "--raw-extract", package, directory / "tree")
    control = directory / "tree/DEBIAN/control"
    control.write_text(control.read_text().replace("\nVersion: ", "\nVersion: 1:"))
    with open(directory / "tree" / POLICY.relative_to("/"), "a") as policy:
        policy.write("; shipped later\n")
    as_root("dpkg-deb", "-Znone", "--build", directory / "tree", directory / "next.deb")
    return directory / "next.deb"


@pytest.mark.usefixtures("parser")
def test_package(package, dpkg, denied, tester, tmp_path):
    osabox = "/usr/bin/osabox"
    before = traces()
    dpkg("--install", package)
    assert as_root("systemctl", "is-active", "osaboxd.socket") == "active\n"
    assert as_root("systemctl", "is-active", "osabox-proxy.socket") == "active\n"
    assert as_root("id", "-nG", "osabox") == "osabox-proxy\n"
    as_root("/usr/bin/python3", "-c", "import osabox", PYTHONPYCACHEPREFIX="")
    check_refused(tester, osabox, "sudo usermod -aG osabox tester")
    as_root("/usr/libexec/osabox/osabox-setup-helper", SUDO_USER="tester")
    assert not COPY.exists()
    check_main_job(tester, osabox)

    edited = POLICY.read_text() + "; edited\n"
    POLICY.write_text(edited)
    upgrade = next_version(package, tmp_path)
    assert not apparmor.traces()
    as_root("/usr/libexec/osabox/osabox-setup-helper", "--apparmor")
    apparmor.PROGRAM.write_text("of an older version")
    check_run_survives(tester, osabox, lambda: dpkg("--force-confold", "--install", upgrade))
    assert POLICY.read_text() == edited
    assert apparmor.PROGRAM.read_bytes() == Path("/usr/libexec/osabox/osabox-userns").read_bytes()
    check_main_job(tester, osabox)

    dpkg("--remove", "osabox")
    assert helper_pid() == 0 and not Path(osabox).exists()
    assert not apparmor.traces()
    assert POLICY.read_text() == edited
    dpkg("--purge", "osabox")
    assert traces() <= before


def test_setup_from_a_users_prefix(denied, tester):
    mine = tester.home / "my prefix"
    shutil.copytree(prefix(), mine, symlinks=True)
    as_root("chown", "-R", "tester:", mine)
    osabox, setup = mine / "bin/osabox", mine / "libexec/osabox/osabox-setup-helper"
    before = traces()
    check_refused(tester, osabox)

    as_root(setup, "tester")
    check_main_job(tester, osabox)
    assert Path(f"/proc/{helper_pid()}/exe").readlink() == COPY / "osaboxd"
    for path in (COPY, *COPY.iterdir()):
        assert (path.lstat().st_uid, path.lstat().st_mode & 0o022) == (0, 0), path

    with open(mine / "sbin/osaboxd", "ab") as newer:
        newer.write(b"\0")
    check_run_survives(tester, osabox, lambda: as_root(setup, "tester"))
    assert (COPY / "osaboxd").read_bytes() == (mine / "sbin/osaboxd").read_bytes()

    as_root(setup, "--remove")
    assert traces() <= before
    check_refused(tester, osabox)


@pytest.fixture
def sudo_for_tester():
    rule = Path("/etc/sudoers.d/tester")
    rule.write_text("tester ALL = NOPASSWD: ALL\n")
    yield
    rule.unlink()


def built_checkout(tester):
    """As much of one as `./dev run` uses, with nothing left to compile."""
    if not (BUILD / "cli").exists():
        pytest.skip(f"no build in {BUILD}")
    top = tester.home / "checkout"
    for name in ("dev", "policy.ini"):
        tester.write(top / name, (TOP / name).read_bytes(), 0o755)
    tester.write(top / "build/build.ninja", "build all: phony\n")
    folders = ("cli", "packaging")
    for file in (file for folder in folders for file in BUILD.glob(f"{folder}/osabox*")):
        copy = top / "build" / file.relative_to(BUILD)
        if file.is_symlink():
            tester.symlink(copy, file.readlink())
        elif file.is_file():
            tester.write(copy, file.read_bytes(), file.stat().st_mode)
    return top


def test_dev_run_sets_up_the_helper(denied, sudo_for_tester, tester):
    top = built_checkout(tester)
    before = traces()

    def messages():
        run = tester.call(top / "dev", "run", "--", "cat", input="ran")
        assert run.check() == "ran"
        return run.stderr

    assert messages().startswith("dev: this host denies you user namespaces, so installing")
    assert messages() == ""
    with open(top / "build/cli/osabox-builder", "ab") as newer:
        newer.write(b"\0")
    assert messages().startswith("dev: the helper is older than this build")
    assert (COPY / "osabox-builder").read_bytes() == (top / "build/cli/osabox-builder").read_bytes()

    as_root(COPY / "osabox-setup-helper", "--remove")
    assert traces() <= before
