"""Fixtures for tests of egress. A test file asks for them through `pytest_plugins`."""

import contextlib

import pytest

from support.origin import Certificates, Origin, Upstream
from support.origin_client import Egress
from support.origin_nginx import Nginx, find


@pytest.fixture(scope="session")
def certificates():
    with contextlib.closing(Certificates()) as made:
        yield made


@pytest.fixture(scope="session")
def nginx(certificates):
    if not (find("nginx") and find("fcgiwrap")):
        pytest.skip("needs nginx and fcgiwrap")
    with contextlib.closing(Nginx(certificates)) as made:
        yield made


@pytest.fixture
def origin(certificates):
    with contextlib.closing(Origin(certificates)) as made:
        yield made


@pytest.fixture
def upstream(origin):
    with contextlib.closing(Upstream(origin.port)) as made:
        yield made


@pytest.fixture
def egress(request, origin, certificates):
    """Allows a.test: to `caller` if the test has one, else to an ordinary user."""
    who = "caller" if "caller" in request.fixturenames else "user"
    return Egress(request.getfixturevalue(who), origin, certificates)
