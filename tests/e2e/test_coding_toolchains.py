"""A day's work with each toolchain needs only `--level coding` and the grant of its registry.

The programs are real, and lie in the user's home as its version manager would put them. Debian 12
has neither pyenv nor rustup, so a few lines of shell choose the version as those do.
"""

import base64
import hashlib
import importlib.metadata
import importlib.util
import json
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support.coding import need, tarball, zipped
from support.conda import fetch_from_conda_forge
from support.places import BUILD

pytest_plugins = ["support.coding"]
pytestmark = [
    pytest.mark.slow("real package managers and compilers"),
    pytest.mark.not_sanitized("the time goes to other programs"),
]

PYTHON = f"python3.{sys.version_info.minor}"
PYENV_SHIM = """#!/bin/sh
version=$(cat .python-version 2>/dev/null || cat {root}/version)
exec {root}/versions/$version/bin/{python} "$@"
"""
PYTHON_TEST = """
import subprocess
def test_a_script(tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\\necho ran")
    script.chmod(0o755)
    assert subprocess.check_output([script]) == b"ran\\n"
"""
BASE_PREFIX = ".venv/bin/python -c 'import sys; print(sys.base_prefix)'"
RUSTUP = """#!/bin/sh -e
export RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}"
RUSTUP_TOOLCHAIN=$(sed -n 's/^default_toolchain = "\\(.*\\)"/\\1/p' "$RUSTUP_HOME/settings.toml")
export RUSTUP_TOOLCHAIN
exec "$RUSTUP_HOME/toolchains/$RUSTUP_TOOLCHAIN/bin/${0##*/}" "$@"
"""


def install_python(project, prefix):
    project.install(f"{prefix}/bin/{PYTHON}", need(PYTHON))
    prefix = project.user.home / prefix
    for name in ("python", "python3"):
        project.user.symlink(prefix / "bin" / name, PYTHON)
    project.user.symlink(prefix / "lib" / PYTHON, f"/usr/lib/{PYTHON}")
    return prefix


def publish_pytest(registry):
    """The pytest that runs this, in one wheel with all that it imports."""
    version = importlib.metadata.version("pytest")
    files = {}
    for module in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "attr", "py"):
        if spec := importlib.util.find_spec(module):
            first = Path(spec.origin)
            package = first.name == "__init__.py"
            for file in first.parent.rglob("*.py") if package else [first]:
                files[str(file.relative_to(first.parents[package]))] = file.read_bytes()
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: pytest\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\npytest = pytest:console_main\n",
        "RECORD": "",
    }
    files |= {f"pytest-{version}.dist-info/{name}": text for name, text in about.items()}
    wheel = f"pytest-{version}-py3-none-any.whl"
    link = f'<!DOCTYPE html><a href="https://files.pythonhosted.org/packages/{wheel}">{wheel}</a>'
    registry.serve("/simple/pytest/", link.encode(), headers={"Content-Type": "text/html"})
    registry.serve(f"/packages/{wheel}", zipped(files))


def test_python_from_pyenv(project):
    user, root = project.user, project.user.home / ".pyenv"
    prefix = install_python(project, ".pyenv/versions/mine")
    user.write(root / "version", "mine\n")
    user.write(root / "shims/python3", PYENV_SHIM.format(root=root, python=PYTHON), 0o755)
    project.put_on_path(".pyenv/shims")
    publish_pytest(project.registry)
    user.write("test_it.py", PYTHON_TEST)
    project.run("python3 -m venv .venv; .venv/bin/pip install pytest", "pypi")
    assert project.run(BASE_PREFIX) == f"{prefix}\n"
    user.env["VIRTUAL_ENV"] = user.work / ".venv"
    project.put_on_path(user.work / ".venv/bin")
    output = project.run("command -v pytest; pytest")
    assert output.startswith(f"{user.work}/.venv/bin/pytest\n") and "1 passed" in output
    assert project.entries() == {"test_it.py", ".venv", ".pytest_cache", "__pycache__"}


@pytest.fixture
def uv():
    directory = BUILD.with_name(f"{BUILD.name}-uv")
    if not (directory / "bin/uv").exists():
        fetch_from_conda_forge(directory, "uv")
    return directory / "bin/uv"


def test_python_from_uv(project, uv):
    name = f"cpython-{platform.python_version()}-linux-{platform.machine()}-gnu"
    prefix = install_python(project, f".local/share/uv/python/{name}")
    project.install(".local/bin/uv", uv)
    project.put_on_path(".local/bin")
    publish_pytest(project.registry)
    project.user.write("test_it.py", PYTHON_TEST)
    project.run("uv venv; uv pip install pytest", "pypi")
    assert project.run(BASE_PREFIX) == f"{prefix}\n"
    assert "1 passed" in project.run("uv run pytest")
    assert project.entries() == {"test_it.py", ".venv", ".pytest_cache", "__pycache__"}


def publish_npm(registry, name, files, **fields):
    manifest = {"name": name, "version": "1.0.0", **fields}
    data = tarball("package", files | {"package.json": json.dumps(manifest)})
    path = f"/{name}/-/{name}-1.0.0.tgz"
    manifest["dist"] = {
        "tarball": f"https://registry.npmjs.org{path}",
        "integrity": f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}",
    }
    index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    registry.serve(f"/{name}", json.dumps(index).encode())
    registry.serve(path, data)


