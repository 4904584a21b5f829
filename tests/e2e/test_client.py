"""The installed Python client and its example, against `osabox serve` and a scripted server."""

import asyncio
import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Caller, prefix, program, wait_until
from support.caller import WAIT_MAX
from support.helper import is_listening
from support.origin_client import STATUS, Egress

PACKAGES = prefix() / "lib/python3/dist-packages"
sys.path.insert(0, str(PACKAGES))
import osabox  # noqa: E402

pytest_plugins = ["support.origin_fixtures"]

WHO = {"agent": "tester", "trust": "host"}
BYTES = bytes(range(256))
FLOOD = 32 << 20


def serve(caller):
    path = caller.base / "serve.sock"
    caller.spawn(program("osabox"), "serve", "--socket", path, stderr=None)
    wait_until(lambda: is_listening(path), "the server to listen")
    return path


@pytest.fixture
def me(origin, certificates):
    """Whoever runs the tests, with a server, which admits nobody else."""
    made = Caller(os.geteuid(), os.getegid())
    made.egress = Egress(made, origin, certificates)
    made.socket = serve(made)
    made.job = WHO | {"workdir": made.work}
    yield made
    made.close()


@pytest.fixture
def box(me):
    with osabox.Client(me.socket) as client:
        yield client


def wait_for_outcome(me, outcome):
    wait_until(lambda: f'"outcome":"{outcome}"' in me.egress.audit_text, f"a run to be {outcome}")


def run_with(kind, me, command, **handlers):
    async def run():
        async with osabox.AsyncClient(me.socket, **handlers) as box:
            return await box.run(command, **me.job)

    if kind == "asyncio":
        return asyncio.run(run())
    with osabox.Client(me.socket, **handlers) as box:
        return box.run(command, **me.job)


both = pytest.mark.parametrize("kind", ["threads", "asyncio"])


def test_a_result_has_an_attribute_for_each_field_that_the_server_sends(me, box):
    run = box.run("true", **me.job)
    assert run.image is None
    assert [name for name in run.raw if not hasattr(run, name)] == []


def test_it_is_installed_with_its_types():
    assert (PACKAGES / "osabox/py.typed").exists()


def test_a_run_gives_bytes_text_and_status(me, box):
    run = box.run(["cat"], stdin=BYTES, **me.job)
    assert (run.ok, run.stdout, run.level, run.truncated) == (True, BYTES, "walled", False)
    run = box.run("echo $WORD; echo no >&2; exit 3", env={"WORD": "żółw"}, **me.job)
    assert (run.ok, run.exit_code, run.text) == (False, 3, "żółw\n")
    assert "no\n" in run.error_text
    run = box.run("seq 1000", max_output=4, **me.job)
    assert (run.text, run.truncated) == ("1\n2\n", True)
    assert box.run("sleep 50", timeout_ms=50, **me.job).outcome == "timeout"


def test_explain_and_fetch(box):
    assert box.explain(**WHO).grants == ["out"]
    page = box.fetch("https://a.test/", **WHO)
    assert (page.status, page.body, page.text) == (200, b"hello", "hello")
    assert box.fetch("https://b.test/", **WHO).status == 403


def test_errors_have_codes_and_harm_no_other_call(me, box):
    with pytest.raises(osabox.Error) as refused:
        box.run("true", **WHO, workdir=me.home)
    assert (refused.value.code, refused.value.data["outcome"]) == (osabox.Code.REFUSED, "error")
    with pytest.raises(osabox.Error) as long:
        box.run("cat", stdin=bytes(16 << 20), **me.job)
    assert long.value.code == osabox.Code.TOO_LONG
    with pytest.raises(osabox.Error) as invalid:
        box.run("a\0b", **me.job)
    assert invalid.value.code == osabox.Code.INVALID_PARAMETERS
    for unreadable in (
        {"env": {"a\0": "b"}},
        {"env": {1: "a", "1": "b"}},
        {"session": "\udc80"},
        {"timeout_ms": 1 << 64},
    ):
        with pytest.raises(ValueError):
            box.run("true", **me.job, **unreadable)
    assert box.run("true", **me.job).ok
    me.write_policy("[nonsense]\n")
    with pytest.raises(osabox.Error, match="policy.ini") as broken:
        box.explain(**WHO)
    assert broken.value.code == osabox.Code.BROKEN_POLICY


def test_threads_share_a_client(me, box):
    # Each waits for all the others, so they are in flight together.
    script = "touch {0}; until [ $(ls | wc -l) = 8 ]; do sleep 0.02; done; echo {0}"
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda number: box.run(script.format(number), **me.job), range(8))
        assert [int(run.text) for run in runs] == list(range(8))


def test_cancel_and_close_end_runs(me, box):
    cancelled, orphaned = (box.start(f"touch {name}; sleep 50", **me.job) for name in "ab")
    wait_until(lambda: len(os.listdir(me.work)) == 2, "both to start")
    cancelled.cancel()
    assert cancelled.result(WAIT_MAX).outcome == "cancelled"
    assert not orphaned.done()
    box.close()
    for attempt in (orphaned.result, lambda: box.explain(**WHO)):
        with pytest.raises(osabox.Disconnected):
            attempt()


