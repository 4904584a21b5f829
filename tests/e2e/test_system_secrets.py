"""The system's proxy, in a mount namespace with accounts of its own, and a stand-in for systemd."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
from base64 import b64encode
from pathlib import Path

import pytest

from support import TOP, Caller, approvals, program, wire
from support.caller import WAIT_MAX, ordinary_ids, wait_until
from support.places import public_directory, remove_tree

pytest_plugins = ["support.origin_fixtures"]

KEY = "sk-system-7f3a9c1e5b"
AGENT = ("--agent", "coder", "--trust", "own")
GREETING, SOCKETS, ANSWER, PLAN = range(4)  # netproxy/client/protocol.h
OFFER, READY, FAILED = range(3)
NAMES = wire.u32(True) + wire.text("coder") + wire.u32(True) + wire.text("own")
NO_SESSION = wire.u32(False)
CURL = 'curl -sS -w " %{http_code}" -H "Authorization: Bearer $TOKEN" https://a.test/'
POLICY = """\
[trust]
*/* = box
coder/own = box + api
[level box]
rung = 1
[grant api]
allow = a.test
resolve = a.test=127.0.0.1:{port}
ca_file = {authority}
secrets = api
requests = {requests}
[secret api]
env = TOKEN
hosts = a.test
{store}
"""
MOUNTS = """
mount -t tmpfs -o mode=755 tmpfs /var/lib && mount -t tmpfs -o mode=755 tmpfs /var/log
mkdir /var/lib/upper /var/lib/work
mount -t overlay -o lowerdir=/etc,upperdir=/var/lib/upper,workdir=/var/lib/work overlay /etc
mkdir -p /etc/osabox && mount -t tmpfs -o mode=755 tmpfs /etc/osabox
echo mounted && exec cat
"""


class System:
    """Root and the ordinary user, there named `listed`, may use the secret `api`."""

    def __init__(self, stack, origin, certificates):
        self.terms = {"port": origin.port, "authority": certificates.authority, "requests": 50}
        self.terms["store"] = "store = system\nusers = listed, root"
        self.proxies = []
        self.uid = ordinary_ids()[0] + 1
        holder = stack.enter_context(
            subprocess.Popen(
                ["unshare", "--mount", "--propagation=private", "sh", "-ec", MOUNTS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                umask=0o022,
            )
        )
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace and overlayfs")
        self.enter = ["nsenter", "--mount", f"--target={holder.pid}"]
        self.top = Path(f"/proc/{holder.pid}/root")
        self._install()

        directory = public_directory()
        stack.callback(remove_tree, directory)
        self.socket = directory / "osabox.sock"
        listener = stack.enter_context(listen(f"{self.socket}.proxy"))
        thread = threading.Thread(target=self._activate, args=[listener])
        thread.start()
        stack.callback(self._stop, listener, thread)

    def _install(self):
        accounts = {"root": 0, "listed": ordinary_ids()[0], "osabox": self.uid}
        lines = (f"{name}:x:{uid}:{uid}::/nonexistent:/bin/sh\n" for name, uid in accounts.items())
        (self.top / "etc/passwd").write_text("".join(lines))
        command = [*self.enter, program("osaboxctl"), "secret", "--system", "set", "api"]
        subprocess.run(command, input=KEY, text=True, check=True)
        for name in ("var/lib/osabox/proxy", "var/log/osabox"):
            (self.top / name).mkdir(0o700)
            os.chown(self.top / name, self.uid, self.uid)
        self.set_policy()

    def _activate(self, listener):
        ids = [f"--setuid={self.uid}", f"--setgid={self.uid}"]
        start = ["/bin/sh", "-c", 'exec "$0" --system 3<&0 </dev/null', program("osabox-proxy")]
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    command = [*self.enter, *ids, *start]
                    self.proxies.append(subprocess.Popen(command, stdin=connection))

    def _stop(self, listener, thread):
        listener.shutdown(socket.SHUT_RDWR)
        thread.join()
        assert {proxy.wait(WAIT_MAX) for proxy in self.proxies} <= {0, 125, -9}

    def policy(self, **changes):
        return POLICY.format(**self.terms | changes)

    def set_policy(self, **changes):
        self.terms |= changes
        (self.top / "etc/osabox/policy.ini").write_text(self.policy())
        (self.top / "etc/osabox/policy.ini").chmod(0o644)

    def run(self, caller, *options, script=CURL, policy=None, agent=AGENT):
        caller.write_policy(policy or self.policy())
        return caller.run(*agent, *options, "-c", script, env={"OSABOX_SOCKET": self.socket})

    def log(self):
        path = self.top / "var/log/osabox/audit.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def connect(self, greeting=None):
        channel = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        channel.settimeout(WAIT_MAX)
        channel.connect(f"{self.socket}.proxy")
        if greeting:
            wire.send(channel, greeting)
        return channel

    def accept_offer(self):
        channel = self.connect(wire.frame(NAMES + NO_SESSION, GREETING))
        kind, offer = wire.receive(channel)
        assert kind == OFFER and KEY.encode() not in offer
        return channel


def listen(path):
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    listener.bind(path)
    os.chmod(path, 0o666)
    listener.listen()
    return listener


def refusal(channel):
    kind, text = wire.receive(channel)
    assert kind == FAILED
    return text.decode()


def send_sockets(channel, passed):
    frame = wire.frame(wire.listed([]) * 2, SOCKETS, slots=(1 << len(passed)) - 1)
    wire.send(channel, frame, [each.fileno() for each in passed])
    return wire.receive(channel)[0]


def keys_seen(origin):
    return [request.headers["Authorization"] for request in origin.requests]


def check_refused(run, *words):
    assert (run.status, run.stdout) == (125, ""), run
    for word in words:
        assert word in run.stderr


@pytest.fixture
def system(root, origin, certificates):
    with contextlib.ExitStack() as stack:
        yield System(stack, origin, certificates)


def test_a_listed_user_uses_the_key_and_never_sees_it(system, caller, origin):
    origin.routes["/"] = lambda each: each.reply(each.headers["Authorization"].encode())
    run = system.run(caller, "--session", "s1")
    assert run.check().startswith("Bearer osabox-placeholder-") and run.messages == ""
    assert keys_seen(origin) == [f"Bearer {KEY}"]
    assert run.result["egress"]["requests"] == 1
    release, request = system.log()
    assert (release["event"], release["uid"], release["trust"]) == ("release", caller.uid, "own")
    assert (request["session"], request["secrets"]) == ("s1", ["api"])
    assert not (caller.state / "authority").exists()


def test_it_marks_the_callers_session_and_obeys_the_marks(system, user, origin):
    policy = system.policy() + "[source web]\ngrants = api\n"
    run = system.run(user, "--session", "s", script=f"{CURL}; {CURL}", policy=policy)
    assert run.stdout.startswith("hello 200") and run.stdout.endswith(" 403")
    assert "met the source web" in run.stdout and run.result["sources"][0]["name"] == "web"
    assert system.run(user, "--session", "s", policy=policy).status != 0
    assert len(origin.requests) == 1


def test_git_and_each_listed_header_get_the_key(system, user, origin):
    system.set_policy(store=system.terms["store"] + "\ngit = yes\nheader = X-One, X-Two")
    origin.routes["/r/info/refs?service=git-upload-pack"] = lambda each: each.reply(
        b"", 401, {"WWW-Authenticate": "Basic"}
    )
    headers = " ".join(f'-H "X-{name}: $TOKEN"' for name in ("One", "Two", "Other"))
    script = f"git ls-remote https://a.test/r; curl -sS {headers} https://a.test/"
    run = system.run(user, script=script)
    *_, git, curl = (request.headers for request in origin.requests)
    assert git["Authorization"] == "Basic " + b64encode(f"x-access-token:{KEY}".encode()).decode()
    assert (curl["X-One"], curl["X-Two"]) == (KEY, KEY)
    assert curl["X-Other"].startswith("osabox-placeholder-") and KEY not in run.stdout + run.stderr


def test_it_answers_lookups(system, user):
    run = system.run(user, script="getent -s dns ahostsv4 a.test; getent hosts b.test")
    assert run.stdout.startswith("127.0.0.2 ")
    assert [denial["host"] for denial in run.result["egress"]["denied"]] == ["b.test"]


def test_denials_reach_the_caller(system, user):
    run = system.run(user, script="curl -sS https://b.test/")
    assert [denial["host"] for denial in run.result["egress"]["denied"]] == ["b.test"]


@pytest.mark.parametrize("users", ["", "users = osabox, absent"])
def test_nobody_else_may_use_it_whatever_their_policy_says(system, caller, origin, users):
    own = system.policy()
    system.set_policy(store=f"store = system\n{users}")
    check_refused(system.run(caller, policy=own), f"uid {caller.uid} may not", "`users`")
    assert origin.connections == 0 and system.log() == []


def test_a_callers_policy_cannot_redirect_it(system, user, origin, upstream):
    own = system.policy(port=upstream.port).replace("= a.test\n", "= a.test, b.test\n")
    own += f"[proxy]\nupstream = http://127.0.0.1:{upstream.port}\n"
    script = f"{CURL}; {CURL.replace('a.test', 'b.test')}"
    output = system.run(user, policy=own, script=script).check()
    assert output.startswith("hello 200") and output.endswith(" 403")
    assert keys_seen(origin) == [f"Bearer {KEY}"] and upstream.connections == 0


def test_each_user_has_the_systems_budget(system, user, root):
    system.set_policy(requests=1)
    own = system.policy(requests=99)
    runs = [system.run(who, "--session", "s", policy=own) for who in (user, user, root)]
    assert [run.stdout[-3:] for run in runs] == ["200", "429", "200"]


@pytest.mark.parametrize("line", ["methods = GET", "approve = yes", "bytes = 1M"])
def test_a_narrower_plan_is_not_silently_widened(system, user, line):
    own = system.policy().replace("[secret", f"{line}\n[secret")
    check_refused(system.run(user, policy=own), f"`{line.split()[0]}` of [grant api]")


def test_a_lower_budget_is_not_silently_ignored(system, user):
    check_refused(system.run(user, "--requests", "1"), "`requests` of [grant api]")


def test_only_the_systems_row_grants_it(system, user):
    check_refused(system.run(user, "--grant", "api", agent=()), "no secret to the row */*")


