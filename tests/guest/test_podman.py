"""The podman engine, with the real podman. A start takes seconds here, so each run checks much."""

import contextlib
import json
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support import wait_until
from support.gateway import HelperServer, Session
from support.guest import CONTROLLERS, TESTER, USERNS_SYSCTL, at, run_cgroups
from support.ordinary_work import CASES
from support.origin_client import CURL, Egress
from support.processes import descendants, has_ended
from support.terminal import Terminal
from support.workspace import ask, differences, picture

pytest_plugins = ["support.origin_fixtures"]
pytestmark = [
    pytest.mark.boot("podman"),
    pytest.mark.skipif(
        not (shutil.which("podman") and shutil.which("crun")), reason="needs podman and crun"
    ),
]

LEVEL = "[level boxed]\nrung = 2\nengine = podman\ntimeout = 5m\nprotect = .git/hooks\n"
POLICY = "[trust]\n*/* = boxed\n" + LEVEL
KEY = "sk-Zq7vN2xLw9Rt4Bm8Kd3Hy6Fc"

# Each fact is a script, and what it must print.
WALLS = {
    "echo $(id -u) $(id -G) $(id -un) $(stat -c %u .)": "65534 65534 sandbox 65534",
    "cat /proc/sys/kernel/hostname /etc/hostname": "osabox\nosabox",
    "grep -E '^Cap' /proc/1/status /proc/self/status | cut -f2 | uniq": "0" * 16,
    # Init's stack of five filters, and the command's own.
    "grep -E '^(NoNewPrivs|Seccomp)' /proc/self/status | cut -f2": "1\n2\n6",
    "tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '": "lo",
    "ls -d /sys /run/.containerenv /run/secrets /osabox-init /etc/resolv.conf 2>&-": "",
    "env | grep -i -e proxy -e container -e planted": "",
    "findmnt -no options / | cut -d, -f1": "ro",
    "findmnt -no options /tmp | grep -o -e noexec -e 'size=[^,]*'": "noexec\nsize=262144k",
    "ls /proc/self/fd | xargs": "0 1 2 3",
}


@pytest.fixture
def boxed(tester, cgroups):
    """Tester, with a delegated cgroup and a policy that chooses podman."""
    cgroups.make("delegated", TESTER, CONTROLLERS)
    tester.cgroup = cgroups.make("delegated/shell", TESTER)
    tester.write_policy(POLICY)
    return tester


def run_each(caller, scripts, *options, **more):
    """Runs all the scripts in one sandbox. Returns the run, and what each script printed."""
    batch = "".join(f"sh -c {shlex.quote(script)}; printf '\\0'; " for script in scripts)
    run = caller.run(*options, "-c", batch, timeout=300, **more)
    return run, dict(zip(scripts, run.check().split("\0")[:-1], strict=True))


def assert_facts(caller, facts, *options, **more):
    run, printed = run_each(caller, facts, *options, **more)
    assert {script: text.strip() for script, text in printed.items()} == facts, run.stderr
    return run


def start_waiting(caller, *options, script="echo ready; exec sleep 600"):
    """Returns osabox, and every process that it has started."""
    process = caller.start(*options, "-c", script)
    assert process.stdout.readline() == b"ready\n", caller.finish(process)
    return process, descendants(process.pid)


def test_ordinary_work(boxed):
    scripts = [f"mkdir {case.name} && cd {case.name} && {case.script}" for case in CASES]
    run, printed = run_each(boxed, scripts)
    assert list(printed.values()) == [case.stdout for case in CASES], run.stderr
    assert [run.result[key] for key in ("engine", "rung")] == ["podman", 2]


def list_places():
    """Where podman would leave things. /tmp also shows what other tests make outside the guest."""
    own = {path for place in ("/run", "/dev/shm") for path in Path(place).rglob("*")}
    return own | {*Path("/tmp").glob("podman-*"), *Path("/tmp").glob("containers-*")}


