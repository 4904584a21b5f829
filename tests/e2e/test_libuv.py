"""Debian 12 has libuv 1.44, so this runs the proxy on later ones, from conda-forge."""

from pathlib import Path

import pytest

from support import BUILD
from support.conda import fetch_from_conda_forge
from support.wrapped_proxy import preload_in_proxy

pytestmark = pytest.mark.not_sanitized("it preloads a library")
pytest_plugins = ["support.origin_fixtures"]


def fetch_libuv(version):
    place = BUILD / f"libuv-{version}"
    library = place / "lib/libuv.so.1"
    if not library.exists():
        fetch_from_conda_forge(place, f"libuv={version}")
    return library


# Those of Ubuntu 24.04 and Debian 13.
@pytest.fixture(autouse=True, params=["1.48", "1.50"])
def library(request, monkeypatch):
    return preload_in_proxy(request, monkeypatch, fetch_libuv(request.param))


def test_the_proxy_serves_and_has_no_io_uring(root, egress, library):
    """Only root may look into the proxy."""
    egress.grant(allow="a.test, localhost")
    with egress.inside() as inside:
        assert inside.https().get("/").text == "hello"
        assert inside.https("localhost").get("/", host="localhost").status == 403
        (proxy,) = (Path(f"/proc/{pid}") for pid in inside.proxies())
        maps = (proxy / "maps").read_text()
    assert library in maps
    assert "io_uring" not in maps
    # That name was looked up, in one of libuv's threads.
    assert [line["reason"] for line in egress.audit()] == [None, "address"]
