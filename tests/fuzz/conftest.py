"""Builds and runs libFuzzer targets. A parser joins with NAME.c and test_NAME.py, like `plan`.

For a longer search, or another one, set $OSABOX_FUZZ_RUNS or $OSABOX_FUZZ_SEED.
"""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, TOP

HERE = Path(__file__).resolve().parent

# One seed and a count of inputs, not a time, so that a run tries as much on any machine.
RUNS = int(os.environ.get("OSABOX_FUZZ_RUNS", 30_000))
SEED = int(os.environ.get("OSABOX_FUZZ_SEED", 1))

CLANG = [
    *("clang", "-std=gnu17", "-D_GNU_SOURCE", "-g", "-O1", f"-I{TOP}", f"-I{BUILD}"),
    *("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"),
    *("-ffunction-sections", "-Wl,--gc-sections"),
]


def fix_addresses():
    """The fuzzer learns from the pointers that a target compares, so they must not vary either."""
    no_randomize = 0x40000
    ctypes.CDLL(None).personality(no_randomize)  # a container may refuse, which costs only that


@pytest.fixture(scope="session")
def clang():
    if not shutil.which("clang"):
        pytest.skip("needs clang")
    runtime = subprocess.check_output(["clang", "-print-runtime-dir"], text=True).strip()
    if not any(Path(runtime).glob("libclang_rt.fuzzer*")):
        pytest.skip("needs clang's libFuzzer (Debian: libclang-rt-dev)")
    return CLANG


@pytest.fixture
def fuzz(clang, tmp_path):
    """fuzz(target, sources, seeds) tries tests/fuzz/TARGET.c, built with base/ and `sources`."""

    def run(target, sources, seeds, libraries=(), longest=4096):
        program, corpus = tmp_path / target, tmp_path / "corpus"
        files = [HERE / f"{target}.c", *sorted(TOP.glob("base/*.c")), *(TOP / s for s in sources)]
        subprocess.run([*clang, *files, *(f"-l{n}" for n in libraries), "-o", program], check=True)
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)

        options = [f"-runs={RUNS}", f"-seed={SEED}", f"-max_len={longest}", "-timeout=20"]
        done = subprocess.run(
            [program, *options, "-malloc_limit_mb=64", "-reload=0", corpus],
            preexec_fn=fix_addresses,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, f"the input is kept in {tmp_path}\n{done.stderr[-6000:]}"
        assert int(re.search(r"^Done (\d+) runs", done.stderr, re.MULTILINE)[1]) >= RUNS
        return done.stdout

    return run
