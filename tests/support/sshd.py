"""An sshd on loopback, with the keys `host` and `client` in a directory of the test's."""

import os
import pwd
import subprocess

import pytest

from support.origin import TIMEOUT, Server

NOBODY = 65534
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


class Sshd(Server):
    """Runs sshd for each connection. Root's is an account that only its own mounts know."""

    def __init__(self, directory):
        if not os.path.exists("/usr/sbin/sshd"):
            pytest.skip("needs openssh-server")
        for key in ("host", "client"):
            generate = ["ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "", "-f", key]
            subprocess.run(generate, cwd=directory, check=True, **UNPRIVILEGED)
        self.login = "git" if UNPRIVILEGED else pwd.getpwuid(os.geteuid()).pw_name
        self.argv = ["/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", directory / "host"]
        self.argv += ["-o", f"AuthorizedKeysFile={directory}/client.pub", "-o", "StrictModes=no"]
        if UNPRIVILEGED:
            (directory / "passwd").write_text(f"git:x:{NOBODY}:{NOBODY}::{directory}:/bin/sh\n")
            script = f"""mount --bind $0/passwd /etc/passwd
                exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@" """
            self.argv = ["unshare", "--mount", "sh", "-ec", script, directory, *self.argv]
        super().__init__(None)

    def finish_request(self, request, address):
        request.setblocking(True)
        subprocess.run(self.argv, stdin=request, stdout=request, timeout=3 * TIMEOUT)
