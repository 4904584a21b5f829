"""The built-in presets, `extends`, toolchains, and `osaboxctl policy init`."""

import contextlib
import json
import re
import shutil

import pytest

from support.origin import Certificates, Origin
from support.origin_nginx import Nginx, find, git
from support.places import TOP
from support.session import Session

BASE = "[trust]\n*/* = strict\n[level strict]\nrung = 2\n"
PRESETS = (TOP / "policy/presets.ini").read_text()
GRANTS = {
    name: [
        entry.split("/")[0]
        for line in re.findall(r"^allow *= (.*)", body, re.MULTILINE)
        for entry in line.split(", ")
    ]
    for name, body in re.findall(r"^\[grant (\w+)\]([^[]*)", PRESETS, re.MULTILINE)
}
AGENT = ["--agent", "coder", "--trust", "host"]


def keys(user, policy):
    """The last table of `policy show`, by section and key."""
    user.write_policy(policy)
    rows = (re.split(r"  +", line) for line in user.ctl("policy", "show").check().splitlines())
    return {(row[0], row[1]): row[2] for row in rows if len(row) == 3}


def program(caller, path, says):
    return caller.write(caller.home / path, f"#!/bin/sh\necho {says}\n", 0o755).parent


def coding(caller, script, *options, path=(), **variables):
    variables["PATH"] = ":".join([*map(str, path), "/usr/bin", "/bin"])
    return caller.run("--level", "coding", *options, "-c", script, env=variables)


def test_coding_keeps_its_limits_under_the_built_in_defaults(user):
    user.write_policy((TOP / "policy.ini").read_text().replace("= strict + web", "= coding"))
    rows = [line.split() for line in user.ctl("policy", "show").check().splitlines()]
    assert ["coding", "1", "native", "4G", "none", "1024", "10m", "2G", "10G", "30m"] in rows


@pytest.mark.parametrize("name", GRANTS)
def test_a_preset_grant_is_the_same_by_flag_and_by_row(user, name):
    user.write_policy(BASE)
    (by_flag,) = user.osabox("explain", "--json", "--grant", name).json()["egress_rules"]
    user.write_policy(BASE.replace("= strict", f"= strict + {name}"))
    assert user.osabox("explain", "--json", *AGENT).json()["egress_rules"] == [by_flag]
    assert by_flag["methods"] == ["GET", "HEAD"]
    assert by_flag["requests"] >= 5000 and by_flag["bytes"] >= 5 << 30


def test_defaults_guard_a_preset_too(user):
    user.write_policy(BASE + "[defaults]\nhide = *.example\nengine = podman\nimage = none\n")
    user.write("a.example", "")
    assert "Permission denied" in coding(user, "cat a.example").stderr
    user.write_policy(BASE + "[defaults]\nworkdirs = /nonexistent\n")
    assert "outside the workdirs of level coding" in coding(user, "true").stderr


def test_a_section_replaces_the_preset_unless_it_extends_it(user):
    shown = keys(
        user,
        BASE + "[grant npm]\nallow = a.test\n[grant mine]\nextends = npm\nallow = b.test\n"
        "[grant pypi]\nextends = pypi\nallow = c.test\nmethods = GET\n"
        "[level a]\nextends = b\nenv = X=a\nkeep_env = A\n"
        "[level b]\nextends = coding\nenv = X=b, Y=b\nkeep_env = B\n[defaults]\nenv = Y=d, Z=d\n",
    )
    assert shown["grant mine", "allow"] == "a.test, b.test"
    assert ("grant mine", "post") not in shown
    assert shown["grant pypi", "allow"] == "pypi.org, files.pythonhosted.org, c.test"
    assert shown["grant pypi", "methods"] == "GET"
    assert (shown["grant pypi", "bytes"], shown["grant mine", "bytes"]) == ("10G/1d", "20M")
    assert (shown["level a", "env"], shown["level a", "keep_env"]) == ("Z=d, Y=b, X=a", "A")
    assert shown["level a", "home"] == "project"


