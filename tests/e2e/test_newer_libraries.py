"""Builds the proxy again with the libraries of newer hosts, from conda-forge, and tests that."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import BUILD, TOP, places, prefix, program
from support.conda import fetch_from_conda_forge

pytestmark = [
    pytest.mark.slow("it builds the proxy twice more"),
    pytest.mark.not_sanitized("it has builds of its own"),
]

# mbedTLS 3.6 is Debian 13's, mbedTLS 4 is Arch's, and libuv 1.48 is Ubuntu 24.04's.
VERSIONS = {"mbedtls3": {"mbedtls": "3.6"}, "mbedtls4": {"mbedtls": "4", "libuv": "1.48"}}
PROGRAMS = ["osabox-proxy", "osaboxctl"]
UNITS = (f"{TOP}/tests/unit/netproxy/", f"{TOP}/tests/unit/secrets/")
END_TO_END = {
    "mbedtls3": [
        "egress_certificates.py",
        "egress_rules.py::test_a_listed_host_is_reached_and_another_is_refused",
        "egress_rules.py::test_each_way_in_has_the_same_rules",
        "egress_rules.py::test_an_origin_that_speaks_only_tls_1_3",
        "egress_http.py::test_a_reader_that_waits_holds_up_nobody_and_loses_nothing",
        "egress_clients.py::test_git_clones_and_pushes_two_mebibytes",
        "egress_secrets.py::test_the_origin_gets_the_key_and_the_command_a_placeholder",
        "egress_secrets.py::test_a_bad_certificate_is_named_and_gets_no_key",
    ],
    "mbedtls4": [
        "egress_budgets.py",
        "egress_certificates.py",
        "egress_clients.py",
        "egress_endings.py",
        "egress_files.py",
        "egress_http.py",
        "egress_lookup.py",
        "egress_proxy.py",
        "egress_rules.py",
        "egress_secrets.py",
    ],
}
# Other callers and levels run the same proxy again.
REPEATS = ["[root", "-root", "helped", "gvisor", "light]", "sandbox]"]


def run(*command, **variables):
    done = subprocess.run(
        command, cwd=TOP, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    return done.stdout


def introspect(build, subject):
    return json.loads((build / f"meson-info/intro-{subject}.json").read_text())


def compile_programs(build, targets):
    run("ninja", "-C", build, *targets)
    return [build / target for target in targets]


@pytest.fixture(scope="module", params=VERSIONS)
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def build(variant):
    """Links statically: the checkout may be closed to the users who run the programs."""
    beside = BUILD.with_name(f"{BUILD.name}-{variant}")
    library, directory = beside / "library", beside / "build"
    packages = [f"{name}={version}" for name, version in VERSIONS[variant].items()]
    if not (library / "lib/libmbedtls.a").exists():
        fetch_from_conda_forge(library, *packages)
    for shared in library.glob("lib/*.so*"):
        shared.unlink()
    if not (directory / "build.ninja").exists():
        options = [
            "--buildtype=plain",
            "-Dwerror=true",
            # Else Debian 12's linker takes a newer assembler's `push` of an address for a call.
            "-Dc_link_args=-Wl,--no-relax",
            f"-Dpkg_config_path={library}/lib/pkgconfig",
        ]
        run("meson", "setup", directory, *options)
    run("ninja", "-C", directory, "build.ninja")
    found = {entry["name"]: entry["version"] for entry in introspect(directory, "dependencies")}
    for name, version in VERSIONS[variant].items():
        assert found[name].startswith(f"{version}.")
    return directory


def test_units(build):
    """Among them, the stored vault and authority of tests/fixtures open."""
    names = [
        target["name"]
        for target in introspect(build, "targets")
        if target["type"] == "executable"
        and target["target_sources"][0]["sources"][0].startswith(UNITS)
    ]
    assert {"test_tls_authority", "test_secrets_vault"} < set(names)
    for unit in compile_programs(build, [f"tests/{name}" for name in names]):
        run(unit, OSABOX_FIXTURES=str(TOP / "tests/fixtures"))


def test_the_proxy(request, variant, build):
    copy = places.public_directory()
    request.addfinalizer(lambda: places.remove_tree(copy))
    shutil.copytree(prefix(), copy, symlinks=True, dirs_exist_ok=True)
    for built in compile_programs(build, [f"cli/{name}" for name in PROGRAMS]):
        shutil.copyfile(built, copy / program(built.name).relative_to(prefix()))
    tests = [f"tests/e2e/test_{name}" for name in END_TO_END[variant]]
    once = " and ".join(f"not {word}" for word in REPEATS)
    run(sys.executable, "-m", "pytest", "-k", once, *tests, OSABOX_PREFIX=str(copy))
