"""The shape of the project: what it installs and what that links."""

import contextlib
import os
import re
import shlex
import stat
import subprocess

import pytest

from support import BUILD, TOP, Caller, places, program


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def installed_files(prefix):
    return [path for path in prefix.rglob("*") if path.is_file()]


def test_install_writes_only_under_the_prefix(user):
    prefix = places.install(user.work)
    outside = [path for path in installed_files(user.work) if not path.is_relative_to(prefix)]
    assert outside == []
    for name in ("bin/osabox", "bin/osaboxctl", "share/man/man1/osabox.1"):
        assert (prefix / name).is_file()


def with_the_checkout_gone(user, *command):
    """It is covered in a mount namespace, where the command then runs as an ordinary user."""
    cover = "; ".join(
        f"[ ! -e {path} ] || mount -t tmpfs none {path}; [ ! -e {path}/cli ]"
        for path in map(shlex.quote, (str(BUILD), str(TOP)))
    )
    as_user = ["unshare", f"--map-user={user.uid}", f"--map-group={user.gid}"]
    return user.call("unshare", "-Urm", "sh", "-ec", f'{cover}; exec "$@"', "-", *as_user, *command)


def test_osabox_works_with_the_checkout_gone(user):
    assert with_the_checkout_gone(user, "osabox", "run", "--", "echo", "ran").check() == "ran\n"


def test_selftest_finds_its_probe_with_the_checkout_gone(user):
    rows = with_the_checkout_gone(
        user, "osaboxctl", "selftest", "--level", "light", "--json"
    ).json()
    assert [row["verdict"] for row in rows if row["attempt"] == "write-outside"] == ["blocked"]


def test_nothing_installed_is_privileged(prefix):
    files = installed_files(prefix)
    assert files
    for path in files:
        assert not path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID | stat.S_IWOTH), path
        assert "security.capability" not in os.listxattr(path), path


def test_osabox_links_no_tls_library():
    libraries = output("ldd", program("osabox"))
    assert not re.search("tls|ssl|crypto", libraries)
    assert not re.search(r"\b(mbedtls|gnutls|SSL)_", output("nm", program("osabox")))


@pytest.mark.parametrize("name", ["osabox", "osaboxctl"])
def test_programs_are_hardened(name):
    headers = output("readelf", "--wide", "--program-headers", "--dynamic", program(name))
    assert re.search(r"Flags:.* NOW.* PIE", headers) and "GNU_RELRO" in headers
    assert re.search(r"GNU_STACK.* RW  ", headers)
    assert "RUNPATH" not in headers


@pytest.mark.not_sanitized("`./dev run` has the ordinary build")
def test_dev_run_is_osabox_run():
    """As whoever owns the build, so that there is nothing to install or compile."""
    owner = Caller(os.geteuid(), os.getegid())
    with contextlib.closing(owner):
        command = [TOP / "dev", "run", "-c", "pwd; cat; exit 3"]
        run = owner.call(*command, input="input", env={"OSABOX_BUILD": BUILD})
        assert (run.status, run.stdout, run.messages) == (3, f"{owner.work}\ninput", "")
