"""What large calls and large replies cost the server."""

import pytest

from support import wait_until
from support.gateway import BAD_PARAMETER, data_of, status_of

pytest_plugins = ["support.gateway", "support.origin_fixtures"]

MIB = 1 << 20
measures_memory = pytest.mark.not_sanitized("ASan keeps freed memory")


def sum_of_peaks(server):
    """More than the server ever held at once, since its processes peak at different times."""
    return sum(
        1024 * int(status_of(pid).get("VmHWM", "0").split()[0]) for pid in server.processes()
    )


@measures_memory
@pytest.mark.parametrize(
    ("unit", "field"),
    [(b"\0", "stdout_base64"), (b"\xff", "stdout_base64"), ("żółw €\n".encode(), "stdout")],
    ids=["control", "binary", "text"],
)
def test_a_reply_takes_at_most_three_times_its_output(server, client, unit, field):
    output = unit * (32 * MIB // len(unit))
    server.caller.write("output", output)
    client.socket.settimeout(60)
    client.run("true")
    before = sum_of_peaks(server)
    result = client.run("cat output; echo more", max_output=len(output))
    assert len(output) < sum_of_peaks(server) - before < 3 * len(output)
    assert field in result and result["truncated"]
    assert data_of(result, "stdout") == output
    wait_until(lambda: server.memory() < 8 * MIB, "the memory to be given back")


@pytest.mark.parametrize(
    ("output", "field"),
    [
        (bytes(MIB), "stdout"),
        (bytes(MIB + 1), "stdout_base64"),
        (b'\n"\\\t\r' * MIB, "stdout"),
        (b"\x1b[32mok\x1b[0m test\n" * (MIB // 8), "stdout"),
    ],
    ids=["1 MiB of control bytes", "one more", "short escapes", "coloured text"],
)
def test_only_long_output_that_is_full_of_control_bytes_goes_in_base64(
    server, client, output, field
):
    server.caller.write("output", output)
    result = client.run("cat output; cat output >&2", max_output=len(output))
    assert field in result and data_of(result, "stdout") == output
    assert output in data_of(result, "stderr")


def test_a_fetched_body_follows_the_same_rule(client, grant, origin):
    for size, field in (MIB, "body"), (MIB + 1, "body_base64"):
        origin.serve("/", b"\1" * size)
        result = client.call("fetch", url="https://a.test/")
        assert field in result and data_of(result, "body") == b"\1" * size


def test_long_replies_do_not_mix(server, client):
    ids = {
        letter: client.start(f"yes {letter} | head -c 5M", max_output=5 * MIB) for letter in "abc"
    }
    for letter, id in ids.items():
        assert client.result(id)["stdout"].encode() == f"{letter}\n".encode() * (5 * MIB // 2)


def test_a_great_many_variables_reach_the_command(client):
    """Searching the list for each of them would outlast the client's timeout."""
    variables = {f"V{number}": "" for number in range(100_000)} | {"LANG": "C"}
    entries = client.call("run", argv=["env"], env=variables)["stdout"].splitlines()
    assert set(entries) >= {f"{name}={value}" for name, value in variables.items()}
    assert [entry for entry in entries if entry.startswith("LANG=")] == ["LANG=C"]


@measures_memory
def test_an_idle_worker_keeps_nothing_of_a_large_call(server, client):
    assert client.run("wc -c", stdin="x" * 15 * MIB)["stdout"] == f"{15 * MIB}\n"
    wait_until(lambda: server.memory() < 8 * MIB, "the memory to be given back")


@measures_memory
def test_a_refused_line_leaves_no_memory_behind(server, client):
    client.error(client.ask("run", argv=[{}] * 750_000), BAD_PARAMETER)
    assert sum_of_peaks(server) > 64 * MIB
    wait_until(lambda: server.memory() < 8 * MIB, "the memory to be given back")
