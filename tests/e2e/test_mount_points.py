"""Protected, hidden and read-only paths are mount points, which must stay where they are."""

import shutil

import pytest

from support.origin_client import CURL

pytest_plugins = ["support.origin_fixtures"]

POLICY = "config/osabox/policy.ini"
HIDDEN = "config/osabox/vault.key"
FILES = [".git/config", ".git/hooks/pre-commit", "shown/file", "shown-file", POLICY, HIDDEN]
LEVEL = "[trust]\n*/* = own\n[level own]\n{}\nprotect = .git/hooks, .git/config\n"
ENGINES = {"native": "rung = 2", "podman": "rung = 2\nengine = podman", "gvisor": "rung = 3"}
CHANGES = {
    "remove": "rm -f $files",
    "rename": "for path in $files; do mv $path $path.aside; done",
    "replace": "for path in $files; do echo new >new; mv -f new $path; done",
    "rename-directory": "for path in .git/hooks .git shown shown-file config/osabox config; do"
    " mv $path $path.aside; done",
}


@pytest.fixture(params=ENGINES)
def engine(request, user):
    if request.param == "gvisor" and not shutil.which("runsc"):
        pytest.skip("runsc is not installed")
    if request.param == "podman":
        if not (shutil.which("podman") and shutil.which("crun")):
            pytest.skip("needs podman and crun")
        user.write_policy(LEVEL.format(ENGINES["podman"]))
        if "hybrid mode" in user.run("--", "true").stderr:
            pytest.skip("crun does not start on a host with hybrid cgroups")
    return request.param


@pytest.mark.parametrize("change", CHANGES)
def test_no_covered_path_is_removed_renamed_or_replaced(caller, engine, change):
    text = LEVEL.format(ENGINES[engine])
    paths = {name: caller.write(name, text) for name in FILES}
    script = f"files='{' '.join(FILES)}'; {CHANGES[change]}; echo tried"

    def survivors():
        return [name for name, path in paths.items() if path.exists() and path.read_text() == text]

    env = {"XDG_CONFIG_HOME": caller.work / "config"}
    run = caller.run("--ro", "shown", "--ro", "shown-file", "-c", script, env=env)
    assert (run.check(), run.result["engine"], survivors()) == ("tried\n", engine, FILES)
    caller.call("sh", "-c", script).check()
    assert survivors() == []


def test_one_run_fetches_with_a_secret_and_leaves_a_protected_file(user, egress, origin, engine):
    user.ctl("secret", "set", "api", input="sk-the-true-key-0123456789\n").check()
    secret = "[secret api]\nenv = TOKEN\nhosts = a.test\n"
    user.write_policy(
        LEVEL.format(ENGINES[engine]).replace("= own", "= own + out")
        + egress.section("out", secrets="api")
        + secret
    )
    protected, other = user.write(".git/config", "kept\n"), user.write(".git/other", "")
    fetch = f'{CURL} -H "Authorization: Bearer $TOKEN" https://a.test/'
    run = egress.sh(f"rm .git/config .git/other; {fetch}")
    assert run.check().startswith("hello")
    assert run.result["engine"] == engine
    assert origin.requests[0].headers["Authorization"] == "Bearer sk-the-true-key-0123456789"
    assert (protected.read_text(), other.exists()) == ("kept\n", False)