def test_the_two_vaults_stay_apart(system, user, origin):
    user.ctl("secret", "set", "api", input="my-own-key-12345").check()
    assert system.run(user, policy=system.policy(store="")).check() == "hello 200"
    assert keys_seen(origin) == ["Bearer my-own-key-12345"] and system.proxies == []

    mixed = system.policy().replace("secrets = api", "secrets = api, mine")
    mixed += "[secret mine]\nenv = MINE\nhosts = a.test\n"
    check_refused(system.run(user, policy=mixed), "system secret api and your own secret mine")

    own = system.policy()
    system.set_policy(store="")
    check_refused(system.run(user, policy=own), "lacks `store = system`")


def test_a_missing_key_refuses_the_run(system, user):
    subprocess.run([*system.enter, program("osaboxctl"), "secret", "--system", "rm", "api"])
    check_refused(system.run(user), "sudo osaboxctl secret --system set api")


def test_a_missing_service_refuses_the_run(system, user):
    system.socket = user.base / "absent.sock"
    check_refused(system.run(user), "absent.sock.proxy", "osabox-setup-helper")


def test_another_users_socket_is_not_believed(system, user):
    with contextlib.closing(Caller(system.uid + 1, system.uid + 1)) as other:
        system.socket = other.base / "their.sock"
        os.seteuid(other.uid)
        try:
            listener = listen(f"{system.socket}.proxy")
        finally:
            os.seteuid(0)
        with listener:
            check_refused(system.run(user), f"uid {other.uid} listens")
            with listener.accept()[0] as connection:
                assert connection.recv(100) == b""


