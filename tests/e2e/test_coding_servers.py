"""Real clients reach wildcards' hosts and the host's own servers, with a grant and nothing more."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess

import pytest

from support import wait_until
from support.coding import need
from support.origin import Exchange, Server
from support.places import public_directory, remove_tree
from support.sshd import NOBODY, UNPRIVILEGED, Sshd

pytest_plugins = ["support.coding"]
pytestmark = [
    pytest.mark.slow("real servers and their clients"),
    pytest.mark.not_sanitized("the time goes to other programs"),
]

CLIENTS = {
    "node": """node -e 'fetch("URL").then(r => r.text()).then(console.log)'""",
    "aiohttp": """python3 -c 'import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession() as session, session.get("URL") as reply:
        print(await reply.text())
asyncio.run(main())'""",
    "httplib2": """python3 -c 'import httplib2
print(httplib2.Http().request("URL")[1].decode())'""",
}


def need_client(client):
    if client == "node":
        need("node")
    else:
        pytest.importorskip(client)


def grant_tcp(project, host, port):
    pin = f"{host.split(':')[0]}=127.0.0.1:{port}"
    project.user.add_to_policy(f"[grant server]\ntcp = {host}\nresolve = {pin}\n")


@pytest.fixture
def directory():
    """For a server, which never runs as root."""
    made = public_directory()
    if UNPRIVILEGED:
        os.chown(made, NOBODY, NOBODY)
    yield made
    remove_tree(made)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def succeeds(*argv):
    return subprocess.run(argv, capture_output=True).returncode == 0


@contextlib.contextmanager
def serving(argv, directory, is_ready):
    with subprocess.Popen(argv, cwd=directory, stdout=subprocess.DEVNULL, **UNPRIVILEGED) as server:
        try:
            wait_until(is_ready, "the server")
            yield
        finally:
            server.terminate()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_wildcards_host_on_any_granted_port(project, client):
    need_client(client)
    project.registry.serve("/", b"hello")
    project.add_grant("wild", "allow = *.npmjs.org, *.npmjs.org:8443", ["*.npmjs.org"])
    urls = ("https://registry.npmjs.org/", "https://registry.npmjs.org:8443/")
    script = "\n".join(CLIENTS[client].replace("URL", url) for url in urls)
    assert project.run(script, "wild") == "hello\nhello\n"


def test_plain_http_to_a_model_server_on_the_host(project):
    clients = [
        "curl -sS URL; echo",
        """python3 -c 'import requests; print(requests.get("URL").text)'""",
        CLIENTS["node"],
    ]
    need("node")
    with contextlib.closing(Server(Exchange)) as server:
        server.routes, server.requests = {}, []
        grant_tcp(project, "model.test:11434", server.port)
        script = "\n".join(clients).replace("URL", "http://model.test:11434/api/tags")
        assert project.run(script, "server") == "hello\n" * 3
    assert [request.target for request in server.requests] == ["/api/tags"] * 3


def test_redis_cli(project, directory):
    port = str(free_port())
    argv = [shutil.which("redis-server") or need("redis-server"), "--bind", "127.0.0.1"]
    argv += ["--port", port, "--save", ""]
    grant_tcp(project, "cache.test:6379", port)
    with serving(argv, directory, lambda: succeeds("redis-cli", "-p", port, "ping")):
        assert project.run("redis-cli -h cache.test set answer 42", "server") == "OK\n"
        assert subprocess.check_output(["redis-cli", "-p", port, "get", "answer"]) == b"42\n"


def test_psql(project, directory):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
    if not os.path.exists(f"{programs}/initdb"):
        pytest.skip("needs postgresql")
    port = str(free_port())
    create = [f"{programs}/initdb", "-N", "-A", "trust", "-U", "dev", "--no-locale", "data"]
    subprocess.run(create, cwd=directory, check=True, stdout=subprocess.DEVNULL, **UNPRIVILEGED)
    argv = [f"{programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
    grant_tcp(project, "db.test:5432", port)
    ask = [f"{programs}/pg_isready", "-h", "127.0.0.1", "-p", port]
    with serving(argv, directory, lambda: succeeds(*ask)):
        script = "psql -h db.test -U dev -Atc 'select 6 * 7' postgres"
        assert project.run(script, "server") == "42\n"


def test_git_push_over_ssh(project, directory):
    create = ["git", "init", "-q", "--bare", "project.git"]
    subprocess.run(create, cwd=directory, check=True, **UNPRIVILEGED)
    with contextlib.closing(Sshd(directory)) as sshd:
        project.user.write("key", (directory / "client").read_text(), 0o600)
        project.user.write("known", "git.test " + (directory / "host.pub").read_text())
        grant_tcp(project, "git.test:22", sshd.port)
        script = f"""export GIT_SSH_COMMAND='ssh -i key -o UserKnownHostsFile=known'
            git init -q && git commit -q --allow-empty -m first
            git push -q {sshd.login}@git.test:{directory}/project.git HEAD:refs/heads/topic
            git rev-parse HEAD"""
        pushed = project.run(script, "server")
    assert (directory / "project.git/refs/heads/topic").read_text() == pushed
