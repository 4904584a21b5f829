"""Under `./dev sanitize`, a report from any process fails the test in which it was made.

sanitizer.c writes them to a file beside the installation. A program that starts inside a sandbox
cannot reach that file, and so the standard error of each run is searched too.
"""

import os
import re
import struct
import subprocess

from support.places import prefix

ACTIVE = "OSABOX_SANITIZED" in os.environ
SIZE = 1 << 20  # as in sanitizer.c
LENGTH = struct.Struct("I")
REPORT = re.compile(r"ERROR: \w+Sanitizer|Sanitizer: CHECK failed|\d: runtime error: ")
BARE_FRAME = re.compile(r"\((/\S+)\+(0x[0-9a-f]+)\)")


def reports_file():
    return prefix().parent / "sanitizer-reports"


def create_file():
    reports_file().write_bytes(bytes(SIZE))
    reports_file().chmod(0o666)


def name_frame(match):
    """A confined process cannot read its own symbols."""
    if not match[1].startswith(str(prefix())):
        return match[0]
    command = ["addr2line", "--functions", "--pretty-print", "--exe", *match.groups()]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or match[0]


def take_reports():
    """What has been written since the last call."""
    with open(reports_file(), "r+b") as file:
        (length,) = LENGTH.unpack(file.read(LENGTH.size))
        text = file.read(length).decode(errors="replace")
        if length:
            os.pwrite(file.fileno(), LENGTH.pack(0), 0)
    return BARE_FRAME.sub(name_frame, text) if is_report(text) else ""


def is_report(text):
    """The sanitizers also warn, as of a /proc that they cannot read."""
    return ACTIVE and bool(REPORT.search(text))