def test_a_proxy_that_ends_early_is_reported(system, user):
    user.write_policy(system.policy())
    script = "echo started; read -r _; ! curl -s https://a.test/"
    options = {"env": {"OSABOX_SOCKET": system.socket}, "stdin": subprocess.PIPE}
    process = user.start(*AGENT, "-c", script, **options)
    assert process.stdout.readline() == b"started\n"
    system.proxies[0].kill()
    system.proxies[0].wait()
    assert "the proxy failed" in user.finish(process, "\n").stderr


def test_bad_greetings_are_refused(system):
    for greeting, words in [
        (b"\xff{" * 8, "does not understand"),
        (wire.frame(NAMES + NO_SESSION, GREETING, magic=wire.MAGIC + 1), "does not understand"),
        (wire.frame(NAMES + NO_SESSION + wire.u32(1), GREETING), "does not understand"),
        (wire.frame(NAMES + NO_SESSION + wire.u32(0, 0, 0, 0), PLAN), "does not understand"),
        (wire.frame(wire.text("{}"), ANSWER), "does not understand"),
        (wire.frame(NAMES + wire.u32(True) + wire.text("a\nb"), GREETING), "is not a name"),
        (wire.frame(b"", GREETING, length=65537), "no greeting"),
    ]:
        with system.connect(greeting) as channel:
            assert words in refusal(channel)
    assert system.log() == []


def test_only_the_sockets_of_a_sandbox_are_taken(system):
    with (
        socket.create_server(("127.0.0.1", 0)) as good,
        socket.socket(type=socket.SOCK_DGRAM) as queries,
        socket.socket() as idle,
        open(os.devnull) as file,
    ):
        whole = [good, good, good, queries]
        for passed in ([], whole[:3], [good] * 4, [good, good, idle, queries], [file] * 4, whole):
            with system.accept_offer() as channel:
                assert send_sockets(channel, passed) == (READY if passed == whole else FAILED)


