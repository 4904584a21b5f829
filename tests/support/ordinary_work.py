"""Ordinary commands that break in well-known sandboxes, as data that any engine can be given.

Each runs as `-c SCRIPT` in an empty work directory, prints exactly `stdout` and exits 0.
"""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    script: str
    stdout: str


CASES = [
    Case("awk", "echo 3 4 | awk '{ print $1 * $2 }'", "12\n"),
    Case(
        "make",
        "printf 'int main(void){return 0;}' > a.c && make -s a && ./a && echo built",
        "built\n",
    ),
    Case(
        "git",
        "git init -q . 2>/dev/null && echo x > f && git add -A && git commit -qm one 2>/dev/null && git ls-files",
        "f\n",
    ),
    Case("empty-work-directory", "ls -A | wc -l", "0\n"),
    Case(
        "user-and-group",
        """python3 -c 'import getpass, grp, os; getpass.getuser(); grp.getgrgid(os.getgid()); print("known")'""",
        "known\n",
    ),
    Case(
        "host-names",
        """python3 -c 'import socket; print(socket.gethostbyname("localhost")); socket.gethostbyname(socket.gethostname())'""",
        "127.0.0.1\n",
    ),
    Case("utf-8", "printf 'żółw' | wc -m", "4\n"),
    Case(
        "multiprocessing",
        "python3 -c 'import multiprocessing as m; print(sum(m.Pool(2).map(abs, [-1, -2]))); print(m.Manager().list([5])[0])'",
        "3\n5\n",
    ),
    Case(
        "threads",
        """python3 -c 'import threading as t; x = t.Thread(target=print, args=["thread"]); x.start(); x.join()'""",
        "thread\n",
    ),
    Case(
        "asyncio",
        """python3 -c 'import asyncio; print(asyncio.run(asyncio.to_thread(len, "abc")))'""",
        "3\n",
    ),
    Case(
        "loopback",
        """python3 -c 'import socket as s; l = s.create_server(("127.0.0.1", 0)); s.create_connection(l.getsockname()).send(b"hi"); print(l.accept()[0].recv(2).decode())'""",
        "hi\n",
    ),
    Case(
        "certificates",
        """python3 -c 'import ssl; print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 50)'""",
        "True\n",
    ),
    Case("pty", "python3 -c 'import os, pty; print(os.isatty(pty.openpty()[1]))'", "True\n"),
    Case(
        "sqlite-wal",
        """python3 -c 'import sqlite3; c = sqlite3.connect("d.db"); print(c.execute("pragma journal_mode=wal").fetchone()[0])'""",
        "wal\n",
    ),
    Case("mktemp", """f=$(mktemp) && echo kept > "$f" && mv "$f" here && cat here""", "kept\n"),
    Case("process-substitution", "bash -c 'cat <(echo sub) > /dev/stdout'", "sub\n"),
    Case("broken-pipe", "yes | head -n 1", "y\n"),
    Case(
        "tar",
        "mkdir -p d/e && echo t > d/e/f && tar czf t.tgz d && rm -r d && tar xzf t.tgz && cat d/e/f",
        "t\n",
    ),
    Case("read-only-root", "touch /x /etc/x 2>/dev/null || echo read-only", "read-only\n"),
]
