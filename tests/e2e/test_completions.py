"""What Tab offers in real shells. The answers come from the programs' option tables."""

import fcntl
import os
import re
import select
import shlex
import termios
import tty

import pytest

from support import prefix
from support.caller import WAIT_MAX
from support.help import options_in, pages

# Each makes Control-T print the line and empty it.
SETUP = {
    "bash": r"""
        . {share}/bash-completion/completions/osabox
        bind -x '"\C-t": printf "\n<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
    """,
    "zsh": r"""
        fpath=({share}/zsh/site-functions $fpath)
        autoload -U compinit && compinit -u -D
        report() {{ printf '\n<<%s>>\n' "$BUFFER"; BUFFER= }}
        zle -N report; bindkey -e; bindkey '^T' report
    """,
}

# What is typed, and what Tab adds.
CASES = [
    ("osabox ex", "plain"),
    ("osabox run --work-s", "ize"),
    ("osabox run --agent explain --work-s", "ize"),
    ("osabox explain --js", "on"),
    ("osabox run --js", ""),
    ("osabox run --via he", "lper"),
    ("osabox run --workdir some", "-directory/"),
    ("osabox run --policy some-f", "ile"),
    ("osabox run -- sha512s", "um"),
    ("osabox run -- true --work-s", ""),
    ("osabox run --chd", "ir"),
    ("osabox ses", "sion"),
    ("osabox session sta", "rt"),
    ("osabox session ex", "ec"),
    ("osabox session j", "obs"),
    ("osabox session o", "utput"),
    ("osabox session k", "ill"),
    ("osabox session p", "ublish"),
    ("osabox session l", "ist"),
    ("osabox session sto", "p"),
    ("osabox session start dev --pub", "lish"),
    ("osabox session start dev --publish --id", ""),
    ("osabox session start dev --publish 9000:8000 --id", "le"),
    ("osabox session start dev --via he", "lper"),
    ("osabox session start dev --back", ""),
    ("osabox session exec dev --back", "ground"),
    ("osabox session exec list --back", "ground"),
    ("osabox session exec dev --chdir some", "-directory/"),
    ("osabox session exec dev --mem", ""),
    ("osabox session exec dev -- sha512s", "um"),
    ("osabox session jobs dev --js", "on"),
    ("osabox session output dev 1 --f", "ollow"),
    ("osabox session list --js", "on"),
    ("osabox session stop dev --js", ""),
    ("osabox hook cl", "aude-code"),
    ("osabox hook g", "emini"),
    ("osabox hook gemini --pri", "nt-config"),
    ("osabox hi", "story"),
    ("osabox changes --di", "ff"),
    ("osabox undo 3f9c2a71 --f", "orce"),
    ("osabox undo some-f", "ile"),
    ("osabox accept 3f9c2a71 some-f", "ile"),
    ("osabox accept --workdir some", "-directory/"),
    ("osabox history some-f", ""),
    ("osaboxctl --policy some-file self", "test"),
    ("osaboxctl selftest --req", "uire-all-blocked"),
    ("osaboxctl policy ch", "eck"),
    ("osaboxctl home rem", "ove"),
    ("osaboxd --gr", "oup"),
    ("osabox-bwrap --bind / / --die", "-with-parent"),
    ("osabox-bwrap --bind some-f", "ile"),
]


def read_until(terminal, pattern):
    seen = b""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], WAIT_MAX)[0], seen
        seen += os.read(terminal, 4096)
    return found


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def complete(user, shell, lines):
    """What each line becomes after a Tab."""
    setup = SETUP[shell].format(share=shlex.quote(str(prefix() / "share")))
    file = user.write(user.home / f".{shell}rc", f"{setup}\nPS1='ready> '\n")
    command = ["bash", "--rcfile", file] if shell == "bash" else ["zsh", "--no-globalrcs"]
    env = {"TERM": "dumb", "PATH": f"{prefix()}/sbin:{user.env['PATH']}"}
    terminal, theirs = os.openpty()
    # A shell leaves raw mode while it runs a binding, and keys typed then must not be edited.
    tty.setcbreak(theirs)
    try:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        user.spawn(*command, env=env, prepare=take_terminal, **streams)
        read_until(terminal, b"ready> ")
        for line in lines:
            os.write(terminal, f"{line}\t\x14".encode())
            yield read_until(terminal, b"<<(.*)>>")[1].decode()
    finally:
        os.close(terminal)
        os.close(theirs)


@pytest.mark.parametrize("shell", SETUP)
def test_tab(user, shell):
    user.mkdir("some-directory")
    user.write("some-file", "")
    completed = complete(user, shell, [typed for typed, _ in CASES])
    assert [line.strip() for line in completed] == [typed + added for typed, added in CASES]


def everything_offered(user, name):
    """A line for each of the program's commands and options, but those that begin a longer one."""
    helps = dict(pages(user, name))
    lines = {}
    for words, text in helps.items():
        names = [*options_in(text), *(each[-1] for each in helps if each[:-1] == words)]
        for last in names:
            if sum(other.startswith(last) for other in names) == 1:
                line = " ".join((*words, last))
                lines[last if last.startswith("-") else line] = line
    return list(lines.values())


@pytest.mark.slow("it presses Tab some hundred times")
@pytest.mark.not_sanitized("it checks the completions, not the programs")
@pytest.mark.parametrize("shell", SETUP)
def test_every_command_and_option_is_completed(user, shell):
    """Tab adds a space to a name that it knows, and nothing to one that it does not."""
    programs = ("osabox", "osaboxctl", "osaboxd", "osabox-bwrap")
    lines = [line for name in programs for line in everything_offered(user, name)]
    assert {"osabox session exec --for-model", "osabox-bwrap --tmpfs"} <= set(lines)
    unknown = "osabox run --nonesuch"
    completed = complete(user, shell, [unknown, *lines])
    assert list(completed) == [unknown, *(f"{line} " for line in lines)]
