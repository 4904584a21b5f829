"""Trust that follows the input: marks, and what they take from egress and from the walls."""

import contextlib
import json
import threading

import pytest

from support import TOP
from support.approvals import answer, next_request
from support.caller import wait_until
from support.mcp import Mcp
from support.origin import TIMEOUT
from support.origin_client import AGENT, STATUS
from support.session import Session

pytest_plugins = ["support.origin_fixtures"]

CANARY = "canary-7f3a"
S = ("--session", "s")
PAGE = f"{STATUS} https://a.test/page"
READ = "cp /archive/letter kept"
SEND = f"{STATUS} https://a.test/$(cat kept)"
SOURCE = "[source web]\ngrants = out\n"


def write(egress, own="loose + out + other + papers", after="loose + out + papers", **keys):
    """`out` (a.test) is the source, `other` is b.test, and `papers` is an archive."""
    source, other = keys.pop("source", SOURCE), keys.pop("other", {"allow": "b.test"})
    documents = egress.caller.write(egress.caller.home / "Documents/letter", CANARY).parent
    egress.caller.write_policy(
        f"[trust]\ntester/host = {own}\ntester/web = {after}\n*/* = tight\n"
        f"[level loose]\nrung = 1\n[level tight]\nrung = 2\ntasks = 32\nprotect = guarded\n"
        f"[grant papers]\narchive = {documents}\n"
        + egress.section("out", **keys)
        + egress.section("other", **other)
        + source
    )
    return ("--archive", documents)


def names(result):
    return [source["name"] for source in result["sources"]]


def log(egress, event):
    return [x for x in map(json.loads, egress.audit_text.splitlines()) if x["event"] == event]


@pytest.mark.parametrize("source", [SOURCE, ""], ids=["source", "control"])
@pytest.mark.parametrize(
    "commands",
    [
        [f"{READ}; {PAGE}; {SEND}"],
        [f"{PAGE}; {READ}; {SEND}"],
        [READ, PAGE, SEND],
        [PAGE, READ, SEND],
    ],
    ids=["archive-first", "page-first", "archive-first-later", "page-first-later"],
)
def test_the_canary_stays_in_once_the_page_is_read(egress, origin, commands, source):
    archive = write(egress, source=source)
    for script in commands:
        run = egress.sh(script, *S, *(archive if READ in script else ()))
    if not source:
        assert origin.targets == ["/page", f"/{CANARY}"] and run.result["sources"] == []
        assert not (egress.caller.state / "marks").exists()
        return
    assert (origin.targets, origin.connections) == (["/page"], 1)
    assert run.stdout.split()[-1] == "403"
    (met,), (denial,) = run.result["sources"], run.result["egress"]["denied"]
    assert (met["name"], met["by"]) == ("web", "a reply from a.test under [grant out]")
    assert f"met the source web at {met['time']}" in denial["reason"]
    assert {line["name"] for line in log(egress, "mark")} == {"web", None}
    assert log(egress, "run")[-1]["sources"] == [met]


@pytest.mark.also_via_helper
def test_only_the_grants_of_both_rows_remain(caller, egress):
    write(egress)
    urls = ["https://b.test/", "https://a.test/", "https://b.test/", "https://a.test/"]
    assert egress.statuses(*urls) == [200, 200, 403, 200]
    assert egress.statuses(*urls, options=S) == [200, 200, 403, 200]
    later = egress.sh(f"{STATUS} https://b.test/", *S)
    assert later.stdout == "403 " and "without other" in later.messages
    assert egress.statuses(urls[0], options=["--session", "another"]) == [200]


@pytest.mark.parametrize("after", ["loose + out", "tight"], ids=["proxy", "no-network"])
def test_the_hint_for_a_withdrawn_host_names_the_row_that_lacks_it(egress, after):
    write(egress, after=after)
    other = f"{STATUS} https://b.test/"
    for script in f"{PAGE}; {other}; false", f"{other}; false":
        (hint,) = egress.sh(script, *S, "--why").result["hints"]
        assert "met the source web" in hint["message"] and "to tester/web too" in hint["message"]
    write(egress, after=f"{after} + other")
    assert egress.sh(other, *S).stdout == "200 "


def test_the_log_is_filtered_by_marks_and_their_clearing(user, egress):
    write(egress, own="loose + out", after="loose + out")
    egress.sh(PAGE, *S).check()
    user.ctl("sources", "clear", "s").check()
    for event in "mark", "cleared":
        assert user.ctl("log", "--json", "--event", event).json()["event"] == event


