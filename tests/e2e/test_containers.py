"""Osabox inside a container, whose walls are imitated one at a time."""

import ctypes
import errno
import platform
import shutil
import struct
import subprocess

import pytest

from support import program

CLONE, UNSHARE, KEYCTL = {"x86_64": (56, 272, 250), "aarch64": (220, 97, 219)}[platform.machine()]
CLONE3 = 435
CLONE_NEWNS = 0x00020000
NAMESPACE_FLAGS = 0x7E020000

LOAD, JUMP_IF_EQUAL, JUMP_IF_ANY, RETURN = 0x20, 0x15, 0x45, 0x06
FAIL, ALLOW = 0x00050000, 0x7FFF0000

libc = ctypes.CDLL(None, use_errno=True)

OPTIONS = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined", "unmask=ALL"]
POLICY = """
[trust]
*/* = native
[level native]
rung = 2
[level podman]
rung = 2
engine = podman
[level gvisor]
rung = 3
"""


def needs(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name}")


LEVELS = [
    "native",
    pytest.param("podman", marks=needs("podman")),
    pytest.param("gvisor", marks=needs("runsc")),
]


def refusing(number, code):
    return [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | code)]


def load_filter(*rules):
    instructions = [(LOAD, 0, 0, 0), *rules, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in instructions))
    header = struct.pack("HP", len(instructions), ctypes.addressof(code))
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    assert libc.prctl(set_no_new_privs, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert libc.prctl(set_seccomp, ctypes.c_ulong(mode_filter), header) == 0


def filter_of_docker():
    """What Docker's default does about namespaces."""
    load_filter(
        *refusing(CLONE3, errno.ENOSYS),
        *refusing(UNSHARE, errno.EPERM),
        (JUMP_IF_EQUAL, 0, 3, CLONE),
        (LOAD, 0, 0, 16),  # the first argument
        (JUMP_IF_ANY, 0, 1, NAMESPACE_FLAGS),
        (RETURN, 0, 0, FAIL | errno.EPERM),
    )


def harmless_filter():
    load_filter(*refusing(KEYCTL, errno.EPERM))


def cover_part_of_proc():
    assert libc.unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--bind", "/dev/null", "/proc/keys"], check=True)


def assert_names_the_options(text):
    assert [option for option in OPTIONS if f"--security-opt {option}" not in text] == [], text
    assert "osabox-setup-helper" not in text


def test_a_filter_alone_is_no_obstacle(caller):
    assert caller.run("--", "echo", "ran", prepare=harmless_filter).check() == "ran\n"


@pytest.mark.parametrize("name", LEVELS)
def test_dockers_filter_is_told_the_containers_options(caller, name):
    caller.write_policy(POLICY)
    run = caller.run("--level", name, "--", "echo", "ran", prepare=filter_of_docker)
    assert (run.status, run.stdout) == (125, "")
    assert_names_the_options(run.stderr)


def test_doctor_and_bwrap_say_the_same(user):
    assert_names_the_options(user.ctl("doctor", prepare=filter_of_docker).stdout)
    bwrap = [program("osabox-bwrap"), "--ro-bind", "/", "/", "true"]
    assert_names_the_options(user.call(*bwrap, prepare=filter_of_docker).stderr)


def test_a_filter_is_not_blamed_for_another_denial(root, user):
    """The kernel denies user namespaces in a chroot, even one of the same tree."""
    tree = root.mkdir("tree")

    def enter_chroot():
        assert libc.unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "--rbind", "/", tree], check=True)
        assert libc.chroot(bytes(tree)) == 0 and libc.chdir(bytes(user.work)) == 0

    run = user.run("--", "true", as_root=enter_chroot, prepare=harmless_filter)
    assert run.status == 125 and "denies unprivileged user namespaces" in run.stderr, run
    assert "seccomp" not in run.stderr


@pytest.mark.usefixtures("root")
@pytest.mark.parametrize("name", LEVELS[1:])
def test_a_covered_proc_is_told_the_containers_option(user, name):
    """The native engine's /proc is read-only, which a host's other mounts of it may let pass."""
    user.write_policy(POLICY)
    run = user.run("--level", name, "--", "echo", "ran", as_root=cover_part_of_proc)
    assert (run.status, run.stdout) == (125, "")
    assert "systempaths=unconfined" in run.stderr and "osabox-setup-helper" not in run.stderr
