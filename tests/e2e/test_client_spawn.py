"""The Python client starts its own server, and pip installs it."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys

import pytest

from support import Caller, prefix, program, wait_until
from support.places import TOP
from support.sshd import UNPRIVILEGED, Sshd

sys.path.insert(0, str(prefix() / "lib/python3/dist-packages"))
import osabox  # noqa: E402

WHO = {"agent": "tester", "trust": "host"}
RECORDED = "echo $$ >>pids; exec osabox serve --stdio"

both = pytest.mark.parametrize("kind", ["threads", "asyncio"])


@pytest.fixture
def me():
    with contextlib.closing(Caller(os.geteuid(), os.getegid())) as made:
        made.job = WHO | {"workdir": made.work}
        made.place = {"env": made.env, "cwd": made.base}
        yield made


def pids(me):
    return [int(word) for word in (me.base / "pids").read_text().split()]


def unreaped(me):
    return [pid for pid in pids(me) if os.path.exists(f"/proc/{pid}")]


def run_and_stream(kind, job, *command, **options):
    async def work():
        async with osabox.AsyncClient.spawn(*command, **options) as box:
            run = await box.run("echo ran", **job)
            async with box.stream("echo streamed", **job) as stream:
                return run.stdout + b"".join([output.data async for output in stream])

    if kind == "asyncio":
        return asyncio.run(work())
    with osabox.Client.spawn(*command, **options) as box:
        run = box.run("echo ran", **job)
        with box.stream("echo streamed", **job) as stream:
            return run.stdout + b"".join(output.data for output in stream)


@both
def test_it_starts_osabox_by_default(me, kind):
    assert run_and_stream(kind, me.job, **me.place) == b"ran\nstreamed\n"


@both
def test_a_noisy_command_serves_and_is_reaped(me, kind):
    command = f"head -c 200000 /dev/zero >&2; {RECORDED}"
    assert run_and_stream(kind, me.job, command, **me.place) == b"ran\nstreamed\n"
    assert len(pids(me)) == 2 and unreaped(me) == []


def test_closing_ends_the_runs_and_the_server(me):
    with osabox.Client.spawn(RECORDED, **me.place) as box:
        call = box.start("touch started; sleep 600", **me.job)
        wait_until((me.work / "started").exists, "the command to start")
        assert unreaped(me)
    assert unreaped(me) == []
    assert '"outcome":"cancelled"' in (me.state / "audit.jsonl").read_text()
    with pytest.raises(osabox.Disconnected, match="client was closed"):
        call.result()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["/no/such/program"], "cannot start `/no/such/program`.*No such file"),
        (["osabox", "serve", "--stdio", "--bad"], "status 125. Its stderr:\nosabox: .*--bad"),
        (f"echo hm >&2; echo Welcome; {RECORDED}", "printed 'Welcome'.*stderr:\nhm$"),
        (["cat"], "printed '{.*no terminal"),
        (r"printf '\033[2J' >&2", r"status 0. Its stderr:\n\\x1b\[2J$"),
    ],
)
@both
def test_a_command_that_leads_to_no_server_is_explained(me, kind, command, message):
    with pytest.raises(osabox.Disconnected, match=message):
        run_and_stream(kind, me.job, command, **me.place)


def test_a_silent_command_is_ended(me):
    with pytest.raises(osabox.Disconnected, match="no answer in 0.1 s.*\nwaiting$"):
        command = "echo $$ >pids; echo waiting >&2; exec sleep 600"
        osabox.Client.spawn(command, timeout=0.1, **me.place)
    assert unreaped(me) == []


def test_the_death_of_the_server_is_explained(me):
    with osabox.Client.spawn(f"echo last words >&2; {RECORDED}", **me.place) as box:
        call = box.start("sleep 600", **me.job)
        os.kill(pids(me)[0], signal.SIGKILL)
        with pytest.raises(osabox.Disconnected, match="signal 9. Its stderr:\nlast words"):
            call.result()


@pytest.mark.slow("a real sshd")
@pytest.mark.not_sanitized("the time goes to other programs")
def test_through_ssh():
    ids = (UNPRIVILEGED.get("user", os.geteuid()), UNPRIVILEGED.get("group", os.getegid()))
    with contextlib.closing(Caller(*ids)) as far, contextlib.closing(Sshd(far.base)) as sshd:
        known = far.write(far.base / "known", "node " + (far.base / "host.pub").read_text())
        ssh = ["ssh", "-F", "/dev/null", "-p", str(sshd.port), "-i", far.base / "client"]
        ssh += ["-o", f"UserKnownHostsFile={known}", "-o", "HostKeyAlias=node"]
        ssh += ["-o", "IdentitiesOnly=yes", f"{sshd.login}@127.0.0.1"]
        serve = [*ssh, "env", *(f"{name}={value}" for name, value in far.env.items())]
        serve += [program("osabox"), "serve", "--stdio"]
        job, data = WHO | {"workdir": far.work}, bytes(range(256)) * 4000

        with osabox.Client.spawn(serve) as box:
            assert box.run("cat", stdin=data, **job).stdout == data
            box.start_session("dev", **job).write_file("/tmp/note", "kept")
            box.start("touch started; sleep 600", **job)
            wait_until((far.work / "started").exists, "the command to start")
        assert '"outcome":"cancelled"' in (far.state / "audit.jsonl").read_text()
        with osabox.Client.spawn(serve) as box, box.session("dev") as dev:
            assert dev.exec("cat /tmp/note").text == "kept"
        assert run_and_stream("asyncio", job, serve) == b"ran\nstreamed\n"
        with pytest.raises(osabox.Disconnected, match="(?s)status 127.*/no/osabox"):
            osabox.Client.spawn([*ssh, "/no/osabox", "serve", "--stdio"])


@pytest.mark.slow("pip builds a wheel")
@pytest.mark.not_sanitized("the time goes to other programs")
def test_pip_installs_it_offline(me):
    source, site = shutil.copytree(TOP / "clients/python", me.base / "source"), me.base / "site"
    install = ["install", "--no-index", "--no-build-isolation", "--target", site, source]
    me.call("python3", "-m", "pip", "--disable-pip-version-check", *install).check()
    script = """import importlib.metadata, os, osabox
