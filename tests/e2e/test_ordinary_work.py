"""Ordinary work simply works, and what cannot work says why."""

from pathlib import Path

import pytest

from support import program
from support.ordinary_work import CASES

pytestmark = pytest.mark.also_via_helper


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(caller, level, case):
    assert caller.run("--level", level, "-c", case.script).check() == case.stdout


def test_script_runs_at_strict_by_default(caller):
    caller.write("script.py", "open('made', 'w').write('here')\nprint('hello')\n")
    run = caller.run("--", "python3", "script.py")
    assert (run.status, run.stdout, run.messages) == (0, "hello\n", "")
    assert [run.result[key] for key in ("level", "rung", "engine")] == ["strict", 2, "native"]
    assert (caller.work / "made").stat().st_uid == caller.uid


def test_only_a_run_without_a_cgroup_prints_a_warning(caller, level):
    run = caller.run("--level", level, "--", "true")
    assert run.messages == ""
    assert len(run.stderr.splitlines()) == (1 if run.result["enforced_by"] == "rlimit" else 0)


def test_identity_and_home(caller, level):
    run = caller.run("--level", level, "-c", 'id -u; id -g; echo "$HOME"; stat -c %u .')
    uid, gid = (65534, 65534) if caller.is_root else (caller.uid, caller.gid)
    assert run.check() == f"{uid}\n{gid}\n{caller.work}\n{uid}\n"


@pytest.mark.parametrize(
    "name", ["two words", "a:b", "a,b", "żółw", "new\nline", "-\\$'\"", "\udcff"]
)
def test_work_directory_with_an_odd_name(caller, level, name):
    work = caller.mkdir(name)
    run = caller.run("--level", level, "-c", "pwd && id -un >/dev/null && echo x > f", cwd=work)
    if (level, name) == ("gvisor", "\udcff"):
        assert run.status == 125 and "UTF-8" in run.messages
        return
    assert run.check() == f"{work}\n"
    assert (work / "f").read_text() == "x\n"


def test_work_directory_through_a_symlink(caller, level):
    link = caller.symlink(caller.base / "link", caller.work)
    script = ["--level", level, "-c", "echo x >> f"]
    caller.run("--workdir", link, *script, cwd=caller.base).check()
    caller.run(*script, cwd=link, env={"PWD": link}).check()
    assert (caller.work / "f").read_text() == "x\nx\n"


def test_chdir_starts_below_the_work_directory(caller, level):
    below = caller.mkdir("below")
    run = caller.run("--level", level, "--chdir", below, "-c", "pwd && touch ../f")
    assert run.check() == f"{below}\n"


@pytest.mark.parametrize("command", ["no-such-command", "./no-such-file", "/usr/no/such/path"])
def test_missing_command_is_named(caller, level, command):
    run = caller.run("--level", level, "--", command)
    assert (run.status, run.stdout, run.result["exit_code"]) == (127, "", 127)
    assert run.messages.startswith("osabox: ") and command in run.messages


def test_missing_interpreter_is_named(caller, level):
    interpreter = caller.write(caller.base / "opt/shell", Path("/bin/sh").read_bytes(), 0o755)
    caller.write("script", f"#!{interpreter} -e\necho ran\n", 0o755)
    assert caller.call("./script").check() == "ran\n"
    run = caller.run("--level", level, "--", "./script")
    assert run.status == 127 and str(interpreter) in run.messages


def test_missing_dynamic_loader_is_named(user):
    user.write("a.c", "int main(void) { return 0; }\n")
    user.call("cc", "a.c", "-Wl,--dynamic-linker=/no/such/ld.so").check()
    run = user.run("--", "./a.out")
    assert run.status == 127 and "/no/such/ld.so" in run.messages


@pytest.mark.parametrize("named_by", ["name", "path"])
def test_command_outside_usr_gets_a_flag_that_works(caller, level, named_by):
    tool = caller.write(caller.home / ".tools/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    env = {"PATH": f"{tool.parent}:{caller.env['PATH']}"}
    run = caller.run("--level", level, "--", tool if named_by == "path" else tool.name, env=env)
    assert run.status == 127 and "--ro " in run.messages, run

    advised = run.messages.partition("--ro ")[2].split()[0].strip("`'\".,;")
    assert caller.run("--level", level, "--ro", advised, "--", tool, env=env).check() == "ran\n"


@pytest.mark.direct_only
def test_refused_proc_is_explained(caller, level):
    """A container covers parts of its /proc, after which the kernel mounts no fresh one."""

    def in_container(set_up):
        osabox = [program("osabox"), "run", "--level", level, "--", "echo", "ran"]
        return caller.call("unshare", "-Urm", "sh", "-ec", f'{set_up}; exec "$@"', "-", *osabox)

    assert in_container(":").check() == "ran\n"
    run = in_container("mount --bind /dev/null /proc/uptime")
    assert (run.status, run.stdout) == (125, "")
    assert "/proc" in run.messages and "docker" in run.messages.lower()


def test_a_proc_of_processes_alone_is_explained(root):
    script = 'mount -t proc -o subset=pid proc /proc; exec "$@"'
    run = root.call("unshare", "-mpf", "sh", "-ec", script, "-", *root.launch("--", "true"))
    assert run.status == 125 and "ProcSubset=all" in run.messages


@pytest.mark.parametrize(("name", "opens"), [("light", True), ("strict", False)])
def test_message_queues_are_for_rung_1(caller, name, opens):
    code = "import ctypes; print(ctypes.CDLL(None).mq_open(b'/q', 0o102, 0o600, None) >= 0)"
    assert caller.run("--level", name, "--", "python3", "-c", code).check() == f"{opens}\n"


@pytest.mark.direct_only
@pytest.mark.parametrize("kind", ["link", "file"])
def test_the_time_zone_is_the_hosts(caller, kind):
    zone = Path("/usr/share/zoneinfo/Asia/Tokyo")
    if not zone.exists():
        pytest.skip("tzdata is not installed")
    make = "ln -s" if kind == "link" else "cp"
    set_up = f'mount -t tmpfs tmpfs /etc; {make} {zone} /etc/localtime; exec "$@"'
    launch = caller.launch("-c", "date +%z; readlink /etc/localtime || true")
    printed = caller.call("unshare", "-Urm", "sh", "-ec", set_up, "-", *launch).check()
    assert printed.split() == ["+0900", *[str(zone)] * (kind == "link")]
