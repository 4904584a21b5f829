"""A command sees the same under osabox-bwrap as under bubblewrap, and its caller does too."""

import fcntl
import os
import pty
import re
import resource
import signal
import subprocess
import termios

import pytest

from support.bwrap import REAL
from support.bwrap_lines import START, SYSTEM, WRITTEN, generate, is_allowed_through_helper

pytest_plugins = ["support.bwrap"]
pytestmark = pytest.mark.also_via_helper

SEED = os.environ.get("OSABOX_BWRAP_SEED", "1")
COUNT = int(os.environ.get("OSABOX_BWRAP_LINES", "100"))


def assert_alike(comparison, lines, **options):
    """Returns how many of the lines reached the probe's end."""
    results = [comparison.compare(line, **options) for line in lines]
    if reports := [report for _, report in results if report]:
        heading = f"{len(reports)} of {len(lines)} differ (- bubblewrap, + ours):"
        pytest.fail("\n".join([heading, *reports]), pytrace=False)
    return sum(any(fact.startswith("nesting") for fact in facts) for facts, _ in results)


def allowed(caller, lines):
    return [line for line in lines if not caller.via or is_allowed_through_helper(line)]


DIRECT_ONLY = {"joining", "overlays"}
TOPICS = [
    pytest.param(topic, id=topic.replace(" ", "_")) for topic in WRITTEN if topic not in DIRECT_ONLY
]


@pytest.mark.parametrize("topic", TOPICS)
@pytest.mark.slow("it runs many lines twice")
def test_written_lines(caller, comparison, topic):
    assert_alike(comparison, allowed(caller, WRITTEN[topic]))


@pytest.mark.direct_only
@pytest.mark.parametrize("topic", sorted(DIRECT_ONLY))
def test_written_lines_that_the_helper_refuses(comparison, topic):
    assert assert_alike(comparison, WRITTEN[topic]) >= 5


@pytest.mark.slow("it runs many lines twice")
def test_generated_lines(caller, comparison):
    """Each kind of caller gets lines of its own."""
    kind = "helped" if caller.via else "root" if caller.is_root else "user"
    lines = [generate(f"{SEED} {kind} {index}", bool(caller.via)) for index in range(COUNT)]
    assert assert_alike(comparison, lines) >= COUNT // 2


def test_what_the_caller_hands_down(comparison):
    def prepare():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])

    steps = f"{START} --dir /d/e --file @data:text /f --tmpfs /t"
    lines = [f"{steps} PROBE", f"{steps} --unshare-all PROBE"]
    assert assert_alike(comparison, lines, prepare=prepare, env={"ODD": "a\nb\udcff"}) == 2


# Runs its arguments with --info-fd's pipe as 8 and --userns-block-fd's as 9, and writes the maps.
MAPPER = """
mkfifo ../info ../block
(
    exec 8<../info 9>../block
    rm ../info ../block
    cd "/proc/$(sed -n 's/.*"child-pid": \\([0-9]*\\).*/\\1/p' <&8)"
    echo deny >setgroups; echo "5 $(id -u) 1" >uid_map; echo "6 $(id -g) 1" >gid_map
    echo >&9
) &
exec "$@" 8>../info 9<../block
"""


@pytest.mark.direct_only
def test_with_maps_that_the_caller_writes(comparison):
    options = f"{START} --unshare-user --info-fd 8 --userns-block-fd 9"
    lines = [f"{options} {more} PROBE" for more in ("", "--unshare-all --dev /dev --cap-drop ALL")]
    assert assert_alike(comparison, lines, before=["sh", "-c", MAPPER, "-"]) == 2


@pytest.mark.direct_only
def test_on_a_host_whose_mounts_are_shared(comparison):
    unshare = ["unshare", "--map-root-user", "--mount", "--propagation", "shared"]
    lines = [*WRITTEN["roots"][:6], f"{START} --bind $T /t --tmpfs /t/a --unshare-user PROBE"]
    assert assert_alike(comparison, lines, before=unshare) == len(lines)


@pytest.mark.direct_only
@pytest.mark.parametrize("options", ["", "--new-session", "--unshare-pid"])
def test_on_a_terminal(comparison, options):
    script = "stat -c %n:%F /dev/*; test -t 3 && echo terminal; true </dev/tty && echo controls"
    line = f"{SYSTEM} --dev /dev {options} sh -c 'exec 3>&1; ({script}) >&2'"
    ends = pty.openpty()
    try:
        facts, report = comparison.compare(
            line, stdout=ends[1], prepare=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0)
        )
    finally:
        for end in ends:
            os.close(end)
    assert report == ""
    assert {"stderr terminal", "stderr /dev/console:character special file"} <= set(facts)
    assert ("stderr controls" in facts) == (options != "--new-session")


@pytest.mark.direct_only
@pytest.mark.parametrize(
    ("option", "fact"),
    [
        ("--unshare-net", "namespace net new"),
        ("--remount-ro /", "mount / ro,"),
        ("--chmod 0711 /", "file / 40711"),
        ("--seccomp @filter:33", "filtered EDOM"),
        ("--bind $T /t --dir /t/made", "host $T/made"),
    ],
)
def test_the_comparison_sees_a_difference(comparison, option, fact):
    plain, changed = (comparison.observe([REAL], f"{START} {more} PROBE") for more in ("", option))
    assert any(line.startswith(fact) for line in set(changed) - set(plain)), changed


def test_every_option_has_a_written_line():
    if not REAL.exists():
        pytest.skip("needs bubblewrap")
    usage = subprocess.run([REAL, "--help"], capture_output=True, text=True).stdout
    written = {word for lines in WRITTEN.values() for line in lines for word in line.split()}
    assert set(re.findall(r"^ +(--[\w-]+)", usage, re.MULTILINE)) <= written