def test_node_from_nvm(project):
    user, registry = project.user, project.registry
    node = project.install(".nvm/versions/node/v20.0.0/bin/node", need("node"))
    user.symlink(node.with_name("npm"), need("npm"))
    project.put_on_path(node.parent)
    user.env["NVM_DIR"] = user.home / ".nvm"

    parts = {f"part{number}": "^1" for number in range(49)}
    # Published packages have such files, and must keep them.
    strays = {".env": "stray", ".vscode/settings.json": "{}"}
    for name in parts:
        publish_npm(registry, name, strays | {"index.js": "module.exports = 1"})
    bundler = f"""#!/usr/bin/env node
        const sum = {list(parts)}.map(require).reduce((a, b) => a + b);
        require("fs").writeFileSync("dist.js", `module.exports = ${{sum}}`);"""
    scripts = {"postinstall": "touch installed"}
    fields = {"bin": {"bundler": "cli.js"}, "dependencies": parts, "scripts": scripts}
    publish_npm(registry, "bundler", {"cli.js": bundler}, **fields)
    audit = "/-/npm/v1/security/advisories/bulk"
    registry.serve(audit, b"{}")

    scripts = {"build": "bundler", "test": "node test.js"}
    manifest = {"name": "app", "version": "1.0.0", "scripts": scripts}
    user.write("package.json", json.dumps(manifest | {"devDependencies": {"bundler": "^1"}}))
    user.write("test.js", "console.log(require('./dist'), process.execPath)")
    assert f"\n49 {node}\n" in project.run("npm install && npm run build && npm test", "npm")
    assert len(registry.requests) > 100 and audit in registry.targets
    assert project.run("cat node_modules/part0/.env node_modules/part0/.vscode/*") == "stray{}"

    project.run("npm pack")
    sources = {"package.json", "test.js", "dist.js"}
    with tarfile.open(user.work / "app-1.0.0.tgz") as packed:
        assert {name.removeprefix("package/") for name in packed.getnames()} == sources
    assert project.entries() == sources | {"package-lock.json", "node_modules", "app-1.0.0.tgz"}


def test_cargo_from_rustup(project):
    user, registry = project.user, project.registry
    version = subprocess.check_output([need("cargo"), "--version"], text=True)
    if int(re.search(r" 1\.(\d+)|$", version)[1] or 0) < 70:
        pytest.skip("needs cargo 1.70 or later, which reads the index over HTTPS")
    tools = user.home / ".rustup/toolchains/stable/bin"
    user.write(user.home / ".rustup/settings.toml", 'default_toolchain = "stable"\n')
    user.write(user.home / ".cargo/bin/rustup", RUSTUP, 0o755)
    for name in ("cargo", "rustc", "rustdoc"):
        project.install(tools / name, need(name))
        user.symlink(user.home / ".cargo/bin" / name, "rustup")
    credentials = user.write(user.home / ".cargo/credentials.toml", "")
    project.put_on_path(".cargo/bin")

    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {"Cargo.toml": package.format("answer"), "src/lib.rs": "pub const IT: u8 = 42;"}
    crate = tarball("answer-1.0.0", files)
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    registry.serve("/config.json", b'{"dl": "https://static.crates.io/crates"}')
    registry.serve("/an/sw/answer", json.dumps(entry).encode())
    registry.serve("/crates/answer/1.0.0/download", crate)

    user.write("Cargo.toml", package.format("app") + '[dependencies]\nanswer = "1"\n')
    user.write(
        "src/lib.rs",
        "/// ```\n/// assert_eq!(app::IT, 42);\n/// ```\npub const IT: u8 = answer::IT;",
    )
    user.write("src/main.rs", 'fn main() { println!("{} {}", app::IT, env!("CARGO")); }')
    assert project.run("cargo build; target/debug/app", "crates") == f"42 {tools}/cargo\n"
    assert "1 passed" in project.run(f"cargo test --doc; ! test -e {credentials}")
    assert project.entries() == {"Cargo.toml", "Cargo.lock", "src", "target"}


def go_hash(files):
    lines = (
        f"{hashlib.sha256(files[name].encode()).hexdigest()}  {name}\n" for name in sorted(files)
    )
    return f"h1:{base64.b64encode(hashlib.sha256(''.join(lines).encode()).digest()).decode()}"


def test_go(project):
    user, registry = project.user, project.registry
    system = Path(need("go")).parents[1]
    root = project.install(".local/go/bin/go", system / "bin/go").parents[1]
    for entry in system.iterdir():
        if entry.name != "bin":
            user.symlink(root / entry.name, entry)
    project.put_on_path(root / "bin")

    module, about = "a.test/answer", "module a.test/answer\n"
    files = {"go.mod": about, "answer.go": "package answer\nconst It = 42\n"}
    files = {f"{module}@v1.0.0/{name}": text for name, text in files.items()}
    stored = "/proxy-golang-org-prod/answer.zip"
    registry.serve(f"/{module}/@v/v1.0.0.info", b'{"Version": "v1.0.0"}')
    registry.serve(f"/{module}/@v/v1.0.0.mod", about.encode())
    registry.redirect(f"/{module}/@v/v1.0.0.zip", f"https://storage.googleapis.com{stored}")
    registry.serve(stored, zipped(files))

    user.write("go.mod", f"module app\ngo 1.19\nrequire {module} v1.0.0\n")
    # With these, go does not ask the checksum database, whose signature no test can make.
    sums = {"v1.0.0": go_hash(files), "v1.0.0/go.mod": go_hash({"go.mod": about})}
    user.write("go.sum", "".join(f"{module} {name} {value}\n" for name, value in sums.items()))
    user.write("main.go", f'package main\nimport "{module}"\nfunc main() {{ println(answer.It) }}')
    script = "go mod download; go run . 2>&1; go env GOROOT"
    assert project.run(script, "goproxy") == f"42\n{root}\n"
    assert project.entries() == {"go.mod", "go.sum", "main.go"}
    # Go makes the directories of its cache read-only.
    user.ctl("home", "remove", user.work).check()
    assert not list(user.state.rglob("answer.go"))
