"""A run whose proxy breaks the protocol of their channel."""

import pytest

from support import program
from support.origin_client import CURL
from support.wrapped_proxy import preload_in_proxy

pytest_plugins = ["support.origin_fixtures"]


@pytest.fixture
def replace_proxy(request, monkeypatch):
    """The script takes the proxy's place, except for making the authority."""

    def replace(script):
        preload_in_proxy(request, monkeypatch, "/bin/true")
        path = program("osabox-proxy")
        real = path.read_text().split(" exec ")[1]
        path.write_text(f"#!/bin/sh\n[ $# = 0 ] || exec {real}\n{script}\n")

    return replace


def test_half_a_message_does_not_hold_up_the_timeout(egress, replace_proxy):
    replace_proxy("printf OSB >&3; exec cat <&3")
    run = egress.sh(f"{CURL} https://a.test/; echo asked; sleep 600", "--timeout", "3s")
    assert (run.status, run.stdout) == (124, "asked\n")


def test_a_malformed_message_ends_the_proxy(egress, replace_proxy):
    replace_proxy("echo 'this is no header at all' >&3; exec sleep 600")
    assert "a message that cannot be read" in egress.sh(f"{CURL} https://a.test/").stderr