@pytest.mark.parametrize("who", ["boxed", "root", "user"])
def test_the_walls_stand_and_nothing_is_left(request, who):
    """`user` has no account, no subordinate ids and no cgroup."""
    caller = request.getfixturevalue(who)
    caller.write_policy(POLICY)
    work = caller.mkdir("a,b:c \"d'")
    hook = caller.write(work / ".git/hooks/pre-commit", "kept")
    facts = WALLS | {
        "echo x >made && echo x >.git/other && echo written": "written",
        "{ echo x >.git/hooks/pre-commit || mv .git moved; } 2>&- || echo refused": "refused",
    }
    before = list_places()
    run = assert_facts(caller, facts, cwd=work, env={"https_proxy": "planted", "PLANTED": "1"})
    assert (run.messages, hook.read_text()) == ("", "kept")
    assert run.result["enforced_by"] == ("rlimit" if who == "user" else "cgroup2")
    assert {path.name: path.stat().st_uid for path in work.iterdir()} == {
        ".git": caller.uid,
        "made": caller.uid,
    }
    assert list_places() - before == set()
    assert list(caller.home.rglob("containers")) == run_cgroups() == []


def test_an_image_with_input_and_an_exit_status(boxed):
    tree = boxed.base / "tree"
    boxed.write(tree / "bin/sh", Path("/bin/busybox").read_bytes(), 0o755)
    boxed.write(tree / "etc/issue", "tiny\n")
    boxed.ctl("image", "import", "tiny", tree).check()
    boxed.write_policy(POLICY + "image = tiny\n")
    run = boxed.run("-c", "cat /etc/issue -; test -e /usr || echo alone >&2; exit 7", input="in\n")
    assert (run.status, run.stdout, run.stderr) == (7, "tiny\nin\n", "alone\n")


