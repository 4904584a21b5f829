"""The files that egress relies on: what runs make of a bad one, and what `doctor` says of it."""

import os
import subprocess
import time

import pytest

from support import program
from support.origin_client import AGENT, STATUS

pytest_plugins = ["support.origin_fixtures"]

DAY = 86400
URL = "https://a.test/"
SECRET = "[secret api]\nenv = TOKEN\nhosts = a.test\n"
VALUE = "a-value-that-is-secret"


def examine(caller, row):
    """doctor's status, and the health and whole text of one row."""
    doctor = caller.ctl("doctor")
    assert VALUE not in doctor.stdout + doctor.stderr
    rows = doctor.stdout.replace("\n ", " ").splitlines()
    (line,) = [line for line in rows if line.startswith(f"{row} ")]
    return doctor.status, *line.split(None, 2)[1:]


def test_a_good_authority_is_checked_once_a_month(egress):
    checked = egress.caller.state / "authority/checked"
    assert examine(egress.caller, "authority")[:2] == (0, "ok")
    assert not checked.parent.exists()
    assert egress.statuses(URL) == [200]
    assert examine(egress.caller, "authority")[:2] == (0, "ok")
    certificate = checked.with_name("certificate.pem").read_text()
    first = checked.stat().st_mtime_ns
    assert egress.statuses(URL) == [200]
    assert checked.stat().st_mtime_ns == first
    for days in (-31, 3):
        before = time.time()
        os.utime(checked, (before + days * DAY,) * 2)
        assert egress.statuses(URL) == [200]
        assert before <= checked.stat().st_mtime <= time.time()
    assert checked.with_name("certificate.pem").read_text() == certificate


def redate(directory, certificates, start, end):
    """The same authority, valid between two days that are counted from today."""
    request, signed = certificates.base / "redate.csr", certificates.base / "redate.pem"
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    start, end = (
        time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + days * DAY))
        for days in (start, end)
    )
    for words in [
        f"x509 -x509toreq -in {certificate} -signkey {key} -out {request}",
        f"ca -config config -batch -notext -selfsign -keyfile {key} -in {request}"
        f" -extensions authority -startdate {start} -enddate {end} -out {signed}",
    ]:
        subprocess.run(
            ["openssl", *words.split()], cwd=certificates.base, check=True, capture_output=True
        )
    certificate.write_text(signed.read_text())


@pytest.mark.parametrize("days", [(3, 3650), (-10, -3)], ids=["ahead", "expired"])
def test_an_authority_that_is_out_of_date_is_named_and_renewed(egress, certificates, days):
    directory = egress.caller.state / "authority"
    assert egress.statuses(URL) == [200]
    key = (directory / "key.pem").read_text()
    redate(directory, certificates, *days)
    status, health, text = examine(egress.caller, "authority")
    assert (status, health) == (0, "warning") and "out of date" in text
    assert egress.statuses(URL) == [200]
    assert examine(egress.caller, "authority")[:2] == (0, "ok")
    assert (directory / "key.pem").read_text() == key


@pytest.mark.parametrize("name", ["key.pem", "certificate.pem"])
def test_a_damaged_authority_is_named_and_replaced(egress, name):
    assert egress.statuses(URL) == [200]
    os.truncate(egress.caller.state / "authority" / name, 100)
    status, health, text = examine(egress.caller, "authority")
    assert (status, health) == (0, "warning") and f"{name} in the state directory is dam" in text
    assert egress.statuses(URL) == [200]


def test_an_authority_that_others_can_use_fails(egress):
    assert egress.statuses(URL) == [200]
    (egress.caller.state / "authority/key.pem").chmod(0o644)
    status, health, text = examine(egress.caller, "authority")
    assert (status, health) == (1, "FAILED") and "chmod 600" in text
    run = egress.sh("true")
    assert run.status == 125 and "chmod 600" in run.stderr


@pytest.mark.parametrize(
    ("key", "more"),
    [
        ("read", {}),
        ("write", {}),
        ("ca_file", {}),
        ("ca_file", {"allow": None, "tunnel": "a.test"}),
    ],
)
def test_a_grants_missing_path_is_named(egress, certificates, key, more):
    path = egress.caller.base / "wanted"
    egress.grant(**{key: path}, **more)
    status, health, text = examine(egress.caller, "grants")
    assert (status, health) == (1, "FAILED")
    assert f"[grant out] {key}" in text and str(path) in text
    assert egress.statuses(URL) != [200]
    egress.caller.write(path, certificates.authority.read_text())
    assert examine(egress.caller, "grants")[:2] == (0, "ok")
    assert egress.statuses(URL) == [200]


def test_a_ca_file_with_no_certificate_is_named(egress):
    egress.grant(ca_file=egress.caller.write(egress.caller.base / "words", "not a certificate\n"))
    status, health, text = examine(egress.caller, "grants")
    assert (status, health) == (1, "FAILED") and "holds no certificate" in text


def test_a_missing_secret_is_named(egress):
    egress.grant(SECRET)
    assert examine(egress.caller, "secrets")[:2] == (0, "ok")
    egress.grant(SECRET, secrets="api")
    status, health, text = examine(egress.caller, "secrets")
    assert (status, health) == (1, "FAILED") and "osaboxctl secret set api" in text
    egress.caller.ctl("secret", "set", "api", input=VALUE).check()
    assert examine(egress.caller, "secrets")[:2] == (0, "ok")
    assert egress.statuses(URL) == [200]


@pytest.mark.parametrize("name", ["vault", "vault.key"])
def test_a_damaged_vault_is_named_and_fails_where_runs_do(egress, name):
    egress.caller.ctl("secret", "set", "api", input=VALUE).check()
    (path,) = egress.caller.base.rglob(name)
    os.truncate(path, 50)
    for keys, expected in [({}, (0, "warning", 0)), ({"secrets": "api"}, (1, "FAILED", 125))]:
        egress.grant(SECRET, **keys)
        status, health, text = examine(egress.caller, "secrets")
        assert (status, health, egress.sh("true").status) == expected
        assert f"{path} is " in text


@pytest.mark.parametrize("way", ["allow", "tunnel"])
def test_the_systems_roots_are_found_where_opensuse_keeps_them(egress, certificates, way):
    user = egress.caller
    if os.path.exists("/etc/pki/ca-trust"):
        pytest.skip("this host has roots in /etc/pki, which come first")
    roots = user.mkdir(user.base / "ssl")
    egress.grant(**{"allow": None, way: "a.test"}, ca_file=None)
    script = 'mount --bind "$0" /etc/ssl && exec unshare -U --map-user=$1 --map-group=$2 "${@:3}"'
    moved = ["unshare", "-Urm", "bash", "-c", script, roots, str(user.uid), str(user.gid)]
    visit = [*moved, *user.launch(*AGENT, "-c", f"{STATUS} {URL}")]
    doctor = [*moved, program("osaboxctl"), "doctor"]
    assert user.call(*visit).stdout == ("502 " if way == "allow" else "000 ")
    assert "Install the package ca-certificates" in user.call(*doctor).stdout
    user.write(roots / "ca-bundle.pem", certificates.authority.read_text())
    assert user.call(*visit).stdout == "200 "
    assert " /etc/ssl/ca-bundle.pem\n" in user.call(*doctor).stdout
