"""Where the policy is found, and `osaboxctl policy`."""

import os
import re

import pytest

from support import TOP, program

SHIPPED = (TOP / "policy.ini").read_text()
SMALL = "[trust]\n*/* = only\n[level only]\nrung = 1\n"


def in_force(caller, *arguments, **options):
    return caller.ctl(*arguments, "policy", "check", **options).check().split(": ok")[0]


def refusal(caller, *arguments, **options):
    run = caller.ctl(*arguments, "policy", "check", **options)
    assert (run.status, run.stdout) == (1, ""), run
    assert run.stderr.startswith("osabox: ") and run.stderr.count("\n") == 1
    return run.stderr


def tables(caller, path):
    """What `policy show` prints below the file's name, as cells."""
    lines = caller.ctl("--policy", path, "policy", "show").check().splitlines()
    return [re.split(r"  +", line) for line in lines[1:]]


def test_each_place_outranks_the_next(caller):
    own = caller.write_policy(SMALL)
    elsewhere = caller.write(caller.base / "xdg/osabox/policy.ini", SMALL)
    named, given = caller.write("named.ini", SMALL), caller.write("given.ini", SMALL)
    assert in_force(caller, env={"XDG_CONFIG_HOME": None, "OSABOX_POLICY": ""}) == str(own)
    env = {"XDG_CONFIG_HOME": caller.base / "xdg"}
    assert in_force(caller, env=env) == str(elsewhere)
    env["OSABOX_POLICY"] = named
    assert in_force(caller, env=env) == str(named)
    assert in_force(caller, "--policy", "given.ini", env=env) == str(given)


def test_the_systems_policy_comes_between_the_users_and_the_built_in(user):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if user.call(*private, "mount -t tmpfs none /etc").status != 0:
        pytest.skip("needs a user namespace in which to put up an /etc of its own")
    script = """mount -t tmpfs none /etc; "$0" policy check
        mkdir /etc/osabox; cp small.ini /etc/osabox/policy.ini; "$0" policy check
        cp small.ini "$1/policy.ini"; "$0" policy check"""
    user.write("small.ini", SMALL)
    output = user.call(*private, script, program("osaboxctl"), user.mkdir(user.config)).check()
    found = [line.split(": ok")[0] for line in output.splitlines()]
    assert found == ["built-in", "/etc/osabox/policy.ini", f"{user.config}/policy.ini"]


def test_the_current_directory_is_never_a_place(user):
    usual = in_force(user)
    for path in ["policy.ini", "osabox/policy.ini", ".config/osabox/policy.ini"]:
        user.write(path, SMALL)
    assert in_force(user) == usual
    assert in_force(user, env={"XDG_CONFIG_HOME": "."}) == usual
    assert "absolute path" in refusal(user, env={"OSABOX_POLICY": "policy.ini"})


def test_a_named_file_must_be_there(user):
    user.write_policy(SMALL)
    assert "No such file" in refusal(user, "--policy", "gone.ini")
    assert "OSABOX_POLICY" in refusal(user, env={"OSABOX_POLICY": user.base / "gone.ini"})


@pytest.mark.parametrize(
    "spoil",
    [
        lambda user, path: user.write(path, SMALL, mode=0),
        lambda user, path: user.write(path, SMALL).parent.chmod(0),
        lambda user, path: user.write(path, ""),
        lambda user, path: user.mkdir(path),
        lambda user, path: user.symlink(path, "gone"),
        lambda user, path: user.symlink(path.parent, "gone"),
        lambda user, path: os.mkfifo(user.mkdir(path.parent) / path.name),
        lambda user, path: user.symlink(path, "/dev/zero"),
    ],
    ids=["mode", "parent-mode", "empty", "directory", "link", "parent-link", "pipe", "endless"],
)
def test_a_spoilt_usual_place_is_not_passed_over(user, spoil):
    path = user.config / "policy.ini"
    spoil(user, path)
    assert str(path) in refusal(user)


def test_a_policy_may_come_through_a_pipe(user):
    assert in_force(user, "--policy", "/dev/stdin", input=SMALL) == "/dev/stdin"


def test_a_fault_names_file_line_and_spelling(user):
    path = user.write_policy(SMALL + "memroy = 1G\n")
    assert refusal(user) == f'osabox: {path}:5: unknown key "memroy". Did you mean "memory"?\n'


@pytest.mark.parametrize(
    "data, way_out", [("archive", "allow"), ("read", "tunnel"), ("write", "allow")]
)
def test_check_warns_of_private_data_with_a_way_out(user, data, way_out):
    path = user.write_policy(
        "[trust]\nreader/* = only + files + closed\nboth/* = only + net + files\n"
        "*/* = only + net\n[level only]\nrung = 1\n"
        f"[grant files]\n{data} = /srv\n[grant net]\n{way_out} = a.test\n[grant closed]\nallow =\n"
    )
    run = user.ctl("policy", "check")
    assert ": ok" in run.check()
    [warning] = run.stderr.splitlines()
    assert warning.startswith(f"osabox: warning: {path}:3: the row both/* has both private data")
    assert "[grant files]" in warning and "[grant net]" in warning


def test_the_shipped_policy_draws_no_warning(user):
    run = user.ctl("--policy", user.write("shipped.ini", SHIPPED), "policy", "check")
    assert (run.status, run.stderr) == (0, "")


def test_show_prints_the_installed_map(user, prefix):
    path = prefix / "share/osabox/policy.ini"
    assert path.read_text() == SHIPPED
    shown = tables(user, path)
    assert ["researcher/*", "strict", "2", "web"] in shown
    assert ["*/*", "strict", "2", "-"] in shown
    assert ["strict", "2", "native", "1G", "2", "64", "60s", "256M", "256M", "30m"] in shown
    assert ["grant archive", "archive", f"{user.home}/Documents"] in shown


def test_show_leaves_out_no_key(user):
    text = (TOP / "tests/fixtures/policy/version-1.ini").read_text().split("[helper]")[0]
    cells = {cell for row in tables(user, user.write("all.ini", text)) for cell in row}
    assert set(re.findall(r"^(\w+) +=", text, re.MULTILINE)) - cells == {"version"}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace("\n", "\n    "),
        lambda text: text.replace(";", "#").replace("\n", "  # note\n"),
        lambda text: text.replace(", ", "," + " " * 2000),
        lambda text: text.replace("1G", "1 GB").replace("= 2\ntasks", "= 200%\ntasks"),
        lambda text: re.sub(r"= (.*)", r'= "\1"', text),
    ],
    ids=["windows", "tabs", "nbsp", "indented", "comments", "long", "units", "quoted"],
)
def test_however_it_is_saved_it_means_the_same(user, save):
    plain, saved = user.write("plain.ini", SHIPPED), user.write("saved.ini", save(SHIPPED))
    assert tables(user, saved) == tables(user, plain)


@pytest.mark.parametrize("words", [[], ["chekc"], ["check", "other.ini"]])
def test_wrong_words_are_a_usage_error(user, words):
    run = user.ctl("policy", *words)
    assert (run.status, run.stdout) == (2, "")
