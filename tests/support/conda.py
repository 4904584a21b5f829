"""Programs and libraries that Debian lacks, or has in another version."""

import shutil
import subprocess

import pytest


def fetch_from_conda_forge(prefix, *packages):
    if not shutil.which("micromamba"):
        pytest.skip(f"needs micromamba, to fetch {' and '.join(packages)} from conda-forge")
    create = ["micromamba", "create", "-y", "--no-deps", "-p", prefix]
    channel = ["--override-channels", "-c", "conda-forge"]
    done = subprocess.run(
        [*create, *channel, *packages], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