@pytest.mark.parametrize(
    "text, fault",
    [
        (
            "[level a]\nextends = b\n[level b]\nextends = a\n",
            ":8: extends goes in a circle: a, b, a",
        ),
        ("[grant a]\nextends = a\n", ":6: [grant a] extends itself"),
        (
            "[level a]\nextends = codng\n",
            ':6: extends: there is no [level codng]. Did you mean "cod',
        ),
        ("[defaults]\nextends = coding\n", ":6: [defaults] cannot extend"),
        ("toolchains = rsut\n", ':5: unknown toolchain "rsut"'),
        ("[grant a]\npost = a.test\n", ":6: post: cannot use"),
        ("[grant a]\nextends = goproxy\ntunnel = a.test\n", ":7: tunnel cannot be combined"),
        (
            "".join(f"[level l{i}]\nextends = l{i + 1}\n" for i in range(20)) + "[level l20]\n",
            "more than 16",
        ),
        (
            "[grant a]\nallow = {0}\n[grant b]\nextends = a\nallow = {0}\n".format(
                "a.test," * 2000
            ),
            "too much of allow",
        ),
    ],
    ids=["circle", "itself", "unknown", "defaults", "tool", "post", "tunnel", "deep", "long"],
)
def test_faults_are_named(user, text, fault):
    user.write_policy(BASE + text)
    run = user.ctl("policy", "check")
    assert run.status == 1 and fault in run.stderr, run


def test_a_preset_does_not_widen_an_agents_row(user):
    for flag in ["--level", "coding"], ["--grant", "npm"]:
        assert "would widen" in user.run(*AGENT, *flag, "--", "true").stderr
    user.write_policy(
        "[trust]\n*/* = bare\n[level bare]\nrung = 1\n[level tools]\nrung = 1\ntoolchains = go\n"
    )
    assert "would widen" in user.run(*AGENT, "--level", "tools", "--", "true").stderr


@pytest.mark.parametrize("value", ["~/bin", "/a:~/bin", "/a:$PATH", "${HOME}/x", "$V:/a"])
def test_check_catches_what_only_a_shell_expands_and_the_policy_still_loads(user, value):
    user.write_policy(BASE + f'env = A=a~/b, B=$PWD, C=~x, "D=ssh -F $HOME/x"\nenv = V={value}\n')
    run = user.ctl("policy", "check")
    assert run.status == 1 and f":6: env: V={value} is set exactly as written" in run.stderr
    assert user.run("--", "printenv", "V").check() == f"{value}\n"


@pytest.mark.parametrize("path, private", [("~/.cargo/bin", False), ("~/.cargo", True)])
def test_a_toolchain_is_not_private_data(user, path, private):
    user.write_policy(f"[trust]\n*/* = coding + crates + own\n[grant own]\nread = {path}\n")
    run = user.ctl("policy", "check")
    assert ": ok" in run.check() and ("private data" in run.stderr) == private


def test_init_writes_a_policy_that_works_and_never_replaces_one(caller):
    tools = program(caller, ".cargo/bin/cargo", "mine")
    assert "crates" in caller.ctl("policy", "init", env={"PATH": "/nowhere"}).check()
    path = caller.config / "policy.ini"
    text = path.read_text()
    assert re.search(r"^coder/\* = coding \+ crates\b", text, re.MULTILINE)
    assert caller.ctl("policy", "check").stderr == ""
    assert caller.run(*AGENT, "--", "cargo", env={"PATH": tools}).check() == "mine\n"
    again = caller.ctl("policy", "init")
    assert again.status == 1 and "exists already" in again.stderr
    assert path.read_text() == text
    link = caller.symlink("link.ini", "absent.ini")
    assert caller.ctl("policy", "init", "--policy", link).status == 1 and not link.exists()


