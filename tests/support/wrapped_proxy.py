"""The proxy with a library of a test's choosing, which `osabox` would not pass on to it."""

import shutil

from support.places import prefix, program, public_directory, remove_tree


def preload_in_proxy(request, monkeypatch, library):
    """The test then uses a copy of the installation. Returns where the library is in that."""
    copy = public_directory()
    request.addfinalizer(lambda: remove_tree(copy))
    shutil.copytree(prefix(), copy, symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("OSABOX_PREFIX", str(copy))
    loaded = shutil.copy(library, copy)
    script = program("osabox-proxy")
    real = script.rename(copy / script.name)
    script.write_text(f'#!/bin/sh\nLD_PRELOAD={loaded} exec {real} "$@"\n')
    script.chmod(0o755)
    return loaded
