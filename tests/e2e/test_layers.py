"""Dependencies point one way: between folders, between subfolders, and between files."""

import graphlib
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from support import BUILD, TOP

pytestmark = pytest.mark.not_sanitized("it reads the source and the ordinary build")

# Each folder's own dependencies. It may use those, theirs, and base/.
LAYERS = {
    "base": [],
    "plan": [],
    "cgroup": [],
    "secrets": [],
    "images": [],
    "workspace": ["plan"],
    "audit": ["plan"],
    "policy": ["plan", "images", "workspace"],
    "launcher": ["plan", "cgroup"],
    "helper": ["cgroup"],
    "netproxy": ["secrets", "policy", "audit"],
    "tools": ["netproxy"],
    "run": ["policy", "launcher", "netproxy"],
    "bwrap": ["run"],
    "gateway": ["run"],
    "doctor": ["run"],
    "selftest": ["run"],
    "cli": ["gateway", "bwrap", "helper", "doctor", "selftest", "tools"],
}


def may_use(folder):
    return {folder, "base"}.union(*map(may_use, LAYERS[folder]))


def sources():
    for folder in TOP.iterdir():
        if (folder / "meson.build").exists() and folder.name not in ("tests", "bench"):
            yield from (path.relative_to(TOP) for path in folder.rglob("*.[ch]"))


def includes():
    """A header with no folder is one that the build generates."""
    for source in sources():
        for header in re.findall(r'^#\s*include "(.*)"', (TOP / source).read_text(), re.MULTILINE):
            assert "/" in header or not (TOP / source.parent / header).exists(), source
            if "/" in header:
                yield source, Path(header)


def calls():
    """Pairs of a source file and one whose function or variable it names, by the object files."""
    ours = set(sources())
    objects = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = (BUILD / entry["file"]).resolve()
        # A preloaded library redefines functions of libc, and none of our files links to it.
        preloaded = ".so.p/" in entry["output"]
        if source.is_relative_to(TOP) and (BUILD / entry["output"]).exists() and not preloaded:
            objects[entry["output"]] = source.relative_to(TOP)
    objects = {name: source for name, source in objects.items() if source in ours}
    listing = subprocess.check_output(["nm", "-APg", *objects], cwd=BUILD, text=True)
    definers, users = defaultdict(set), defaultdict(set)
    for name, symbol, kind in re.findall(r"^(.*): (\S+) (\S)", listing, re.MULTILINE):
        (users if kind == "U" else definers)[symbol].add(objects[name])
    # A name that several programs define, such as main, says nothing of which one is meant.
    for symbol, found in definers.items():
        if len(found) == 1:
            yield from ((user, *found) for user in users[symbol])


@pytest.fixture(scope="module")
def dependencies():
    found = set(includes()), set(calls())
    assert all(found)
    return set.union(*found)


def circle(pairs):
    graph = defaultdict(set)
    for user, used in pairs:
        if user != used:
            graph[str(used)].add(str(user))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_circle_is_found():
    assert circle([("a", "b"), ("b", "c"), ("a", "c"), ("c", "c")]) is None
    assert set(circle([("a", "b"), ("b", "c"), ("c", "a")])) == {"a", "b", "c"}


def test_folders_use_only_the_layers_below_them(dependencies):
    wrong = [f"{a} uses {b}" for a, b in dependencies if b.parts[0] not in may_use(a.parts[0])]
    assert wrong == []


@pytest.mark.parametrize("folder", LAYERS)
def test_no_circle_of_subfolders(dependencies, folder):
    """A file that lies directly in the folder counts as a part of its own."""

    def part(path):
        return path.parent if len(path.parts) > 2 else path.with_suffix("")

    assert circle((part(a), part(b)) for a, b in dependencies if a.parts[0] == folder) is None


@pytest.mark.parametrize("folder", LAYERS)
def test_no_circle_of_files(dependencies, folder):
    """A source file and its header count as one."""
    pairs = [(a, b) for a, b in dependencies if a.parts[0] == folder]
    assert circle((a.with_suffix(""), b.with_suffix("")) for a, b in pairs) is None