def test_toolchains_are_found_in_the_callers_order_without_their_credentials(caller):
    nvm = caller.home / "elsewhere/nvm"
    path = [
        program(caller, "private/cargo-private", "private"),
        program(caller, ".cargo/bin/cargo", "rustup"),
        program(caller, nvm / "versions/node/v1/bin/node", "nvm"),
        program(caller, ".local/bin/uv", "uv"),
    ]
    secrets = [".cargo/credentials.toml", ".m2/settings.xml", ".npmrc", ".local/bin/other"]
    secrets = [caller.write(caller.home / name, "token") for name in secrets]
    secrets.append(caller.write(nvm / "versions/node/v1/etc/npmrc", "token"))
    script = (
        f"cargo; node; uv; echo $PATH ${{RUSTUP_HOME-unset}}; cat {' '.join(map(str, secrets))}"
    )
    run = coding(caller, script, path=path, NVM_DIR=nvm)
    kept = ":".join(map(str, path[1:]))
    assert run.stdout == f"rustup\nnvm\nuv\n{kept}:/usr/bin:/bin:/usr/local/bin unset\n"
    assert "warning" not in run.messages
    assert coding(caller, f"touch {path[1]}/new").status != 0
    assert coding(caller, f"cat {secrets[-1]}", "--ro", nvm).stdout == "token"


@pytest.mark.parametrize(
    ("path", "variable", "top"),
    [
        *(
            (f".local/share/mise/installs/{tool}/1/bin/{name}", None, None)
            for tool, name in {
                "python": "python3",
                "node": "node",
                "go": "go",
                "java": "java",
            }.items()
        ),
        (".local/share/fnm/node-versions/v1/installation/bin/node", None, None),
        ("fnm/node-versions/v1/installation/bin/node", "FNM_DIR", "fnm"),
        (".bun/bin/bun", None, None),
        (".deno/bin/deno", None, None),
        ("go/bin/gopls", None, None),
        ("sdk/go1/bin/go", "GOROOT", "sdk/go1"),
        (".sdkman/candidates/java/1/bin/java", None, None),
        (".jdks/1/bin/java", None, None),
        ("jdk/bin/java", "JAVA_HOME", "jdk"),
    ],
)
def test_each_installer_is_found(user, path, variable, top):
    directory, name = program(user, path, "mine"), path.rpartition("/")[2]
    variables = {variable: user.home / top} if variable else {}
    run = coding(user, name, path=[directory], **variables)
    assert run.check() == "mine\n" and "on your PATH is not shown" not in run.messages
    assert user.run("-c", f"{directory}/{name}", env=variables).status == 127


def test_a_variable_or_a_link_leads_to_nothing_private(user):
    key = user.write(user.home / ".ssh/id", "key")
    note = user.write(user.home / "notes/a", "note")
    user.symlink("planted", note.parent)
    script = f"cat {key} {note}"
    run = coding(
        user, script, JAVA_HOME=user.home, GOROOT=key.parent, PYENV_ROOT=user.work / "planted"
    )
    assert (run.status, run.stdout) == (1, "")
    assert coding(user, script, GOROOT=note.parent).stdout == "note"


@pytest.mark.parametrize("root", [".config", ".local", ".local/share"])
def test_a_variable_shows_no_directory_that_holds_keys(user, root):
    names = ".config/git/credentials", ".local/share/keyrings/a", ".local/share/uv/credentials/a"
    keys = [user.write(user.home / name, "key") for name in names]
    user.write_policy("[trust]\n*/* = coding\n")
    assert user.run(*AGENT, "--", "cat", *keys, env={"GOROOT": user.home / root}).stdout == ""


def test_an_agents_flag_uncovers_no_credentials(user):
    versions = user.home / ".nvm/versions"
    token = user.write(versions / "node/v1/etc/npmrc", "token")
    plain = user.write(versions / "node/v1/etc/plain", "plain")
    user.write_policy("[trust]\n*/* = coding\n")
    for path in versions, token.parent, token:
        assert user.run(*AGENT, "--ro", path, "--", "cat", plain, token).stdout == "plain"
        assert user.run("--ro", path, "--", "cat", token).check() == "token"


def test_a_tools_own_directory_is_shown_without_its_credentials(user):
    token = user.write(user.home / ".cargo/credentials.toml", "token")
    plain = user.write(user.home / ".cargo/plain", "plain")
    assert coding(user, f"cat {plain} {token}", RUSTUP_HOME=token.parent).stdout == "plain"


