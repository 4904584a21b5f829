"""What `osabox-setup-helper --apparmor` installs, for tests in the guest."""

import contextlib
import subprocess
from pathlib import Path

NAME = "osabox-userns"
PROGRAM = Path("/usr/local/lib") / NAME
PROFILE = Path("/etc/apparmor.d") / NAME
PARSER = Path("/usr/sbin/apparmor_parser")
KERNEL = Path("/sys/kernel/security/apparmor")


def traces():
    loaded = [line for line in (KERNEL / "profiles").read_text().splitlines() if NAME in line]
    return loaded + [path for path in (PROGRAM, PROFILE) if path.exists()]


def parser_is_old():
    """Before version 4, it knows nothing of user namespaces."""
    words = subprocess.run([PARSER, "--version"], capture_output=True, text=True).stdout.split()
    return int(words[words.index("version") + 1].split(".")[0]) < 4


@contextlib.contextmanager
def parser_that_takes_the_profile():
    """An old parser is given its standard input without the two lines that it does not know."""
    if not parser_is_old():
        yield
        return
    real = PARSER.rename(f"{PARSER}.real")
    PARSER.write_text(f"#!/bin/sh\ngrep -vx -e 'abi <abi/4.0>,' -e ' *userns,' | {real} \"$@\"\n")
    PARSER.chmod(0o755)
    try:
        yield
    finally:
        real.replace(PARSER)
