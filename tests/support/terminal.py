"""A terminal with somebody at its keyboard."""

import fcntl
import os
import re
import select
import termios
import time

from support.caller import WAIT_MAX


class Terminal:
    def __init__(self, caller):
        self.caller = caller
        self.master, self.device = os.openpty()
        os.fchown(self.device, caller.uid, -1)
        self.resize(24, 80)
        self._unread = ""

    def close(self):
        os.close(self.master)
        os.close(self.device)

    def spawn(self, *argv, **options):
        """Starts a session that this terminal controls. Streams not given are the terminal."""
        name = os.ttyname(self.device)

        def take_control():
            descriptor = os.open(name, os.O_RDWR)
            fcntl.ioctl(descriptor, termios.TIOCSCTTY, 0)
            os.close(descriptor)

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        return self.caller.spawn(
            *argv, env={"TERM": "dumb"}, prepare=take_control, **streams | options
        )

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def modes(self):
        return termios.tcgetattr(self.device)

    def expect(self, pattern, seconds=WAIT_MAX / 6):
        """Reads up to the next match, and returns it. What was typed is echoed, and matches too."""
        deadline = time.monotonic() + seconds
        while not (match := re.search(pattern, self._unread)):
            ready = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"the terminal never showed {pattern!r}, only {self._unread[-2000:]!r}"
            self._unread += os.read(self.master, 1 << 16).decode(errors="replace")
        self._unread = self._unread[match.end() :]
        return match