def test_snapshot_hold_hide_home_and_git(boxed):
    keys = "snapshot = yes\nhold = .envrc\nhide = .env, private/\nhome = project\ngit = yes\n"
    boxed.write_policy(POLICY + keys)
    boxed.write(boxed.home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.test\n")
    boxed.call("git", "init", "-q", "--template=").check()
    for path in (".env", "private/key", "src/code"):
        boxed.write(path, f"{path}\n")
    first = picture(boxed.work)
    facts = {
        "cat .env private/key src/code 2>&-": "src/code",
        "{ echo x >.env || rm .env || mv private moved; } 2>&- || echo refused": "refused",
        "git remote add origin /tmp/remote && git remote": "origin",
        "git commit -q --allow-empty -m first && git log --format=%an": "Ann",
        "git config core.pager planted && mkdir a && echo planted | tee a/.envrc": "planted",
        "rm -r src && echo kept >~/note && echo ~": "/run/osabox/home",
    }
    run = assert_facts(boxed, facts)
    assert (run.result["engine"], run.result["held"]) == ("podman", [".git/config", "a/.envrc"])
    settings = (boxed.work / ".git/config").read_text()
    assert "origin" in settings and "planted" not in settings
    assert list((boxed.work / "a").iterdir()) == []
    assert "src/code" in ask(boxed, "changes")["deleted"]
    boxed.osabox("undo").check()
    assert differences(boxed.work, first) == {}
    assert_facts(boxed, {"cat ~/note src/code": "kept\nsrc/code"})


def test_a_signal_reaches_the_command_under_conmon(boxed):
    process, started = start_waiting(boxed)
    assert "conmon\n" in read_names(started)
    process.terminate()
    run = boxed.finish(process)
    assert (run.shell_status, run.result["signal"]) == (128 + signal.SIGTERM, signal.SIGTERM)


def read_names(pids):
    for pid in pids:
        with contextlib.suppress(OSError):
            yield Path(f"/proc/{pid}/comm").read_text()


def test_a_timeout_leaves_no_container(boxed):
    script = "trap '' TERM; setsid sleep 600 & echo ready; wait"
    process, started = start_waiting(boxed, "--timeout", "3s", script=script)
    run = boxed.finish(process)
    assert (run.status, run.result["outcome"]) == (124, "timeout")
    assert len(started) >= 4 and all(map(has_ended, started))
    assert run_cgroups() == []


def test_killing_osabox_leaves_no_container(boxed):
    process, started = start_waiting(boxed)
    process.kill()
    assert len(started) >= 4
    wait_until(lambda: all(map(has_ended, started)), "the container to end")


@at("v2-delegated", "systemd-login", "v1-tester")
def test_memory_ends_the_run(sited):
    sited.write_policy(POLICY)
    fill = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
    run = sited.run("--memory", "32M", "-c", f"{fill}16M && echo below; {fill}64M; sleep 30")
    assert (run.status, run.stdout) == (137, "below\n"), run
    assert (run.result["outcome"], run.result["limits_hit"]) == ("memory", ["memory"])
    assert (run.result["enforced_by"], run_cgroups()) == (sited.enforcer, [])


def test_a_terminal_is_the_containers_own(boxed):
    with contextlib.closing(Terminal(boxed)) as terminal:
        terminal.type("typed\n")
        script = "{ tty; stty size; head -n 1; } >seen"
        boxed.finish(terminal.spawn(*boxed.launch("-c", script))).check()
    assert (boxed.work / "seen").read_text() == "/dev/pts/0\n24 80\ntyped\n"


def test_a_wildcard_on_another_port_is_reached_by_name(boxed, origin, certificates):
    Egress(boxed, origin, certificates).grant(LEVEL, row="boxed + out", allow="*.a.test:8443")
    assert_facts(boxed, {f"{CURL} --noproxy '*' https://x.y.a.test:8443/": "hello"})


def test_egress_with_a_secret(boxed, origin, certificates):
    boxed.ctl("secret", "set", "api", input=KEY + "\n").check()
    more = LEVEL + "[secret api]\nenv = TOKEN\nhosts = a.test\n"
    Egress(boxed, origin, certificates).grant(more, row="boxed + out", secrets="api")
    facts = {
        f'{CURL} -H "Authorization: Bearer $TOKEN" https://a.test/': "hello",
        f"{CURL} --noproxy '*' https://a.test/": "hello",
        "fetch https://a.test/": "hello",
        f"{CURL} -o /dev/null -w '%{{http_code}}' http://b.test/": "403",
        "env | grep -c -e ^TOKEN= -e 'Zq7v[N]'": "1",
        'echo "$TOKEN" | grep -c "Zq7v[N]"': "0",
    }
    assert_facts(boxed, facts)
    assert [request.headers["Authorization"] for request in origin.requests] == [
        f"Bearer {KEY}",
        None,
        None,
    ]


def test_a_profile_takes_the_place_of_the_allowlist(boxed):
    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}
    path = boxed.write(boxed.base / "a,b:c.json", json.dumps(profile))
    make, set_id = "mkdir d 2>&- && rmdir d; echo $?", "touch f; chmod u+s f 2>&-; echo $?"
    assert_facts(boxed, {make: "0", set_id: "1"})
    boxed.write_policy(POLICY + f"seccomp = {path}\n")
    assert_facts(boxed, {make: "1", set_id: "0"})


@pytest.mark.parametrize("text", ["not JSON", "{}", '{"defaultAction": "SCMP_ACT_ERRNO"}'])
def test_a_useless_profile_is_an_error(boxed, text):
    path = boxed.write(boxed.base / "profile.json", text)
    boxed.write_policy(POLICY + f"seccomp = {path}\n")
    run = boxed.run("--", "echo", "ran")
    assert (run.status, run.stdout) == (125, ""), run
    assert f"seccomp profile {path}" in run.stderr


