"""A project at the coding level, and a server on loopback for every host of a preset grant."""

import contextlib
import io
import os
import re
import shutil
import tarfile
import zipfile

import pytest

from support.origin import Certificates, Origin
from support.places import TOP


def preset_hosts():
    """By grant."""
    text = (TOP / "policy/presets.ini").read_text()
    return {
        name: sorted(
            {
                entry.strip().split("/")[0]
                for line in re.findall(r"^(?:allow|post) *=(.*)", keys, re.MULTILINE)
                for entry in line.split(",")
            }
        )
        for name, keys in re.findall(r"^\[grant (\S+)\]([^[]*)", text, re.MULTILINE)
    }


class PresetCertificates(Certificates):
    def __init__(self):
        super().__init__()
        hosts = [host for hosts in preset_hosts().values() for host in hosts]
        self._issue("presets", ["a.test", *hosts], "-days 30")


class Routes(dict):
    """Unlike an origin, a registry does not know every path."""

    def get(self, path, _):
        return super().get(path, lambda exchange: exchange.reply(b"", 404))


class Project:
    """The user's work directory. `registry` answers for the hosts of every preset grant."""

    def __init__(self, user, registry, certificates):
        self.user, self.registry, self.certificates = user, registry, certificates
        registry.routes = Routes()
        for name, hosts in preset_hosts().items():
            self.add_grant(name, f"extends = {name}", hosts)

    def add_grant(self, name, keys, hosts):
        pins = "".join(f"resolve = {host}=127.0.0.1:{self.registry.port}\n" for host in hosts)
        authority = self.certificates.authority
        self.user.add_to_policy(f"[grant {name}]\n{keys}\n{pins}ca_file = {authority}\n")

    def install(self, path, program):
        """Puts a copy of a program in the user's home. A symlink would give its origin away."""
        path = self.user.home / path
        self.user.mkdir(path.parent)
        shutil.copy(program, path)
        os.chown(path, self.user.uid, self.user.gid)
        return path

    def put_on_path(self, directory):
        self.user.env["PATH"] = f"{self.user.home / directory}:{self.user.env['PATH']}"

    def run(self, script, *grants, **options):
        """Returns the output of a script that must succeed, with nothing denied or held."""
        flags = [f"--grant={grant}" for grant in grants]
        run = self.user.run(
            "--level", "coding", *flags, "-c", f"set -e\n{script}", timeout=180, **options
        )
        assert run.status == 0, run.stdout + run.stderr
        assert "osabox:" not in run.messages, run.stderr
        return run.stdout

    def entries(self):
        return {path.name for path in self.user.work.iterdir()}


def tarball(top, files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def need(name):
    """The file behind one of the system's programs."""
    if not (path := shutil.which(name, path="/usr/bin:/usr/local/bin")):
        pytest.skip(f"needs {name}")
    return os.path.realpath(path)


@pytest.fixture(scope="session")
def preset_certificates():
    with contextlib.closing(PresetCertificates()) as made:
        yield made


@pytest.fixture
def project(user, preset_certificates):
    with contextlib.closing(Origin(preset_certificates, "presets")) as registry:
        yield Project(user, registry, preset_certificates)
