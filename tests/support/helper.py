"""An osaboxd in the foreground, on a socket of the test's own."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

from support.caller import WAIT_MAX, wait_until
from support.places import program, public_directory, remove_tree
from support.processes import children

# The least that a policy must say.
POLICY = "[trust]\n*/* = a\n[level a]\nrung = 1\n"


def is_listening(path):
    """Asks the kernel, because a connection made to find out would count as a caller's."""
    accepts_connections = "00010000"
    rows = map(str.split, Path("/proc/net/unix").read_text(errors="replace").splitlines())
    return any(row[-1] == str(path) and row[3] == accepts_connections for row in rows)


class Helper:
    """Admits `group`, a number. `settings` are the lines of its policy's [helper] section."""

    def __init__(self, group):
        self.group = group
        self.base = public_directory()
        self.socket = self.base / "osabox.sock"
        self.launch_socket = self.base / "osabox.sock.launch"
        self.process = None

    def start(self, settings=""):
        """Or restarts."""
        self.stop()
        policy = self.base / "policy.ini"
        policy.write_text(f"{POLICY}[helper]\n{settings}\n")
        policy.chmod(0o644)
        options = ["--socket", self.socket, "--policy", policy, "--group", str(self.group)]
        self.process = subprocess.Popen(
            [program("osaboxd"), *options], stdin=subprocess.DEVNULL, start_new_session=True
        )

        def ready():
            assert self.process.poll() is None, "osaboxd ended"
            return is_listening(self.launch_socket)

        wait_until(ready, "osaboxd to listen")

    def stop(self, number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(number)
            self.process.wait(WAIT_MAX)
            self.process = None

    def builders(self):
        """Each becomes the daemon's child when the worker that started it has ended."""
        pid = self.process.pid
        wait_until(lambda: "(osaboxd)" not in "".join(children(pid).values()), "the workers to end")
        return list(children(pid))

    def wait_until_idle(self):
        wait_until(
            lambda: not children(self.process.pid), "every builder to end with its connection"
        )

    def close(self):
        try:
            if self.process:
                self.wait_until_idle()
        finally:
            self.stop()
            remove_tree(self.base)

    def serve(self, caller):
        """Sends the caller's runs here."""
        caller.env["OSABOX_SOCKET"] = str(self.socket)
        caller.via = ["--via", "helper"]
        return caller

    @contextlib.contextmanager
    def connect(self, caller, as_root=lambda: None, as_caller=lambda: None):
        """A connection that a process of the caller's made, after taking these two steps."""
        with socket.socket(socket.AF_UNIX) as connection:
            peer = os.fork()
            if peer == 0:
                try:
                    os.chdir(self.base)
                    as_root()
                    caller.become()
                    as_caller()
                    connection.connect(self.launch_socket.name)
                    os.closerange(3, 1024)
                    os.kill(os.getpid(), signal.SIGSTOP)
                finally:
                    os._exit(1)
            assert os.WIFSTOPPED(os.waitpid(peer, os.WUNTRACED)[1]), "cannot connect"
            try:
                connection.settimeout(WAIT_MAX / 2)
                yield connection
            finally:
                os.kill(peer, signal.SIGKILL)
                os.waitpid(peer, 0)
