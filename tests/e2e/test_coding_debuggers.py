"""Debuggers work at the coding level, on the command's own processes and not on init."""

import pytest

from support.coding import need

pytest_plugins = ["support.coding"]

PROGRAM = """
#include <stdlib.h>
int main(int argc, char **argv) {
    char *volatile bytes = malloc(8);
    if (argc > 1 && argv[1][0] == 'o') bytes[8] = 1;
    if (argc > 1 && argv[1][0] == 'l') bytes = NULL;
    free(bytes);
    return 0;
}
"""
# Asks to trace and to read a child, as the control, and then init.
ATTACH = """
import ctypes, errno, subprocess
libc = ctypes.CDLL(None, use_errno=True)
SEIZE, byte = 0x4206, ctypes.create_string_buffer(1)
vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
def refused(status):
    return status < 0 and ctypes.get_errno() in (errno.EPERM, errno.EACCES)
for pid in subprocess.Popen(["sleep", "60"]).pid, 1:
    print(refused(libc.open(b"/proc/%d/mem" % pid, 0)),
          refused(libc.process_vm_readv(pid, vector, 1, vector, 1, 0)),
          refused(libc.ptrace(SEIZE, pid, None, None)))
"""


@pytest.mark.slow("gdb is a large package")
@pytest.mark.not_sanitized("the time goes to other programs")
def test_gdb(project):
    need("gdb")
    project.user.write("a.c", PROGRAM)
    steps = "-ex 'break main' -ex run -ex 'print argc' -ex continue"
    output = project.run(f"gcc -g a.c; gdb -batch {steps} --args ./a.out x y 2>&1")
    assert "$1 = 3" in output and "exited normally" in output
    assert project.entries() == {"a.c", "a.out"}


def test_strace(project):
    output = project.run("strace -f -e trace=openat,chmod sh -c 'touch f; chmod 600 f' 2>&1")
    assert 'openat(AT_FDCWD, "f"' in output


@pytest.mark.not_sanitized("its program's report would be taken for one of ours")
def test_address_sanitizer(project):
    """Its search for leaks stops the program with ptrace."""
    project.user.write("a.c", PROGRAM)
    script = "gcc -g -fsanitize=address a.c; ./a.out; ./a.out overflow 2>&1 || ! ./a.out leak 2>&1"
    output = project.run(script)
    assert "heap-buffer-overflow" in output and "a.c:5" in output
    assert "8 byte(s) leaked" in output


@pytest.mark.also_via_helper
def test_init_can_be_neither_traced_nor_read(caller):
    output = caller.run("--level", "coding", "--", "python3", "-c", ATTACH).check()
    assert output == "False False False\nTrue True True\n"