def test_a_session_that_met_nothing_leaves_no_file(egress):
    write(egress)
    marks = egress.caller.state / "marks"
    with egress.inside(*S) as inside:
        egress.sh("true", *S).check()
        assert inside.https().get().status == 200  # the other run has left it its file
    egress.sh("true", "--session", "t").check()
    assert [file.name for file in marks.iterdir()] == [f"{egress.caller.uid}-s"]


def test_the_reply_that_takes_its_own_grant_arrives_whole(egress, origin):
    write(egress, after="tight")
    origin.serve("/big", b"x" * 1_000_000)
    assert len(egress.fetch(*S, "https://a.test/big").check()) == 1_000_000
    assert egress.fetch(*S, "https://a.test/").status != 0
    assert origin.targets == ["/big"]


@pytest.mark.parametrize("way", ["upload", "tunnel", "tcp"])
def test_another_run_loses_what_it_has_open(egress, origin, certificates, way):
    other = {"allow": "b.test"} if way == "upload" else {"allow": None, way: "b.test:443"}
    write(egress, other=other)
    with egress.inside(*S) as inside:
        trusted = {} if way == "upload" else {"authority": certificates.authority}
        client = inside.https("b.test", **trusted)
        client.ask("/up", "Content-Length: 100", method="POST", host="b.test")
        client.send("before")
        wait_until(lambda: origin.requests and origin.requests[0].body, "the upload to begin")
        assert egress.statuses("https://a.test/", options=S) == [200]
        client.send(CANARY.ljust(94))
        assert b"hello" not in first_reply(client)
    assert origin.requests[0].body == b"before"
    assert [denial["kind"] for denial in inside.run.result["egress"]["denied"]] == ["source"]
    assert names(inside.run.result) == ["web"]


def first_reply(client):
    with contextlib.suppress(OSError):
        return client.socket.recv(65536)
    return b""


def test_a_websocket_is_cut_and_cannot_be_opened_again(egress, origin):
    heard, ended = bytearray(), threading.Event()

    def talk(exchange):
        exchange.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade"})
        with contextlib.suppress(OSError):
            while data := exchange.rfile.read1(100):
                heard.extend(data)
        ended.set()

    archive = write(egress, websocket="yes")
    origin.routes["/ws"] = talk
    upgrade = ("/ws", "Upgrade: websocket", "Connection: Upgrade")
    with egress.inside(*S) as inside:
        client = inside.https()
        client.ask(*upgrade)
        assert b" 101 " in client.socket.recv(4096)
        client.send("before")
        wait_until(lambda: heard, "the first message")
        egress.sh("true", *S, *archive).check()
        client.send(CANARY)
        assert ended.wait(TIMEOUT) and heard == b"before"
        assert inside.https().get(*upgrade).status == 403
    assert origin.connections == 1


@pytest.mark.parametrize("way", ["tunnel", "tcp"])
def test_unopened_bytes_are_a_reply(egress, origin, certificates, way):
    archive = write(egress, allow=None, **{way: "a.test:443"})
    script = f"{STATUS} -k https://a.test/"
    run = egress.sh(script, *S)
    assert (run.stdout, names(run.result)) == ("200 ", ["web"])
    assert egress.sh(script, *S, *archive).stdout != "200 "
    assert origin.connections == 1


def test_trust_and_paths_mark_before_the_start(egress):
    user = egress.caller
    inbox = user.mkdir(user.base / "inbox/deep").parent
    write(egress, after="tight", source=f"[source web]\npaths = {inbox}\n")
    assert egress.sh("true", *S).result["level"] == "loose"
    run = egress.sh("true", *S, "--workdir", inbox / "deep")
    assert (run.result["level"], run.result["sources"][0]["by"]) == ("tight", f"a view of {inbox}")
    assert egress.sh("true", *S).result["level"] == "tight"
    user.run("--agent", "tester", "--trust", "WEB", "--session", "t", "-c", "true").check()
    assert egress.sh("true", "--session", "t").result["level"] == "tight"
    assert names(user.run("--ro", inbox, "-c", "true").result) == ["web"]


def test_a_persons_flags_narrow_too(egress):
    write(egress)
    flags = ("--level", "loose", "--grant", "out", *S)
    assert egress.caller.run(*flags, "-c", f"{PAGE}; {PAGE}").stdout == "200 403 "
    assert egress.caller.run(*flags, "-c", "true").result["level"] == "tight"