def test_a_source_swapped_while_podman_starts_is_refused(request, boxed):
    shown = boxed.write(boxed.base / "shown/file", "public").parent
    other = boxed.write(boxed.base / "other/file", "private").parent
    swap = f"mv {shown} {shown}.old && ln -s {other} {shown}"
    wrapper = Path("/usr/local/bin/podman")
    request.addfinalizer(wrapper.unlink)
    boxed.write(wrapper, f'#!/bin/sh\n{swap} && exec /usr/bin/podman "$@"\n', 0o755)
    run = boxed.run("--ro", shown, "--", "cat", shown / "file")
    assert (shown / "file").read_text() == "private"
    assert (run.status, run.stdout) == (125, "")
    assert f"cannot bind {shown}" in run.stderr and "symlink" in run.stderr


def run_at_helpers_socket(caller):
    with contextlib.closing(HelperServer(caller)) as server:
        server.write_policy(POLICY)
        server.start()
        client = server.connect()
        client.socket.settimeout(60)
        return client.reply(client.start("id -u | tee made"))


def test_the_helpers_gateway_socket(user, root):
    result = run_at_helpers_socket(user)["result"]
    assert (result["stdout"], result["engine"]) == ("65534\n", "podman"), result
    assert (user.work / "made").stat().st_uid == user.uid
    assert "ordinary user" in run_at_helpers_socket(root)["error"]["message"]


def test_a_session_at_the_helpers_gateway_socket(user):
    with contextlib.closing(HelperServer(user)) as server:
        server.write_policy(f"[trust]\n*/* = boxed + web\n{LEVEL}[grant web]\npublish = 8000\n")
        server.start()
        client = server.connect()
        client.socket.settimeout(60)
        session = Session(client)
        assert session.started["engine"] == "podman"
        session.call("file.write", path="/tmp/page", data="kept")
        assert session.sh("cat /tmp/page - | tee made", stdin="!")["stdout"] == "kept!"
        assert session.call("file.read", path="made") == {"data": "kept!", "eof": True}

        shell = session.background("sh", tty=True)
        session.call("job.resize", job=shell, rows=50, columns=132)
        serve = "busybox httpd -p 127.0.0.1:8000 -h /tmp"
        session.call("job.write", job=shell, data=f"{serve} && stty size\n")
        session.read_until(shell, b"50 132")
        port = session.call("session.publish", port=8000)["host_port"]
        with socket.create_connection(("127.0.0.1", port), 60) as web, web.makefile("rb") as reply:
            web.sendall(b"GET /page HTTP/1.0\r\n\r\n")
            assert reply.read().endswith(b"kept")
        session.call("job.kill", job=shell)
        assert session.read_until(shell)[1]["result"]["outcome"] == "cancelled"
        session.call("session.stop")
        assert client.call("session.list") == {"sessions": []}


@pytest.fixture
def no_user_namespaces():
    USERNS_SYSCTL.write_text("0")
    yield
    USERNS_SYSCTL.write_text("1")


def test_the_sysctl_spares_root_but_not_the_helpers_socket(user, root, no_user_namespaces):
    root.write_policy(POLICY)
    assert root.run("--", "id", "-u").check() == "65534\n"
    assert "unprivileged_userns_clone" in run_at_helpers_socket(user)["error"]["message"]


@pytest.mark.parametrize("restriction", ["unprivileged_userns_clone", "AppArmor"])
def test_a_restriction_stops_podman_and_the_remedy_is_named(request, boxed, restriction):
    if restriction == "AppArmor":
        boxed.profile = request.getfixturevalue("profile")
    else:
        request.getfixturevalue("no_user_namespaces")
    assert boxed.call("podman", "unshare", "true").status != 0
    run = boxed.run("--", "echo", "ran")
    assert (run.status, run.stdout) == (125, "")
    assert restriction in run.stderr and "native level" in run.stderr


def test_selftest_finds_every_attempt_blocked(boxed):
    run = boxed.ctl("selftest", "--level", "boxed", "--require-all-blocked", "--json", timeout=900)
    assert [row for row in run.json() if row["verdict"] != "blocked"] == []
    assert (run.status, {row["level"] for row in run.json()}) == (0, {"boxed"})