def test_a_session_warns_of_a_toolchain_that_is_not_shown(user):
    user.env["PATH"] = f"{program(user, 'odd/bin/node', 'odd')}:/usr/bin:/bin"
    assert "the node on your PATH" in Session(user, "--level", "coding").started.stderr
    assert Session(user, "--level", "coding", "--quiet", name="quiet").started.stderr == ""


def test_a_new_key_does_not_take_an_entry_of_a_released_policy(user):
    user.write_policy(
        BASE + "  env = A=1\n  HOME=/tmp\n    extends=a\n    git=b\n    hide=c\n"
        "  keep_env = B,\n    snapshot\n  home = workdir\n"
        "[grant a]\nallow = a.test,\n  tcp:8443\n  websocket\n"
    )
    script = "echo $HOME $extends $git $hide $snapshot"
    assert user.run("-c", script, env={"snapshot": "d"}).check() == "/tmp a b c d\n"
    plan = user.osabox("explain", "--json", "--grant", "a").json()
    assert plan["allow"] == ["a.test", "tcp:8443", "websocket"]


def test_a_toolchain_that_is_not_shown_is_not_replaced_silently(user):
    path = [program(user, "odd/bin/node", "odd")]
    assert coding(user, "echo $PATH", path=["/usr/sbin/"]).stdout.startswith("/usr/sbin/:")
    assert "the node on your PATH is not shown" in coding(user, "true", path=path).messages
    shown = coding(user, "node", "--ro", user.home / "odd", path=path)
    user.write_policy(BASE + "[toolchain node]\nextends = node\nread = ~/odd\nenv = AT=~/odd\n")
    named = coding(user, f"node && test $AT = {user.home}/odd", path=path)
    assert (shown.check(), shown.messages) == (named.check(), named.messages) == ("odd\n", "")


def test_coding_hides_and_holds_but_leaves_packages_whole(user):
    hidden = [".env", ".env.local", "app/.env"]
    plain = [".env.example", "py/.env/pyvenv.cfg", "node_modules/a/.env", "v/site-packages/.env"]
    for name in hidden + plain:
        user.write(name, f"{name}\n")
    assert coding(user, f"cat {' '.join(hidden + plain)}").stdout.split() == plain
    held = [".envrc", "a/.cargo/config.toml", "a/.npmrc", "target/.mcp.json"]
    kept = [
        "Makefile",
        "node_modules/a/.vscode/tasks.json",
        "node_modules/a/.npmrc",
        ".venv/.envrc",
    ]
    made = " ".join([*held, *kept, ".claude/node_modules/x"])
    run = coding(user, f"for f in {made}; do mkdir -p $(dirname $f); echo > $f; done")
    assert set(held) <= set(run.result["held"])
    assert [name for name in made.split() if (user.work / name).exists()] == kept


@pytest.fixture(scope="module")
def registries():
    """Certificates for every host of the preset grants."""
    with contextlib.closing(Certificates()) as made:
        made._issue("good", [host for hosts in GRANTS.values() for host in hosts], "-days 30")
        yield made


@pytest.fixture
def origin(registries):
    with contextlib.closing(Origin(registries)) as made:
        yield made


def pin(user, registries, port, more=""):
    """Every preset grant as it ships, with all its hosts pinned to loopback."""
    user.write_policy(
        BASE
        + "".join(
            f"[grant {name}]\nextends = {name}\nca_file = {registries.authority}\n{more}\n"
            + "".join(f"resolve = {host}=127.0.0.1:{port}\n" for host in hosts)
            for name, hosts in GRANTS.items()
        )
    )