with osabox.Client.spawn() as box:
    print(box.run("echo hi", agent="tester", trust="host", workdir=os.getcwd()).text, end="")
print(osabox.__file__)
print("osabox", importlib.metadata.version("osabox"))"""
    printed = me.call("python3", "-c", script, env={"PYTHONPATH": site}).check()
    assert printed == f"hi\n{site}/osabox/__init__.py\n" + me.osabox("--version").check()
    assert (site / "osabox/py.typed").exists()


@pytest.mark.slow("waits for a command that is slow to end")
@pytest.mark.not_sanitized("the time goes to sleep")
def test_closing_leaves_the_command_time_to_end(me):
    osabox.Client.spawn("osabox serve --stdio; sleep 2; touch ended", **me.place).close()
    assert (me.base / "ended").exists()


def test_a_stream_gets_the_server_that_the_client_got(me, monkeypatch):
    for name, value in me.env.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("WHICH", "first")
    monkeypatch.chdir(me.base)
    with osabox.Client.spawn(f"echo $WHICH >>seen; {RECORDED}", cwd=".") as box:
        monkeypatch.setenv("WHICH", "second")
        monkeypatch.chdir(me.work)
        box.stream("true", **me.job).result()
    assert (me.base / "seen").read_text() == "first\nfirst\n"


def test_a_missing_cwd_is_not_blamed_on_the_command(me):
    with pytest.raises(osabox.Disconnected, match="a `cwd` that you can enter"):
        osabox.Client.spawn("true", cwd=me.base / "absent")