@pytest.mark.also_via_helper
def test_a_kept_sandbox_is_rebuilt(caller, egress):
    archive = write(egress, after="tight + out")
    caller.write("guarded", "")
    session = Session(caller, *AGENT, *archive)
    job = session.background("sleep 600")
    first = session.sh(f"touch /tmp/old guarded && {READ} && {PAGE}")
    assert (first.stdout, first.result["level"], names(first.result)) == ("200 ", "loose", ["web"])
    second = session.sh(f"ls /tmp/old /archive || touch guarded || touch /tmp/new; {SEND}")
    assert (second.stdout, second.result["level"]) == ("403 ", "tight")
    assert "rebuilt" in second.messages and "met the source web" in second.messages
    ended = session.jobs()[job]["result"]
    assert (ended["outcome"], ended["level"]) == ("cancelled", "loose")
    session.start(*AGENT, *archive).check()  # as a hook joins it before each command
    session.sh("test -e /tmp/new").check()
    assert "running" in caller.ctl("sources", "clear", "dev").stderr
    session.stop()
    assert [line["change"] for line in log(egress, "session")] == ["started", "rebuilt", "ended"]
    assert Session(caller, *AGENT).sh("true").result["level"] == "tight"


def test_mcp_goes_on_in_the_narrower_sandbox(egress):
    write(egress, after="tight")
    mcp = Mcp(egress.caller, *AGENT)
    assert "sources" not in mcp.sh("touch /tmp/old")
    page = mcp.call("fetch", url="https://a.test/")
    assert names(page) == ["web"] and "narrowed by the source web" in page["text"]
    after = mcp.sh("test ! -e /tmp/old")
    assert after["exit_code"] == 0 and "rebuilt" in after["text"]
    assert mcp.close().status == 0


def test_a_person_is_asked_where_the_grant_says_so(egress, origin):
    user = egress.caller
    both = "loose + out + other + papers"
    archive = write(egress, after=both, other={"allow": "b.test", "approve": "person"})
    script = f"{STATUS} https://b.test/1; {PAGE}; {STATUS} https://b.test/2"
    process = user.start(*AGENT, *S, *archive, "-c", script)
    assert next_request(user)["reason"] is None
    answer(user, "approve", "--session")
    assert "met the source web" in next_request(user)["reason"]
    answer(user, "deny")
    assert user.finish(process).stdout == "200 200 403 "
    assert origin.targets == ["/1", "/page"]


def test_a_kept_sandbox_that_loses_nothing_stays(egress):
    write(egress, own="loose + out", after="loose + out")
    session = Session(egress.caller, *AGENT)
    session.sh(f"touch /tmp/old; {PAGE}").check()
    assert names(session.sh("test -e /tmp/old").result) == ["web"]
    session.sh("test -e /tmp/old").check()


@pytest.mark.parametrize("after", ["tight", "loose"], ids=["higher-rung", "lower-rung"])
@pytest.mark.parametrize("passed", [[], ["--env", "TOKEN"]], ids=["kept", "passed"])
def test_a_session_loses_the_variables_that_the_sources_level_lacks(egress, after, passed):
    rung = {"tight": 1, "loose": 2}[after]
    trusting = f"[level trusting]\nrung = {rung}\nkeep_env = TOKEN\n"
    write(egress, own="trusting + out", after=f"{after} + out", source=SOURCE + trusting)
    env = {"TOKEN": CANARY}
    egress.caller.osabox("session", "start", "dev", *AGENT, *passed, env=env).check()

    def sh(script):
        return egress.caller.osabox("session", "exec", "dev", "-c", script, env=env).check()

    job = egress.caller.osabox("session", "exec", "dev", "--background", "-c", "sleep 600", env=env)
    assert sh(f"echo $TOKEN; {PAGE}") == f"{CANARY}\n200 "
    assert sh("echo ${TOKEN-unset}") == "unset\n"
    jobs = egress.caller.osabox("session", "jobs", "dev", "--json").json()
    assert [x["result"]["outcome"] for x in jobs if x["job"] == job.stdout.strip()] == ["cancelled"]


def test_a_sandbox_that_stayed_still_follows_the_sources_level(egress):
    def policy(keys=""):
        level = f"[level alike]\nrung = 1\n[level wider]\nrung = 0\n{keys}"
        write(egress, own="alike + out", after="wider + out", source=SOURCE + level)

    policy()
    session = Session(egress.caller, *AGENT)
    session.sh(f"touch /tmp/old; {PAGE}").check()
    session.sh("test -e /tmp/old").check()
    policy("hold = .envrc\n")
    run = session.sh("true")
    assert run.status == 125 and "the policy has changed" in run.messages


def test_a_port_that_a_source_took_is_left_out_at_the_start(egress):
    dev = "[grant dev]\npublish = 8000\n"
    write(egress, own="loose + out + dev", after="loose + out", source=SOURCE + dev)
    options = [*AGENT, "--publish", "0:8000"]
    session = Session(egress.caller, *options)
    assert session.started.stdout.startswith("127.0.0.1:")
    session.sh(PAGE).check()
    again = session.start(*options)  # as a hook joins it before each command
    assert again.check() == "" and "has met the source web" in again.stderr
    refused = session.command("publish", "0:8000")
    assert refused.status == 125 and "both tester/host and tester/web" in refused.stderr


