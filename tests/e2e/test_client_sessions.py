"""Sessions through the installed Python client, against `osabox serve`."""

import asyncio
import contextlib
import inspect
import os
import re
import signal
import sys
import urllib.request
from pathlib import Path

import pytest

from support import Caller, prefix, program, wait_until
from support.caller import WAIT_MAX
from support.helper import is_listening

sys.path.insert(0, str(prefix() / "lib/python3/dist-packages"))
import osabox  # noqa: E402

BYTES = bytes(range(256))
WAIT_MS = int(WAIT_MAX * 1000)
KEPT = 1 << 20
POLICY = """
[trust]
*/* = walled + ports
[level walled]
rung = 2
timeout = 60s
[grant ports]
publish = 8000
"""


class Blocking:
    """Lets a test written for Client drive AsyncClient, its sessions and its jobs."""

    def __init__(self, inner, runner):
        self._inner, self._runner = inner, runner

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if not callable(found):
            return found

        def call(*arguments, **options):
            value = found(*arguments, **options)
            if inspect.iscoroutine(value):
                value = self._runner.run(value)
            is_async = isinstance(value, osabox.AsyncClient | osabox.AsyncSession | osabox.AsyncJob)
            return Blocking(value, self._runner) if is_async else value

        return call

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *raised):
        return self.__aexit__(*raised)


@pytest.fixture
def me():
    """Whoever runs the tests, with a server, which admits nobody else."""
    with contextlib.closing(Caller(os.geteuid(), os.getegid())) as made:
        made.write_policy(POLICY)
        made.socket = made.base / "serve.sock"
        made.place = {"agent": "tester", "trust": "host", "workdir": made.work}
        made.spawn(program("osabox"), "serve", "--socket", made.socket, stderr=None)
        wait_until(lambda: is_listening(made.socket), "the server to listen")
        yield made


@pytest.fixture(params=["threads", "asyncio"])
def connect(request, me):
    if request.param == "threads":
        yield lambda: osabox.Client(me.socket)
    else:
        with asyncio.Runner() as runner:
            yield lambda: Blocking(osabox.AsyncClient(me.socket), runner)


@pytest.fixture
def box(connect):
    with connect() as client:
        yield client


@pytest.fixture
def dev(me, box):
    with box.start_session("dev", **me.place) as session:
        yield session


@contextlib.contextmanager
def raises(code, match=None):
    with pytest.raises(osabox.Error, match=match) as raised:
        yield
    assert raised.value.code == code


def read_until(job, text):
    seen = ""
    while text not in seen:
        piece = job.read(wait_ms=WAIT_MS)
        assert piece.data, seen
        seen += piece.text
    return seen


def test_a_session_keeps_its_sandbox_until_its_block_ends(me, box):
    with pytest.raises(KeyError), box.start_session("dev", **me.place, env={"A": "a"}) as dev:
        assert dev.exec("echo $A$B >/tmp/kept", env={"B": "b"}).ok
        assert dev.exec(["cat", "/tmp/kept"]).text == "ab\n"
        assert not box.run("cat /tmp/kept", **me.place, session="dev").ok
        assert [(each.session, each.id) for each in box.sessions()] == [("dev", dev.info.id)]
        raise KeyError
    assert box.sessions() == []
    with raises(osabox.Code.NO_SUCH_SESSION):
        dev.exec("true")
    with box.start_session("dev", **me.place) as again:
        assert not again.exec("cat /tmp/kept").ok
        again.stop()


def test_an_idle_session_says_why_it_ended(me, box):
    with box.start_session("dev", **me.place, idle_ms=100) as dev:
        assert dev.info.idle_ms == 100
        wait_until(lambda: not box.sessions(), "the session to end")
        with raises(osabox.Code.NO_SUCH_SESSION, "idle|unused"):
            dev.exec("true")


