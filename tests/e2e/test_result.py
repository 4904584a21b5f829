"""Where --result goes."""

import json
import socket

import pytest


@pytest.mark.parametrize("fault", ["--no-such-flag", "--timeout 1s --timeout 2s"])
def test_a_refusal_replaces_the_last_result_whatever_the_order_of_options(user, fault):
    user.run("--", "true").check()
    run = user.osabox("run", *fault.split(), "--result", user.result_file, "--bad", "--", "true")
    assert (run.status, run.result["outcome"]) == (125, "error")
    assert fault.split()[0] in run.result["message"]


def test_the_commands_own_arguments_are_no_options(user):
    kept = user.write("kept", "text")
    assert user.osabox("run", "--no-such-flag", "echo", "--result", kept).status == 125
    assert kept.read_text() == "text"


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/3", "/proc/self/fd/1"])
def test_a_file_as_the_stream_shares_its_offset(user, name):
    script = f"{{ osabox run --result {name} -- echo first 3>&1; echo last; }} >out"
    user.call("sh", "-c", script).check()
    first, result, last = (user.work / "out").read_text().splitlines()
    assert (first, json.loads(result)["exit_code"], last) == ("first", 0, "last")


def test_a_socket_as_the_stream(user):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        user.osabox("run", "--result", "/dev/stdout", "--", "true", stdout=theirs).check()
        assert json.loads(ours.recv(4096, socket.MSG_DONTWAIT))["outcome"] == "exited"


@pytest.mark.parametrize("number", range(3, 8))
def test_a_descriptor_that_the_caller_did_not_pass_is_refused(user, number):
    assert user.osabox("run", "--result", f"/dev/fd/{number}", "--", "true").status == 125
    assert user.ctl("log", "--json").json()["outcome"] == "error"