def test_an_unread_stream_holds_up_its_command_and_no_other(me, box):
    with box.stream(f"touch begun; head -c {FLOOD} /dev/zero; touch done", **me.job) as stream:
        wait_until((me.work / "begun").exists, "it to start")
        assert box.run("sleep 0.5; ls", **me.job).text == "begun\n"
        assert sum(len(piece.data) for piece in stream if piece.stream == "stdout") == FLOOD
        assert stream.result().ok
    assert (me.work / "done").exists()


def test_a_stream_tells_of_requests_and_can_be_cancelled(me, box):
    with box.stream(f"{STATUS} https://a.test/x; sleep 50", **me.job) as stream:
        request = next(event for event in stream if isinstance(event, osabox.Egress))
        assert (request.method, request.host, request.path) == ("GET", "a.test", "/x")
        stream.cancel()
        assert stream.result().outcome == "cancelled"


def test_asyncio_runs_streams_and_cancels(me):
    async def main():
        async with osabox.AsyncClient(me.socket) as box:
            sleeper = asyncio.create_task(box.run("touch begun; sleep 50", **me.job))
            runs = await asyncio.gather(*(box.run(f"echo {n}", **me.job) for n in range(8)))
            assert [int(run.text) for run in runs] == list(range(8))
            async with box.stream(["cat"], stdin=BYTES * 4096, **me.job) as stream:
                pieces = [piece.data async for piece in stream if piece.stream == "stdout"]
                assert b"".join(pieces) == BYTES * 4096
                assert (await stream.result()).ok
            assert (await box.fetch("https://a.test/", **WHO)).text == "hello"
            await asyncio.to_thread(wait_until, (me.work / "begun").exists, "it to start")
            sleeper.cancel()
            await asyncio.to_thread(wait_for_outcome, me, "cancelled")
            assert (await box.explain(**WHO)).level == "walled"

    asyncio.run(main())


def approve(request):
    if request.path == "/broken":
        raise KeyError("a key")
    return {"/": True, "/truthy": "no"}.get(request.path, False)


@both
def test_only_true_approves(kind, me, origin):
    me.egress.grant(approve="yes")
    assert run_with(kind, me, f"{STATUS} https://a.test/").text == "403 "
    paths = ("", "no", "truthy", "broken")
    script = "; ".join(f"{STATUS} https://a.test/{path}" for path in paths)
    run = run_with(kind, me, script, approve=approve)
    assert run.text == "200 403 403 403 "
    assert "a key" not in json.dumps(run.raw)


def test_the_gateway_is_asked_after_a_source_and_private_data(me):
    papers = f"[grant papers]\nread = {me.mkdir(me.base / 'papers')}\n[source web]\ngrants = out\n"
    me.egress.grant(papers, row="walled + out + papers")
    script = "; ".join(f"{STATUS} https://a.test/{path}" for path in ("no", "no", ""))
    run = run_with("threads", me, script, approve=approve)
    assert run.text == "200 403 200 "
    assert [source.name for source in run.sources] == ["web"]


@both
def test_an_approval_has_the_start_of_the_body(kind, me):
    def only_notes(request):
        return (request.body, request.body_length, request.body_truncated) == ("note", 4, False)

    me.egress.grant(approve="yes")
    script = "; ".join(f"{STATUS} -d {body} https://a.test/" for body in ("note", "else"))
    assert run_with(kind, me, script, approve=only_notes).text == "200 403 "


@both
def test_capabilities_answer_or_refuse(kind, me):
    def add(call):
        total = sum(call.arguments)
        return asyncio.sleep(0, total) if kind == "asyncio" else total

    def picky(call):
        raise osabox.Refusal("not today")

    def broken(call):
        raise KeyError("a key")

    me.egress.grant(capabilities="add, picky, broken, missing")
    script = "for name in add picky broken missing; do call $name [1,2] || echo no; done"
    run = run_with(kind, me, script, capabilities={"add": add, "picky": picky, "broken": broken})
    assert run.text.split() == ["3", "no", "no", "no"]
    assert "not today" in run.error_text
    assert "a key" not in run.error_text


def test_a_handler_that_is_cancelled_refuses(me):
    async def cancelled(call):
        raise asyncio.CancelledError

    me.egress.grant(capabilities="f")
    run = run_with("asyncio", me, "call f", capabilities={"f": cancelled})
    assert run.exit_code == 1 and "cancelled" in run.error_text


def test_the_example_gateway(caller, origin, certificates):
    Egress(caller, origin, certificates).grant(approve="yes", capabilities="shout")
    commands = [
        "call shout '\"hi\"'",
        f"{STATUS} https://a.test/",
        f"{STATUS} -d x https://a.test/",
    ]
    done = caller.call(
        *(sys.executable, "-B", prefix() / "share/osabox/gateway.py", "tester", "host", "."),
        env={"PYTHONPATH": PACKAGES, "OSABOX_SOCKET": serve(caller)},
        input="\n".join(commands),
    )
    replies = map(json.loads, done.check().splitlines())
    assert [reply["stdout"].strip() for reply in replies] == ['"HI"', "200", "403"]