def test_exec_has_the_options_and_result_of_run(me, box, dev):
    (me.work / "below").mkdir()
    runs = []
    for run in dev.exec, lambda command, **options: box.run(command, **me.place, **options):
        assert run(["cat"], stdin=BYTES).stdout == BYTES
        assert run("pwd", chdir=Path("below")).text.endswith("/below\n")
        assert run("sleep 50", timeout_ms=50).outcome == "timeout"
        cut = run(r"seq 1000; printf 'abcdef\377' >&2; exit 3", max_output=4, keep_tail=5)
        assert (cut.exit_code, cut.truncated) == (3, True)
        assert (cut.stdout, cut.stdout_tail) == (b"1\n2\n", b"1000\n")
        assert (cut.stderr[:4], cut.stderr_tail) == (b"abcd", b"cdef\xff")
        runs.append(run("true", keep_tail=5))
    assert [(run.ok, run.stdout_tail) for run in runs] == [(True, b"")] * 2
    assert runs[0].raw.keys() == runs[1].raw.keys()
    assert runs[0].id and runs[1].id and runs[0].id != runs[1].id


def test_a_job_takes_input_and_waiting_leaves_its_output(dev):
    job = dev.spawn("cat; exit 3")
    assert (job.read().data, job.read().result) == (b"", None)
    with pytest.raises(TimeoutError):
        job.wait(timeout_ms=20)
    job.write(BYTES)
    job.write("ż")
    job.write(close=True)
    assert job.wait().exit_code == 3
    piece = job.read()
    assert (piece.data, piece.dropped, piece.result.id) == (BYTES + "ż".encode(), 0, job.id)
    assert (job.offset, job.read().data) == (258, b"")


def test_a_job_is_signalled_killed_or_timed_out(dev):
    job = dev.spawn("trap 'echo caught' USR1; echo ready; while :; do sleep 1; done")
    read_until(job, "ready")
    for name in signal.SIGUSR1, "USR1":
        job.kill(name)
        read_until(job, "caught")
    job.kill()
    assert job.wait().outcome == "cancelled"
    assert dev.spawn("sleep 50", timeout_ms=50).wait().outcome == "timeout"
    with raises(osabox.Code.REFUSED, "no job"):
        dev.job("absent").read()


def test_a_python_repl_lasts_through_a_reconnection(me, connect):
    with connect() as first:
        repl = first.start_session("dev", **me.place).spawn(["python3", "-q"], tty=True)
        read_until(repl, ">>> ")
        repl.write("import os; n = 6 * 7; print('se' + 'en')\n")
        read_until(repl, "seen")
        repl.write("print('mis' + 'sed')\n")
    with connect() as second, second.session("dev") as dev:
        repl = dev.job(repl.id, offset=repl.offset)
        assert "seen" not in read_until(repl, "missed")
        repl.resize(31, 97)
        repl.write("print(n, *os.get_terminal_size())\n")
        read_until(repl, "42 97 31")
        repl.write("import time; print('asl' + 'eep'); time.sleep(50)\n")
        read_until(repl, "asleep")
        repl.write("\x03")
        read_until(repl, "KeyboardInterrupt")
        repl.write("exit(n)\n")
        assert repl.wait(timeout_ms=WAIT_MS).exit_code == 42


def test_a_resize_has_happened_when_it_returns(dev):
    script = "import os\nwhile True: input(); print(os.get_terminal_size().lines, 'rows')"
    job = dev.spawn(["python3", "-c", script], tty=True)
    for rows in range(1, 101):
        job.resize(rows, 80)
        job.write("\n")
        assert read_until(job, "rows").split() == [str(rows), "rows"]


def test_a_late_reader_is_told_what_was_dropped(dev):
    job = dev.spawn(f"echo first; read _; head -c {2 * KEPT} /dev/zero; echo last")
    read_until(job, "first\n")
    job.write("\n")
    assert job.wait().ok
    piece = job.read()
    assert piece.dropped >= KEPT and piece.data.endswith(b"\0last\n")
    assert piece.dropped + len(piece.data) == 2 * KEPT + 5
    assert job.read().dropped == 0


def test_a_written_file_that_is_held_says_so(me, box):
    me.write_policy("[trust]\n*/* = a\n[level a]\nrung = 2\nhold = .envrc\n")
    with box.start_session("dev", **me.place) as dev:
        assert dev.write_file("plain", "x").held == []
        written = dev.write_file(".envrc", "x")
    assert written.held == [".envrc"] and f"osabox accept {written.id}" in written.message
    assert not (me.work / ".envrc").exists()


