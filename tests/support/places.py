"""Where the checkout, the build and the installed programs are."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OSABOX_BUILD", TOP / "build"))

# The shipped policy's levels that isolate.
LEVELS = ("light", "sandbox", "strict")


def prefix():
    return Path(os.environ["OSABOX_PREFIX"])


def program(name):
    paths = [prefix() / directory / name for directory in ("bin", "sbin", "libexec/osabox")]
    return next((path for path in paths if path.exists()), paths[0])


def public_directory():
    """A new directory that every user can enter, which $TMPDIR and the checkout may not be."""
    directory = Path(tempfile.mkdtemp(prefix="osabox-test-", dir="/tmp")).resolve()
    directory.chmod(0o755)
    return directory


def remove_tree(directory):
    """Also removes what a test has made unwritable."""
    shutil.rmtree(directory, ignore_errors=True)
    if directory.exists():
        subprocess.run(["chmod", "-R", "u+rwx", directory], check=False)
        subprocess.run(["rm", "-rf", directory], check=True)


def install(destination):
    """Installs the build below `destination`, and returns the prefix."""
    subprocess.run(
        ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", destination],
        check=True,
        umask=0o022,
    )
    return next(destination.rglob("bin"), destination / "bin").parent