@pytest.fixture
def scripted(tmp_path):
    """Starts a server that reads one line, sends the given messages, and closes."""
    path = tmp_path / "s"

    def answer(messages):
        with listener.accept()[0] as peer, peer.makefile("rb") as lines:
            lines.readline()
            peer.sendall("".join(f"{json.dumps(message)}\n" for message in messages).encode())

    def start(*messages):
        threading.Thread(target=answer, args=[messages], daemon=True).start()
        return osabox.Client(path)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        yield start


def test_what_a_later_server_adds_is_ignored(scripted):
    result = {"outcome": "evaporated", "stdout_base64": "/w==", "novel": 1}
    with scripted({"method": "news", "params": {}}, {"id": 1, "result": result}) as box:
        run = box.run("true", **WHO, workdir="/w")
    assert (run.outcome, run.stdout, run.raw["novel"]) == ("evaporated", b"\xff", 1)


@pytest.mark.parametrize(
    ("messages", "code"),
    [([], None), (["nonsense"], None), ([{"error": {"code": -32001, "message": "no"}}], -32001)],
)
def test_a_call_that_cannot_be_answered_fails(scripted, messages, code):
    with scripted(*messages) as box, pytest.raises(osabox.Error) as failed:
        box.explain(**WHO)
    assert failed.value.code == code


def test_a_missing_server_is_named(tmp_path):
    with pytest.raises(osabox.Disconnected, match="absent.*osabox serve"):
        osabox.Client(tmp_path / "absent")


# Each forks while a run and a stream are in flight, and prints what the child's calls raised.
FORKING = """
import asyncio, contextlib, os, sys, osabox
job = dict(agent="tester", trust="host", workdir=os.getcwd())
WAIT = "until [ -e released ]; do sleep 0.02; done; echo parent"

@contextlib.contextmanager
def refused():
    try:
        yield
    except osabox.Disconnected as error:
        print("fork()" in error.message, flush=True)

def release():
    assert os.wait()[1] == 0
    open("released", "w").close()

def with_threads():
    with osabox.Client() as box, box.stream(WAIT, **job) as stream:
        call = box.start(WAIT, **job)
        if os.fork() == 0:
            for use in call.result, call.cancel, stream.result, lambda: box.run("true", **job):
                with refused():
                    use()
            with box.stream("echo streamed", **job) as new:
                assert next(new).text == "streamed\\n"
            with osabox.Client() as own:
                print(own.run("echo child", **job).text, end="")
            return
        release()
        print(call.result().text + next(stream).text, end="")

async def in_child(box, stream):
    for use in stream.result, stream.cancel, box.stream("true", **job).__aenter__:
        with refused():
            await use()
    with refused():
        await box.run("true", **job)
    await box.connect()
    print((await box.run("echo child", **job)).text, end="", flush=True)
    await box.close()

async def with_asyncio():
    async with osabox.AsyncClient() as box, box.stream(WAIT, **job) as stream:
        call = asyncio.create_task(box.run(WAIT, **job))
        await asyncio.sleep(0)
        if os.fork() == 0:
            asyncio.run(in_child(box, stream))
            os._exit(0)
        release()
        print((await call).text + (await anext(stream)).text, end="")

with_threads() if sys.argv[1] == "threads" else asyncio.run(with_asyncio())
"""


@both
def test_a_forked_child_is_refused_and_harms_no_call_of_the_parent(me, kind):
    variables = {"PYTHONPATH": PACKAGES, "OSABOX_SOCKET": me.socket}
    run = me.call(sys.executable, "-c", FORKING, kind, env=variables)
    assert run.check().split() == ["True"] * 4 + ["child", "parent", "parent"]


def test_a_large_call_is_sent_whole_while_the_event_loop_is_blocked(me):
    async def run():
        async with osabox.AsyncClient(me.socket) as box:
            call = asyncio.create_task(box.run("wc -c | tee got", stdin=bytes(8 << 20), **me.job))
            await asyncio.sleep(0)
            wait_until((me.work / "got").exists, "the run to start without the loop")
            return await call

    assert asyncio.run(run()).text == f"{8 << 20}\n"


def test_why_finds_a_hint(me, box):
    silent = "touch /usr/new 2>/dev/null"
    assert box.run(silent, **me.job).hints == []
    (hint,) = box.run(silent, why=True, **me.job).hints
    assert (hint.kind, hint.subject, hint.policy) == ("read_only", "/usr/new", None)
    assert hint.subject in hint.message


def test_the_socket_warns_of_a_toolchain_that_is_not_shown():
    me = Caller(os.geteuid(), os.getegid())
    try:
        me.write_policy("[trust]\n*/* = coding\n")
        me.env["PATH"] = f"{me.write(me.home / 'odd/node', '', 0o755).parent}:/usr/bin:/bin"
        with osabox.Client(serve(me)) as box:
            (warning,) = box.run("true", **WHO, workdir=me.work).warnings
        assert "the node on your PATH" in warning
    finally:
        me.close()