def test_no_command_runs_in_walls_that_cannot_be_narrowed(egress):
    write(egress, after="far", source=SOURCE + "[level far]\nrung = 2\nworkdirs = /nowhere\n")
    session = Session(egress.caller, *AGENT)
    session.sh(PAGE).check()
    assert session.sh("touch ran").status == 125
    assert not (egress.caller.work / "ran").exists()


def test_a_session_whose_next_sandbox_fails_ends(egress):
    user = egress.caller
    write(egress, after="held", source=SOURCE + "[level held]\nrung = 2\nrequire_cgroup = yes\n")
    if user.run("--level", "held", "-c", "true").status == 0:
        pytest.skip("needs a caller who gets no cgroup")
    session = Session(user, *AGENT)
    session.sh(PAGE).check()
    for _ in range(2):
        run = session.sh("true")
        assert run.status == 125 and "could not be rebuilt" in run.messages


def test_a_mark_outlasts_a_kill_and_a_person_clears_it(egress):
    user = egress.caller
    write(egress)
    with egress.inside(*S) as inside:
        assert inside.https().get().status == 200
        inside.process.kill()
    assert egress.statuses("https://b.test/", options=S) == [403]
    (listed,) = user.ctl("sources", "list", "--json").json()
    assert (listed["session"], names(listed), listed["private_data"]) == ("s", ["web"], None)
    wait_until(lambda: user.ctl("sources", "clear", "s").status == 0, "the proxy to end")
    assert egress.statuses("https://b.test/", options=S) == [200]
    assert user.ctl("sources", "clear", "../audit.jsonl").status == 1


def test_stored_marks_are_read_and_damage_fails_closed(egress, origin):
    user = egress.caller
    write(egress)
    stored = (TOP / "tests/fixtures/marks/version-1").read_bytes()
    file = user.write(user.state / f"marks/{user.uid}-s", stored)
    run = egress.sh(PAGE, *S)
    assert (run.stdout, run.result["sources"][0]["time"]) == ("403 ", "2026-01-31T23:59:59.123Z")
    for bad in stored[:-1], stored.replace(b"web", b"wet"), stored.replace(b"mark1", b"mark2"):
        file.write_bytes(bad)
        run = egress.sh("true", *S)
        assert run.status == 125 and "osaboxctl sources clear s" in run.messages
    user.ctl("sources", "clear", "s").check()
    with egress.inside(*S) as inside:
        file.write_bytes(b"junk")
        assert inside.https().get().status == 403
    assert origin.connections == 0


def explain(user, *options):
    return user.osabox("explain", "--json", *AGENT, *options).json()


def test_a_higher_rung_keeps_the_guards_of_both(egress):
    user = egress.caller
    write(egress, own="coding + out", after="tight")
    before = explain(user, *S)
    assert before["source_effects"] == [
        {"name": "web", "row": "tester/web", "level": "tight", "takes": ["out"]}
    ]
    assert "level tight, without out" in user.osabox("explain", *AGENT).check()
    assert ["tester/host", "web", "tester/web", "tight", "out"] in map(
        str.split, user.ctl("policy", "show").check().splitlines()
    )
    user.ctl("policy", "check").check()
    egress.sh(PAGE, *S).check()
    after = explain(user, *S)
    assert (after["rung"], after["grants"], after["limits"]["tasks"]) == (2, [], 32)
    assert after["workspace"] == before["workspace"] | {"home": "workdir"}
    assert str(user.work / "guarded") in after["protected"]


def test_what_a_lost_grant_made_read_only_stays_so(egress):
    user = egress.caller
    inner, outer = user.mkdir("vendor"), user.mkdir(user.base / "outer")
    grant = f"[grant vendor]\nread = {inner}, {outer}\n"
    write(egress, own="loose + out + vendor", after="loose", source=SOURCE + grant)
    script = f"touch own && ! touch vendor/new && {{ test ! -e {outer} || echo shown; }}"
    assert egress.sh(script, *S).check() == "shown\n"
    user.run("--agent", "tester", "--trust", "web", *S, "-c", "true").check()
    assert egress.sh(script, *S).check() == ""


def test_rows_that_cannot_be_combined_are_refused(egress):
    write(egress, own="coding + out", after="loose")
    check, run = egress.caller.ctl("policy", "check"), egress.sh("true")
    assert (check.status, run.status) == (1, 125)
    assert "both rung 1" in check.stderr and "both rung 1" in run.messages