@pytest.mark.slow("it waits for a timeout")
def test_silent_callers_are_bounded_and_dropped(system, user):
    with contextlib.ExitStack() as stack:
        for _ in range(127):
            stack.enter_context(system.accept_offer())
        silent = stack.enter_context(system.connect())
        assert "no greeting" in refusal(silent)
        system.proxies[-1].wait(WAIT_MAX)
        stack.enter_context(system.accept_offer())
        assert "128 runs" in refusal(stack.enter_context(system.connect()))
        assert system.run(user).check() == "hello 200"
    wait_until(lambda: None not in [proxy.poll() for proxy in system.proxies], "the proxies' end")


def test_a_flood_of_answers_harms_nobody(system, user):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as queries,
        system.accept_offer() as channel,
    ):
        assert send_sockets(channel, [listener] * 3 + [queries]) == READY
        held = os.listdir(f"/proc/{system.proxies[0].pid}/fd")
        for _ in range(200):
            for text in ('{"id": 1, "allow": true}', "[" * 60000):
                channel.sendall(wire.frame(wire.text(text), ANSWER))
        assert system.run(user).check() == "hello 200"
        assert os.listdir(f"/proc/{system.proxies[0].pid}/fd") == held
        wire.send(channel, wire.frame(wire.text("{}"), ANSWER), [listener.fileno()])
        assert system.proxies[0].wait(WAIT_MAX) == 0  # an answer comes with no descriptor


def find_tool(name):
    return shutil.which(name, path="/usr/sbin:/usr/bin") or pytest.skip(f"needs {name}")


def test_a_user_cannot_push_another_out_of_the_log_under_any_session(system, user, root, origin):
    system.set_policy(requests=1000)
    system.run(root, "--session", "other").check()
    script = f"curl -sS 'https://a.test/[1-150]{'x' * 8000}' >/dev/null"
    for number in range(8):
        system.run(user, "--session", f"s{number}", script=script).check()
    assert len(origin.requests) == 1201
    assert [line["uid"] for line in system.log() if line["session"] == "other"] == [0, 0]
    read = [*system.enter, program("osaboxctl"), "log", "--system", "--json", "--event=request"]
    assert len(subprocess.check_output(read).splitlines()) == 1201


def test_logrotate_keeps_the_logs_own_names(system, user):
    groups = system.top / "etc/group"
    groups.write_text(f"root:x:0:\nosabox-proxy:x:{system.uid}:\n")
    rule = system.top / "etc/osabox/logrotate"
    rule.write_text((TOP / "packaging/logrotate.conf").read_text())
    rule.chmod(0o644)
    rotate = [find_tool("logrotate"), "--force", "--state=/dev/null", "/etc/osabox/logrotate"]
    for _ in range(5):
        system.accept_offer().close()
        subprocess.run([*system.enter, *rotate], check=True)
    system.run(user).check()
    names = sorted(os.listdir(system.top / "var/log/osabox"))
    assert names == ["audit.jsonl", *(f"audit.jsonl.{age}" for age in range(1, 5)), "audit.share"]
    read = [*system.enter, program("osaboxctl"), "log", "--json"]
    shown = subprocess.check_output(read, env={"XDG_STATE_HOME": "/var/log"}, text=True)
    assert shown.count('"release"') == 5


def test_the_nftables_example_is_valid(root):
    check = [find_tool("nft"), "-c", "-f", TOP / "packaging/drop-metadata.nft"]
    root.call("unshare", "--net", *check).check()


def test_doctor_checks_the_systems_vault_for_root(system, root, user):
    def doctor(caller, *before):
        caller.write_policy(system.policy())
        return caller.call(*before, program("osaboxctl"), "doctor").stdout

    assert "Only root can check the system's" in doctor(user)
    assert "\nsecrets   ok" in doctor(root, *system.enter)
    root.call(*system.enter, program("osaboxctl"), "secret", "--system", "rm", "api").check()
    told = doctor(root, *system.enter)
    assert "\nsecrets   FAILED" in told and "osaboxctl secret --system set api" in told


def test_a_person_approves_for_the_systems_proxy(system, user, origin):
    system.set_policy(requests="50\napprove = person")
    user.write_policy(system.policy())
    script = f"{CURL} -d note; {CURL}"
    process = user.start(*AGENT, "-c", script, env={"OSABOX_SOCKET": system.socket})
    assert approvals.answer(user, "approve")["body"] == "note"
    approvals.answer(user, "deny")
    output = user.finish(process).stdout
    assert output.startswith("hello 200") and output.endswith(" 403")
    assert keys_seen(origin) == [f"Bearer {KEY}"]
    own = system.policy().replace("approve = person", "approve = yes")
    check_refused(system.run(user, policy=own), "`approve` of [grant api]")
