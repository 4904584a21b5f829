"""Anthropic's sandbox-runtime, a real caller of bwrap. `./dev test` fetches it from npm."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from support.bwrap import REAL, link_as_bwrap
from support.places import BUILD
from support.processes import descendants

MODULES = BUILD / "npm/node_modules"

# Each write that works prints its name. The command then waits for its input to end.
SCRIPT = """
for name in inside denied/file ../home/outside .bashrc; do
    echo text 2>/dev/null >$name && echo $name
done
cat ../home/secret 2>/dev/null
echo waiting; read -r _ || true
"""


def why_missing():
    if not (MODULES / "@anthropic-ai/sandbox-runtime").exists():
        return "needs sandbox-runtime, which ./dev test fetches if it has npm and its registry"
    missing = [name for name in ("node", "socat", "rg") if not shutil.which(name)]
    return f"sandbox-runtime needs {', '.join(missing)}" if missing else ""


needs_sandbox_runtime = pytest.mark.skipif(bool(why_missing()), reason=why_missing())


def programs_below(pid):
    found = set()
    for process in descendants(pid):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/{process}/exe"))
    return found


def start(caller, modules, **network):
    """Runs it from `modules`, on SCRIPT. No host is allowed, and none is asked for."""
    secret = caller.write(caller.home / "secret", "secret\n")
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": [], **network},
        "filesystem": {
            "allowWrite": [str(caller.work)],
            "denyWrite": [str(caller.mkdir("denied"))],
            "denyRead": [str(secret)],
        },
    }
    path = caller.write(caller.base / "settings.json", json.dumps(settings))
    main = modules / "@anthropic-ai/sandbox-runtime/dist/cli.js"
    return caller.spawn(
        *("node", main, "--settings", path, "-c", SCRIPT),
        stdin=subprocess.PIPE,
        env={"TMPDIR": caller.mkdir(caller.base / "tmp")},
    )


def assert_it_confines(caller, modules, **network):
    ours = link_as_bwrap(caller).resolve()
    process = start(caller, modules, **network)
    seen = []
    while (line := process.stdout.readline().decode()) not in ("", "waiting\n"):
        seen.append(line.strip())
    running = programs_below(process.pid)
    run = caller.finish(process)
    assert (run.status, seen) == (0, ["inside"]), run
    assert str(ours) in running and str(REAL) not in running
    assert (caller.work / "inside").read_text() == "text\n"
    assert not (caller.home / "outside").exists()

    control = caller.call("sh", "-c", SCRIPT).check().split()
    assert control == ["inside", "denied/file", "../home/outside", ".bashrc", "secret", "waiting"]
