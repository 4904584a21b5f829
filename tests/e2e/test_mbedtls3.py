"""Debian has mbedTLS 2.28, so this builds what uses mbedTLS once more, against conda-forge's 3.6."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import BUILD, TOP, places, prefix, program

pytestmark = pytest.mark.not_sanitized("it has a build of its own")

BESIDE = BUILD.with_name(f"{BUILD.name}-mbedtls3")
LIBRARY, SECOND_BUILD = BESIDE / "library", BESIDE / "build"

PROGRAMS = ["osabox-proxy", "osaboxctl"]
END_TO_END = {
    "rules": [
        "test_a_listed_host_is_reached_and_another_is_refused",
        "test_each_way_in_has_the_same_rules",
        "test_an_origin_that_speaks_only_tls_1_3",
    ],
    "http": ["test_a_reader_that_waits_holds_up_nobody_and_loses_nothing"],
    "clients": ["test_git_clones_and_pushes_two_mebibytes"],
    "secrets": [
        "test_the_origin_gets_the_key_and_the_command_a_placeholder",
        "test_a_bad_certificate_is_named_and_gets_no_key",
    ],
}


def run(*command, **variables):
    done = subprocess.run(
        command, cwd=TOP, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    return done.stdout


def compile_programs(*targets):
    run("ninja", "-C", SECOND_BUILD, *targets)
    return [SECOND_BUILD / target for target in targets]


@pytest.fixture(scope="module", autouse=True)
def second_build():
    """Links statically: the checkout may be closed to the users who run the programs."""
    if not (LIBRARY / "lib/libmbedtls.a").exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, to fetch mbedTLS 3.6 from conda-forge")
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-y", "--no-deps", "-p", LIBRARY, *channel, "mbedtls=3.6")
    for shared in LIBRARY.glob("lib/libmbed*.so*"):
        shared.unlink()
    if not (SECOND_BUILD / "build.ninja").exists():
        options = [
            "--buildtype=plain",
            "-Dwerror=true",
            f"-Dpkg_config_path={LIBRARY}/lib/pkgconfig",
        ]
        run("meson", "setup", SECOND_BUILD, *options)
    found = json.loads((SECOND_BUILD / "meson-info/intro-dependencies.json").read_text())
    assert {entry["name"]: entry["version"] for entry in found}["mbedtls"].startswith("3.6.")


def test_units():
    names = ["tls_authority", "tls_session", "secrets_swap", "secrets_vault"]
    for unit in compile_programs(*(f"tests/test_{name}" for name in names)):
        run(unit, OSABOX_FIXTURES=str(TOP / "tests/fixtures"))


def test_the_proxy(request):
    copy = places.public_directory()
    request.addfinalizer(lambda: places.remove_tree(copy))
    shutil.copytree(prefix(), copy, symlinks=True, dirs_exist_ok=True)
    for built in compile_programs(*(f"cli/{name}" for name in PROGRAMS)):
        shutil.copyfile(built, copy / program(built.name).relative_to(prefix()))
    tests = [
        f"tests/e2e/test_egress_{file}.py::{name}"
        for file, names in END_TO_END.items()
        for name in names
    ]
    run(sys.executable, "-m", "pytest", *tests, OSABOX_PREFIX=str(copy))
