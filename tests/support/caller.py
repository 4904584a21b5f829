"""Somebody who runs Osabox: an identity, a throwaway home and an empty work directory."""

import itertools
import json
import os
import pwd
import re
import signal
import stat
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support import sanitizer
from support.places import TOP, prefix, program, public_directory, remove_tree

# Only ends a test that hangs. No test measures time against it.
WAIT_MAX = 60

NO_CGROUP_WARNING = re.compile(r"^osabox: warning: no cgroup.*\n", re.MULTILINE)


def wait_until(condition, what, seconds=WAIT_MAX / 4):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def ordinary_ids():
    """Our own ids or, for root, those of no account."""
    if os.geteuid() != 0:
        return os.geteuid(), os.getegid()
    taken = {account.pw_uid for account in pwd.getpwall()}
    uid = next(uid for uid in itertools.count(54321) if uid not in taken)
    return uid, uid


@dataclass
class Run:
    """A finished process. Bytes that are not UTF-8 are kept as surrogates."""

    status: int
    stdout: str
    stderr: str
    result: dict | None = None  # what --result held

    @property
    def messages(self):
        """Standard error without the warning that a host with no cgroup adds to each run."""
        return NO_CGROUP_WARNING.sub("", self.stderr, count=1)

    @property
    def shell_status(self):
        """The status as a shell gives it: 128+N for a death by signal N."""
        return 128 - self.status if self.status < 0 else self.status

    @property
    def stdout_bytes(self):
        return self.stdout.encode(errors="surrogateescape")

    def json(self):
        return json.loads(self.stdout)

    def check(self):
        """Standard output, of a process that must have succeeded."""
        assert self.status == 0, self
        return self.stdout


class Caller:
    """Owns `base`, and `home` and `work` within it. Its processes start in `work`."""

    def __init__(self, uid, gid):
        self.uid, self.gid = uid, gid
        self.groups = []
        self.via = []  # options that choose the way to the sandbox
        self.is_root = uid == 0
        self.base = public_directory()
        os.chown(self.base, uid, gid)
        self.home = self.mkdir(self.base / "home")
        self.work = self.mkdir(self.base / "work")
        self.config = self.home / ".config/osabox"
        self.state = self.home / ".local/state/osabox"
        self.data = self.home / ".local/share/osabox"
        self.result_file = self.base / "result.json"
        self.env = {
            "PATH": f"{prefix()}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.config.parent),
            "XDG_STATE_HOME": str(self.state.parent),
            "XDG_DATA_HOME": str(self.data.parent),
            # Nothing listens here. A helper that the host has is not the one under test.
            "OSABOX_SOCKET": str(self.base / "no-helper.sock"),
        }
        self._started = []
        self._policy_tail = ""

    def end_processes(self):
        while self._started:
            with self._started.pop() as process:
                process.kill()

    def close(self):
        self.end_processes()
        for session in self.state.glob("sessions/*/socket"):
            self.osabox("session", "stop", session.parent.name, cwd="/")
        self.end_processes()
        remove_tree(self.base)

    # Files. A relative path starts at the work directory.

    def _path(self, path):
        return self.base / "work" / path

    def mkdir(self, path):
        path = self._path(path)
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            path.chmod(0o755)
            os.chown(path, self.uid, self.gid)
        return path

    def write(self, path, content, mode=0o644):
        path = self._path(path)
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path

    def symlink(self, path, target):
        path = self._path(path)
        self.mkdir(path.parent)
        path.symlink_to(target)
        os.lchown(path, self.uid, self.gid)
        return path

    def write_policy(self, content):
        """Makes this the caller's own policy, which later runs find without --policy."""
        if self._policy_tail:
            content += self._policy_tail
        return self.write(self.config / "policy.ini", content)

    def add_to_policy(self, sections):
        """Adds these to the shipped policy, and to any that is written later."""
        self._policy_tail += f"\n{sections}"
        self.write_policy((TOP / "policy.ini").read_text())

    def read_result(self):
        text = self.result_file.read_text() if self.result_file.exists() else ""
        return json.loads(text) if text else None

    def audit(self, event):
        """The audit log's lines for that kind of event, or all of them for None."""
        path = self.state / "audit.jsonl"
        lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [line for line in lines if event in (None, line["event"])]

    # Processes.

    def become(self):
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.umask(0o022)
        if os.geteuid() == self.uid:
            return
        # Opening /dev/stdout checks the pipe's owner, who is normally the caller.
        for descriptor in range(3):
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.fchown(descriptor, self.uid, self.gid)
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)

    def spawn(self, *argv, env=None, prepare=None, as_root=None, **options):
        """Starts any program as this caller, and returns its Popen, whose pipes carry bytes.

        `env` adds variables, or removes those set to None. `prepare` runs just before exec, and
        `as_root` before the caller's ids are taken.
        """

        def before_exec():
            if as_root:
                as_root()
            self.become()
            if prepare:
                prepare()

        defaults = {
            "cwd": self.work,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        }
        variables = self.env | (env or {})
        process = subprocess.Popen(
            [str(word) if isinstance(word, int | Path) else word for word in argv],
            env={name: str(value) for name, value in variables.items() if value is not None},
            preexec_fn=before_exec,
            **defaults | options,
        )
        self._started.append(process)
        return process

    def finish(self, process, input=None, timeout=WAIT_MAX):
        """Waits for what spawn() or start() returned."""
        streams = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
        stdout, stderr = ((data or b"").decode(errors="surrogateescape") for data in streams)
        assert not sanitizer.is_report(stdout + stderr), stdout + stderr
        result = self.read_result() if str(self.result_file) in process.args else None
        return Run(process.returncode, stdout, stderr, result)

    def call(self, *argv, input=None, timeout=WAIT_MAX, **options):
        """Runs any program to its end, outside the sandbox. Options are spawn()'s."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.spawn(*argv, **options), input, timeout)

    def osabox(self, *arguments, **options):
        return self.call(program("osabox"), *arguments, **options)

    def ctl(self, *arguments, **options):
        return self.call(program("osaboxctl"), *arguments, **options)

    def launch(self, *arguments):
        return [program("osabox"), "run", *self.via, *arguments]

    def run_argv(self, *arguments):
        self.result_file.unlink(missing_ok=True)
        return self.launch("--result", self.result_file, *arguments)

    def run(self, *arguments, **options):
        """`osabox run --result FILE ARGUMENTS`, with the result read."""
        return self.call(*self.run_argv(*arguments), **options)

    def start(self, *arguments, **options):
        """Like run(), but does not wait."""
        return self.spawn(*self.run_argv(*arguments), **options)
