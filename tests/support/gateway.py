"""Both servers of osabox-socket(7), and a client that sends exactly what it is given.

A test file asks for the fixtures through `pytest_plugins`.
"""

import base64
import contextlib
import ctypes
import itertools
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import sanitizer
from support.caller import wait_until
from support.helper import is_listening
from support.origin_client import Egress
from support.places import program, public_directory, remove_tree
from support.processes import CLONE_NEWNS, children, descendants, has_ended

# How long a client waits for the server. It only ends a test that hangs.
TIMEOUT = 15

NOT_JSON, NOT_A_REQUEST, NO_METHOD, BAD_PARAMETER, FAILED = -32700, -32600, -32601, -32602, -32603
NOT_ADMITTED, TOO_LONG, BROKEN_POLICY, REFUSED, TOO_MANY, NO_ANSWER = range(-32001, -32007, -1)
NO_SESSION, FILE_FAILED = -32007, -32008

POLICY = """\
[trust]
tester/host = loose + out
*/* = tight
[defaults]
timeout = 40s
[level loose]
rung = 1
[level tight]
rung = 2
[level open]
rung = 0
"""

# Runs a test against the helper's socket too.
on_both = pytest.mark.parametrize("server", ["serve", "helper"], indirect=True)
# And against a server of root's.
on_each = pytest.mark.parametrize("server", ["serve", "root", "helper"], indirect=True)


def data_of(fields, name):
    """The bytes of a field that travels either plain or in base64."""
    assert (name in fields) != (f"{name}_base64" in fields), list(fields)
    if name in fields:
        return fields[name].encode()
    return base64.b64decode(fields[f"{name}_base64"], validate=True)


def status_of(pid):
    """Empty for a process that is gone."""
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return {}


def wait_until_ended(pids):
    assert pids
    wait_until(lambda: all(map(has_ended, pids)), "the run's processes to end")


class Connection:
    """Messages that nobody has asked for yet wait in `unread`."""

    def __init__(self, connected, workdir):
        self.socket, self.workdir = connected, workdir
        self.socket.settimeout(TIMEOUT)
        self.unread = []
        self._lines = connected.makefile("rb")
        self._ids = itertools.count(1000)

    def close(self):
        self._lines.close()
        self.socket.close()

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def write(self, data):
        self.socket.sendall(data)

    def line(self, **fields):
        return json.dumps({"jsonrpc": "2.0"} | fields).encode() + b"\n"

    def send(self, **fields):
        self.write(self.line(**fields))

    def read(self):
        """The next message, or None at the end."""
        try:
            line = self._lines.readline()
        except ConnectionResetError:
            return None
        if not line:
            return None
        assert line.endswith(b"\n")
        text = line.decode()
        assert not sanitizer.is_report(text), text
        message = json.loads(text)
        assert message["jsonrpc"] == "2.0"
        assert sum(key in message for key in ("method", "result", "error")) == 1, message
        return message

    def take(self, wanted):
        for index, message in enumerate(self.unread):
            if wanted(message):
                return self.unread.pop(index)
        while True:
            message = self.read()
            assert message, f"the server closed the connection after {self.unread[-3:]}"
            if wanted(message):
                return message
            self.unread.append(message)

    def reply(self, id):
        return self.take(lambda message: "method" not in message and message["id"] == id)

    def result(self, id):
        reply = self.reply(id)
        assert "result" in reply, reply
        return reply["result"]

    def error(self, id, code):
        reply = self.reply(id)
        assert reply.get("error", {}).get("code") == code, reply
        assert reply["error"]["message"]
        return reply["error"]

    def expect(self, method, id):
        """The server's next request or notification about a call, which must not end first."""

        def wanted(message):
            if "method" not in message:
                return message["id"] == id
            return (message["method"], message["params"]["id"]) == (method, id)

        message = self.take(wanted)
        assert "method" in message, message
        return message

    def notifications(self, method, id):
        """The parameters of those that have been read."""
        found = [message["params"] for message in self.unread if message.get("method") == method]
        return [params for params in found if params["id"] == id]

    def streamed(self, id, stream="stdout"):
        pieces = self.notifications("output", id)
        return b"".join(data_of(piece, "data") for piece in pieces if piece["stream"] == stream)

    def params(self, method="run", **params):
        """Adds what the method requires, but for the command. None leaves a parameter out."""
        decides = method == "session.start" or not (method == "cancel" or "." in method)
        usual = {"agent": "tester", "trust": "host"} if decides else {}
        if method in ("run", "session.start"):
            usual["workdir"] = str(self.workdir)
        return {name: value for name, value in (usual | params).items() if value is not None}

    def ask(self, method, **params):
        id = next(self._ids)
        self.send(id=id, method=method, params=self.params(method, **params))
        return id

    def call(self, method, **params):
        return self.result(self.ask(method, **params))

    def start(self, command, **params):
        return self.ask("run", command=command, **params)

    def run(self, command, **params):
        return self.result(self.start(command, **params))

    def hold(self, **params):
        """A run that has begun, and lasts until release()."""
        script = "echo; until [ -e released ]; do sleep 0.02; done"
        id = self.start(script, stream=True, **params)
        self.expect("output", id)
        return id

    def release(self, *ids):
        (self.workdir / "released").touch()
        for id in ids:
            result = self.result(id)
            assert (result["outcome"], result["exit_code"]) == ("exited", 0), result