def test_the_grants_allow_downloads_by_method_and_path(user, registries, origin):
    allowed = [
        f"GET {host}/a" for hosts in GRANTS.values() for host in hosts if "storage" not in host
    ]
    allowed += [
        "GET storage.googleapis.com/proxy-golang-org-prod/a.zip",
        "POST registry.npmjs.org/-/npm/v1/security/advisories/bulk",
        "POST github.com/a/b.git/git-upload-pack",
    ]
    refused = [f"{method} {hosts[0]}/a" for hosts in GRANTS.values() for method in ("PUT", "POST")]
    refused += [
        "GET storage.googleapis.com/other/a.zip",
        "PUT registry.npmjs.org/-/npm/v1/security/advisories/bulk",
        "POST registry.npmjs.org/-/npm/v1/security/advisories/bulk/more",
        "POST github.com/a/b.git/git-receive-pack",
        "POST github.com/a/b/issues/git-upload-pack",
        "POST github.com/a/../git-upload-pack",
        "POST github.com/a/b?/git-upload-pack",
        "POST codeload.github.com/a/b/git-upload-pack",
    ]
    pin(user, registries, origin.port)
    curl = " --next ".join(
        "-so /dev/null -w '%{{http_code}} ' --path-as-is -X {} 'https://{}'".format(*line.split())
        for line in allowed + refused
    )
    run = coding(user, f"curl {curl}", *(f"--grant={name}" for name in GRANTS))
    assert run.stdout.split() == ["200"] * len(allowed) + ["403"] * len(refused)
    assert len(origin.requests) == len(allowed)


def test_git_clones_and_cannot_push(user, registries):
    if not (find("nginx") and find("fcgiwrap")):
        pytest.skip("needs nginx and fcgiwrap")
    with contextlib.closing(Nginx(registries)) as nginx:
        path, directory = nginx.repository()
        first = git("-C", directory, "rev-parse", "main")
        commit = "git -c user.name=A -c user.email=a@a.test commit -qm more --allow-empty"
        pin(user, registries, nginx.port)
        coding(
            user, f"git clone -q https://github.com/{path} . && {commit}", "--grant=github"
        ).check()
        assert "403" in coding(user, "git push", "--grant=github").stderr
        assert git("-C", directory, "rev-parse", "main") == first
        pin(user, registries, nginx.port, "methods = GET, POST")
        coding(user, "git push", "--grant=github").check()
        assert git("-C", directory, "rev-parse", "main") != first


UPLOADS = {
    "npm": "npm publish --fetch-retries 0 --no-update-notifier --//registry.npmjs.org/:_authToken=x",
    "pypi": "twine upload -u a -p b --repository-url https://pypi.org/legacy/ a-1.tar.gz",
}


@pytest.mark.slow("starts npm or twine twice")
@pytest.mark.not_sanitized("needs npm and twine")
@pytest.mark.parametrize("grant", UPLOADS)
def test_nothing_can_be_published(user, registries, origin, grant):
    if not shutil.which(tool := UPLOADS[grant].split()[0], path="/usr/bin"):
        pytest.skip(f"needs {tool}")
    user.write("package.json", json.dumps({"name": "a", "version": "1.0.0"}))
    user.write("a-1/PKG-INFO", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
    user.write("a-1/a.py", "")
    user.call("tar", "czf", "a-1.tar.gz", "a-1").check()
    origin.serve("/a", b"{}")

    def uploads():
        return [request for request in origin.requests if request.method != "GET"]

    pin(user, registries, origin.port)
    run = coding(user, UPLOADS[grant], f"--grant={grant}")
    assert run.status != 0 and "403" in run.stdout + run.stderr and not uploads()
    pin(user, registries, origin.port, "methods = GET, PUT, POST")
    coding(user, UPLOADS[grant], f"--grant={grant}").check()
    assert uploads()


@pytest.mark.slow("starts npm and pip")
@pytest.mark.not_sanitized("needs npm")
def test_npm_and_pip_download(user, registries):
    if not all(map(find, ["npm", "pip", "nginx", "fcgiwrap"])):
        pytest.skip("needs npm, pip, nginx and fcgiwrap")
    with contextlib.closing(Nginx(registries)) as nginx:
        nginx.publish_wheel("a", "print('pip')")
        nginx.publish_npm("a", "console.log('npm')")
        listing = (nginx.base / "files/npm/a").read_text()
        nginx.put("a", listing.replace("a.test", "registry.npmjs.org"))
        pin(user, registries, nginx.port)
        script = "npm install a >&2 && node node_modules/a && pip install -qt . a && python3 a.py"
        assert coding(user, script, "--grant=npm", "--grant=pypi").check() == "npm\npip\n"