def test_reading_a_file_leaves_the_sessions_news_for_the_next_command(me, box):
    me.write_policy("[trust]\n*/* = a\n[level a]\nrung = 2\nhide = .env\n")
    with box.start_session("dev", **me.place) as dev:
        me.write(".env", "")
        me.write("plain", "x")
        assert dev.read_file("plain") == b"x"
        assert "rebuilt" in dev.exec("true").message


def test_files_are_bytes(me, dev):
    dev.write_file(Path("new/data"), BYTES * 4096, mode=0o640)
    assert (me.work / "new/data").stat().st_mode & 0o777 == 0o640
    assert dev.read_file("new/data") == BYTES * 4096
    assert dev.read_file("new/data", offset=254, length=3) == b"\xfe\xff\0"
    for content in "żółw", "":
        dev.write_file("/tmp/text", content)
        assert dev.exec("cat /tmp/text").text == content
        assert dev.read_file("/tmp/text") == content.encode()
    with raises(osabox.Code.FILE_FAILED, "absent"):
        dev.read_file("absent")


def test_a_published_port_reaches_a_job(box, dev):
    dev.write_file("index.html", "hello")
    read_until(dev.spawn("python3 -u -m http.server 8000"), "Serving")
    port = dev.publish(8000)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}", timeout=WAIT_MAX) as page:
        assert page.read() == b"hello"
    (info,) = box.sessions()
    assert (info.jobs, info.published) == (1, [{"port": 8000, "host_port": port}])
    with raises(osabox.Code.REFUSED, "publish"):
        dev.publish(8001)


def test_exec_is_streamed_and_cancelled(me):
    with osabox.Client(me.socket) as box, box.start_session("dev", **me.place) as dev:
        call = dev.start("echo kept >/tmp/new; mv /tmp/new /tmp/file; sleep 50")
        with dev.stream("until cat /tmp/file 2>/dev/null; do sleep 0.02; done") as stream:
            assert next(stream).text == "kept\n"
            assert stream.result().ok
        call.cancel()
        assert call.result(WAIT_MAX).outcome == "cancelled"


def test_asyncio_streams_and_a_cancelled_read_loses_nothing(me):
    async def main():
        async with (
            osabox.AsyncClient(me.socket) as box,
            await box.start_session("dev", **me.place) as dev,
        ):
            job = await dev.spawn("tee /tmp/file")
            for waiting in job.read(wait_ms=WAIT_MS), job.wait():
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(waiting, 0.05)
            await job.write("kept", close=True)
            assert (await job.wait()).ok
            assert (await job.read()).text == "kept"
            async with dev.stream("cat /tmp/file") as stream:
                assert [piece.text async for piece in stream] == ["kept"]

    asyncio.run(main())


def test_the_example_in_the_manual(me, capsys):
    page = (Path(__file__).parents[2] / "docs/gateway.md").read_text()
    example = re.search(r"## Sessions\n.*?```python\n(.*?)```", page, re.DOTALL)[1]
    with osabox.Client(me.socket) as box:
        exec(example, {"box": box, "work": me.work})
    assert re.match(
        r"Serving.*\nhello\nhttp://127.0.0.1:\d+\n$", capsys.readouterr().out, re.DOTALL
    )


def test_changes_are_listed_undone_and_accepted(me, box):
    me.write_policy("[trust]\n*/* = a\n[level a]\nrung = 1\nhold = .envrc\n")
    run = box.run("echo 1 >one; echo planted >.envrc", snapshot=True, **me.place)
    assert ("one" in run.changes.added, run.held) == (True, [".envrc"])
    review = box.changes(run.id, diff=True, held=True)
    assert review.held == [".envrc"] and review.diff.endswith(b"\n+planted\n")
    assert box.accept(run.id, paths=[me.work / ".envrc"]).added == [".envrc"]
    with pytest.raises(TypeError, match="list"):
        box.undo(run.id, paths="one")
    assert box.undo(run.id, paths=["one"]).deleted == ["one"]
    with box.start_session("dev", snapshot=True, **me.place) as dev:
        dev.exec("echo 2 >two")
        assert dev.changes().added == ["two"]
        assert dev.undo().conflicts == []
    assert os.listdir(me.work) == [".envrc"]