class Session:
    """A session, through a connection. The server's caller stops it when the test ends."""

    def __init__(self, client, name="dev", **params):
        self.client, self.name = client, name
        self.started = self.call("session.start", **params)

    def ask(self, method, **params):
        return self.client.ask(method, session=self.name, **params)

    def call(self, method, **params):
        return self.client.result(self.ask(method, **params))

    def error(self, method, code, **params):
        """Returns its message."""
        return self.client.error(self.ask(method, **params), code)["message"]

    def sh(self, command, **params):
        return self.call("session.exec", command=command, **params)

    def background(self, command, **params):
        return self.sh(command, background=True, **params)["job"]

    def read_until(self, job, wanted=None, after=0):
        """The output and the last reply, once the pattern is found or, with none, at the end."""
        output = b""
        while True:
            reply = self.call("job.read", job=job, after=after, wait_ms=2000 * TIMEOUT)
            output, after = output + data_of(reply, "data"), reply["next"]
            if re.search(wanted, output, re.DOTALL) if wanted else reply["result"]:
                return output, reply
            assert reply["open"], output


class Server:
    """`osabox serve`, started by `caller`, under a policy that a test may edit at any time."""

    as_root = None  # see Caller.spawn()

    def __init__(self, caller):
        self.caller = caller
        self.process = None
        self._stack = contextlib.ExitStack()
        self.base = public_directory()
        self._stack.callback(remove_tree, self.base)
        self.socket = self.base / "gateway.sock"
        self.policy = self.base / "policy.ini"
        self.write_policy(POLICY + "[grant out]\n")

    def write_policy(self, text):
        """In one step, since a worker that has just started may be reading it."""
        new = self.policy.with_suffix(".new")
        new.write_text(text)
        new.chmod(0o644)
        new.replace(self.policy)

    def _spawn(self, options, prepare):
        os.chown(self.base, self.caller.uid, self.caller.gid)
        argv = [program("osabox"), "serve", *options]
        return self.caller.spawn(*argv, stderr=None, prepare=prepare, as_root=self.as_root)

    def start(self, with_policy=True, prepare=None):
        policy = ["--policy", self.policy] if with_policy else []
        self.process = self._spawn(["--socket", self.socket, *policy], prepare)
        self._stack.callback(self.stop)

        def ready():
            assert self.process.poll() is None, "the server ended"
            return self._is_listening()

        wait_until(ready, "the server to listen")

    def _is_listening(self):
        return is_listening(self.socket)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.process.kill()

    def close(self):
        self._stack.close()

    def _enter(self):
        """What a client does before it takes the caller's ids."""

    def connect(self, caller=None):
        """The server sees a process of the caller's, which lasts as long as the test."""
        connected = socket.socket(socket.AF_UNIX)
        peer = os.fork()
        if peer == 0:
            try:
                self._enter()
                (caller or self.caller).become()
                connected.connect(str(self.socket))
                os.closerange(3, 1024)
                os.kill(os.getpid(), signal.SIGSTOP)
            finally:
                os._exit(1)
        connection = Connection(connected, self.caller.work)
        self._stack.callback(connection.close)
        assert os.WIFSTOPPED(os.waitpid(peer, os.WUNTRACED)[1]), "cannot connect"
        self._stack.callback(os.waitpid, peer, 0)
        self._stack.callback(os.kill, peer, signal.SIGKILL)
        return connection

    def processes(self):
        """The server's and its runs'."""
        return [self.process.pid, *descendants(self.process.pid)]

    def named(self, name):
        return [pid for pid in self.processes() if status_of(pid).get("Name") == name]

    def memory(self):
        """In bytes."""
        sizes = (status_of(pid).get("RssAnon", "0").split()[0] for pid in self.processes())
        return 1024 * sum(map(int, sizes))

    def audit(self, event="run"):
        return self.caller.audit(event)


class HelperServer(Server):
    """osaboxd, in a mount namespace whose /etc/passwd gives the caller its throwaway home."""

    def _spawn(self, options, prepare):
        caller, passwd = self.caller, self.base / "passwd"
        passwd.write_text(f"tester:x:{caller.uid}:{caller.gid}::{caller.home}:/bin/sh\n")
        passwd.chmod(0o644)
        enter = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"']
        return subprocess.Popen(
            [*enter, passwd, program("osaboxd"), *options, "--group", str(caller.gid)],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=prepare,
        )

    def _is_listening(self):
        return is_listening(self.socket) and is_listening(f"{self.socket}.launch")

    def _enter(self):
        namespace = os.open(f"/proc/{self.process.pid}/ns/mnt", os.O_RDONLY)
        assert ctypes.CDLL(None).setns(namespace, CLONE_NEWNS) == 0

    def close(self):
        # The helper may have built their sandboxes, and stop() waits for its children.
        for session in self.caller.state.glob("sessions/*/socket"):
            self.caller.osabox("session", "stop", session.parent.name, cwd="/")
        super().close()

    def stop(self, number=signal.SIGTERM):
        try:
            wait_until(lambda: not children(self.process.pid), "each server to end with its peer")
        finally:
            super().stop(number)


@pytest.fixture
def server(request, user):
    kind = getattr(request, "param", "serve")
    if kind == "helper" and os.geteuid() != 0:
        pytest.skip("needs root, and the tests were started by an ordinary user")
    caller = request.getfixturevalue("root") if kind == "root" else user
    with contextlib.closing((HelperServer if kind == "helper" else Server)(caller)) as made:
        made.start()
        yield made


@pytest.fixture
def client(server):
    return server.connect()


@pytest.fixture
def grant(server, origin, certificates):
    """Gives tester/host the grant `out` with these keys. It allows a.test, which is `origin`."""
    egress = Egress(server.caller, origin, certificates)
    (server.caller.config / "policy.ini").unlink()

    def write(**keys):
        server.write_policy(POLICY + egress.section("out", **keys))

    write()
    return write
