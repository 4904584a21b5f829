"""Command lines for bubblewrap, written and generated, in the notation of support/bwrap.py."""

import random
import shlex

START = "--ro-bind $P /probe"


def probed(text):
    """Each line's options, in a root that holds only the probe."""
    return [f"{START} {line.strip()} PROBE" for line in text.strip().splitlines()]


def whole(text):
    return [line.strip() for line in text.strip().splitlines()]


SYSTEM = (
    "--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64"
)
LAYERS = "--overlay-src $T/a --overlay-src $T/b"

WRITTEN = {
    "namespaces": probed("""
        --
        --unshare-user
        --unshare-user-try
        --unshare-ipc --unshare-uts
        --unshare-pid --proc /proc
        --unshare-pid --as-pid-1
        --unshare-net
        --unshare-cgroup
        --unshare-cgroup-try
        --unshare-all --proc /proc --dev /dev
        --unshare-all --share-net
        --share-net --unshare-net
        --unshare-uts --hostname first --hostname second
        --unshare-user --uid 7 --gid 8 --dev /dev --tmpfs /tmp --bind $T/a /a
        --unshare-user --uid 0 --gid 0 --dir /d
        --unshare-user --disable-userns
        --unshare-user --disable-userns --assert-userns-disabled --dev /dev --unshare-pid
        --new-session
        --new-session --unshare-pid --die-with-parent
        --die-with-parent
        --not-a-security-boundary --ro-bind $T /t
    """),
    "joining": probed("""
        --userns @namespace:outer
        --userns @namespace:outer --dev /dev --tmpfs /tmp --unshare-net
        --userns @namespace:outer --userns2 @namespace:inner
        --userns @namespace:outer --userns2 @namespace:inner --cap-drop ALL
        --userns @namespace:outer --uid 0 --gid 0
        --userns @namespace:outer --pidns @namespace:pid --proc /proc
        --userns @namespace:outer --pidns @namespace:pid --unshare-pid --proc /proc
        --userns @namespace:outer --assert-userns-disabled
        --userns @namespace:outer --unshare-user
        --userns @namespace:outer --unshare-user-try
        --userns @data:text
        --userns 99
        --pidns 99
    """),
    "capabilities": probed("""
        --cap-drop ALL
        --cap-drop CAP_SYS_ADMIN --cap-drop cap_chown
        --cap-add CAP_NET_RAW
        --cap-add ALL --unshare-user
        --cap-drop ALL --cap-add CAP_KILL --unshare-pid
        --cap-add CAP_KILL --cap-drop ALL
        --cap-add ALL --cap-drop CAP_KILL --unshare-all --dev /dev
        --unshare-user --uid 7 --cap-add CAP_DAC_OVERRIDE
        --cap-add CAP_NOTHING
    """),
    "environment": probed("""
        --clearenv
        --setenv A 1 --clearenv --setenv B 2
        --setenv A 1 --setenv A '2 = two' --setenv EMPTY '' --unsetenv LANG --unsetenv ABSENT
        --setenv A 1 --unsetenv A --setenv PWD /wrong
        --dir /home --setenv HOME /home
        --bind $T $T
        --dir /d --symlink d /link --chdir /link
        --dir /d/e --chdir d/e
        --dir /d --dir /e --chdir /d --chdir /e
        --argv0 other
        --argv0 ''
    """),
    "binds": probed("""
        --bind $T/a /a --ro-bind $T/b /b --dev-bind /dev/null /null
        --bind /dev/null /null --ro-bind /dev/zero /zero
        --bind-try $T/absent /a --ro-bind-try $T/dangling /b --dev-bind-try $T/absent /c
        --bind-try $T/a /a --ro-bind-try $T/file /f --dev-bind-try /dev/null /null
        --bind a /a --bind ./link/sub relative
        --bind $T/link /a/b/c/ --bind $T/a/up/file //d/./f
        --ro-bind $T/a /a --bind $T/b /a/sub
        --bind $T/b /a/sub --ro-bind $T/a /a
        --bind $T/a /a --bind $T/b /a
        --bind $T/a /a --ro-bind /dev/null /a/absent --ro-bind $T/b /a/new/deep
        --bind $T/a /a --tmpfs /a/sub --remount-ro /a
        --tmpfs /t --dir /t/d --remount-ro /t --remount-ro /
        --ro-bind /dev /dev --ro-bind /sys /sys
        --dev-bind /dev /dev --bind /proc /proc
        --bind '$T/odd ,:\\name' '/odd \\ name'
        --bind-fd @read:$T/a /a --ro-bind-fd @path:$T/b /b --ro-bind-fd @read:$T/file /f
    """),
    "links in targets": probed("""
        --dir /x --symlink x /link --bind $T/a /link/a
        --dir /x --symlink /x /link --bind $T/a /link/a
        --dir /x --symlink x /link --bind $T/a /link
        --dir /x --symlink x /link --tmpfs /link
        --dir /x --symlink x /link --dir /link
        --dir /x --symlink ../../../x /link --dir /link/d
        --dir /x --bind $T/a /a --dir /a/absolute/d --dir /a/up/e
        --symlink absent /link --dir /link/d
        --symlink absent /link --file @data:text /link
        --file @data:text /f --symlink f /link --ro-bind $T/file /link
        --file @data:text /f --symlink f /link --chmod 0600 /link
        --dir /x/../y --tmpfs /../z
        --symlink same /link --symlink same /link
    """),
    "file systems": probed("""
        --proc /proc
        --proc /a --proc /b --unshare-pid
        --dev /dev
        --dev /a/dev --remount-ro /a/dev
        --proc /a/proc --mqueue /b/queue --symlink x /c/link --tmpfs /d/tmp --unshare-all
        --dev /dev --dev /dev --tmpfs /dev/shm --dev-bind /dev/null /dev/zero
        --bind-data @data:one /a --bind-data @data:two /a
        --mqueue /queue --unshare-ipc
        --tmpfs /a --perms 01777 --tmpfs /b --size 1048576 --tmpfs /c --tmpfs /d
        --perms 0700 --size 8192 --tmpfs /a/b --size 8192 --perms 0750 --tmpfs /c/d
        --dir /a --perms 0700 --dir /a --perms 0705 --dir /b/c --perms 0 --dir /d
        --dir /a --chmod 01711 /a --chmod 0700 /
        --file @data:one /a --perms 04750 --file @pipe:two /b/c --file @data: /empty
        --file @data:longer /a --perms 0600 --file @data:two /a
        --bind-data @data:one /a --ro-bind-data @pipe:two /b/c --perms 0755 --ro-bind-data @data:3 /d
        --bind $T/a /a --file @data:new /a/one --bind-data @data:over /a/both --symlink x /a/link
        --bind $T/a /a --chmod 0700 /a/one --perms 0700 --dir /a/d/e --dev /a/dev
    """),
    "roots": whole(f"""
        --ro-bind / / HOST_PROBE
        --bind / / --dev /dev --proc /proc --unshare-all HOST_PROBE
        --dev-bind / / --ro-bind $T $T --tmpfs $T/a HOST_PROBE
        --ro-bind / / --bind $T $T --ro-bind /dev/null $T/absent --cap-drop ALL HOST_PROBE
        --bind $T/root / PROBE
        --ro-bind $T/root / --tmpfs /x PROBE
        --bind $T/root / --dir /link/new --dev /dev PROBE
        --dir /hidden --tmpfs /covered --bind $T/root / PROBE
        --bind $T/root / --remount-ro / PROBE
        --bind $T/root / --tmpfs / {START} PROBE
        --perms 0711 --tmpfs / {START} --dir /d PROBE
        --bind-fd @read:$T/root / PROBE
    """),
    "overlays": probed(f"""
        {LAYERS} --ro-overlay /o
        {LAYERS} --tmp-overlay /o --file @data:new /o/one
        {LAYERS} --overlay $T/upper $T/scratch /o --dir /o/made
        --overlay-src $T/link --tmp-overlay /o --overlay-src b --tmp-overlay /p/q
        --overlay-src '$T/odd ,:\\name' --overlay-src $T/a --ro-overlay /o
        --overlay-src $T/a --ro-overlay /o
        --overlay-src $T/a --dir /o
        --overlay-src $T/a
        --tmp-overlay /o
        --overlay $T/upper $T/scratch /o
        --overlay-src $T/absent --tmp-overlay /o
    """),
    "descriptors": probed("""
        --setenv INHERITED @data:text --setenv ALSO @read:$T/a
        --setenv INHERITED @pipe:text --unshare-pid
        --args '@args:--dir /a --setenv A "one two"' --dir /b --args '@args:--chdir /b'
        --args @args:
        --perms 0700 --args '@args:--dir /a'
        --args '@args:--file @data:text /f'
        --seccomp @filter:33
        --seccomp @filter:33 --unshare-pid
        --seccomp @filter:33 --seccomp @filter:34
        --add-seccomp-fd @filter:33 --add-seccomp-fd @filter:34
        --info-fd @out
        --info-fd @out --json-status-fd @out --unshare-all
        --json-status-fd @out --unshare-pid --as-pid-1
        --json-status-fd @out --bind $T/absent /a
        --block-fd @pipe:go
        --block-fd @pipe:
        --sync-fd @pipe:
        --sync-fd @pipe: --unshare-pid
        --sync-fd @pipe: --unshare-pid --as-pid-1
    """),
    "statuses": whole(f"""
        {SYSTEM} sh -c 'exit 42'
        {SYSTEM} --unshare-pid --json-status-fd @out sh -c 'echo said >&2; exit 125'
        {SYSTEM} --json-status-fd @out sh -c 'kill -TERM $$'
        {SYSTEM} --unshare-pid sh -c 'kill -KILL $$'
        {SYSTEM} --clearenv true
        {SYSTEM} --setenv PATH /absent true
        {SYSTEM} --json-status-fd @out absent
        {SYSTEM} --unshare-pid /usr
        {SYSTEM} --perms 0755 --file '@data:exit 3' /script /script
        {SYSTEM} -- --help
        {SYSTEM} echo --version
    """),
    # bubblewrap takes its locks while the command is already running, so no probe could agree.
    "locks": whole(f"""
        {SYSTEM} --ro-bind $T/file /f --lock-file /f true
        {SYSTEM} --ro-bind $T/file /f --lock-file /f --unshare-pid true
        {SYSTEM} --lock-file /absent --unshare-pid true
    """),
    "mistakes in options": probed("""
        --unknown
        --level-prefix --unknown
        --uid 7
        --gid 7
        --unshare-user --uid seven
        --unshare-user --gid -1
        --hostname name
        --as-pid-1
        --as-pid-1 --unshare-pid --lock-file /probe
        --disable-userns
        --unshare-user --userns-block-fd @pipe:go
        --unshare-user --disable-userns --userns-block-fd @pipe:go --info-fd @out
        --perms 0700 --bind $T/a /a
        --perms 0700
        --perms 0700 --perms 0700 --dir /a
        --perms 0999 --dir /a
        --perms 017777 --dir /a
        --size 4096 --dir /a
        --size 0 --tmpfs /a
        --size 1M --tmpfs /a
        --size 4096 --size 4096 --tmpfs /a
        --chmod rwx /probe
        --seccomp @filter:33 --add-seccomp-fd @filter:34
        --add-seccomp-fd @filter:33 --seccomp @filter:34
        --args '@args:--args @args:'
        --args '@args:--bind /usr'
        --setenv A=B 1
        --unsetenv ''
        --exec-label label
        --file-label label
    """)
    + whole("""
        --bind /usr
        --setenv A
        --chdir
    """),
    "bad descriptors": probed("""
        --args 99
        --args many
        --file 99 /f
        --file -1 /f
        --ro-bind-data 99 /f
        --bind-fd 99 /a
        --seccomp 99
        --seccomp @data:odd
        --add-seccomp-fd @data:nonsense
        --info-fd 99
        --json-status-fd 99
        --sync-fd x
        --block-fd ''
    """),
    "mistakes in paths": probed("""
        --bind $T/absent /a
        --level-prefix --ro-bind absent /a
        --dev-bind $T/dangling /a
        --bind $T/loop /a
        --bind-try $T/file/below /a
        --bind $T/a /probe
        --dir /d --bind $T/file /d
        --ro-bind $T/a /a --bind $T/b /a/new
        --ro-bind $T/a /a --bind $T/file /a/new
        --ro-bind $T/a /a --dir /a/new/deep
        --ro-bind $T/a /a --file @data:text /a/one
        --dir /probe
        --tmpfs /probe/below
        --symlink one /link --symlink two /link
        --dir /d --symlink one /d
        --chmod 0700 /absent
        --remount-ro /absent
        --dir /d --remount-ro /./d
        --bind $T/a ''
        --dir ''
        --file @data:text /d/
        --file @read:$T/a /f
        --chdir /absent
        --chdir /probe
        --assert-userns-disabled
    """),
}

# Through the helper these are refused, or cannot fail.
NOT_HELPED = ("--cap-add", "--userns", "--pidns", "--uid", "--gid", "overlay", "--assert-userns")


def is_allowed_through_helper(line):
    return not any(word in line for word in NOT_HELPED)


SETTINGS = whole("""
    --unshare-user
    --unshare-pid
    --unshare-pid --as-pid-1
    --unshare-ipc
    --unshare-net
    --unshare-cgroup
    --unshare-all
    --share-net
    --unshare-uts --hostname box
    --unshare-user --uid 0 --gid 5
    --unshare-user --disable-userns
    --new-session
    --die-with-parent
    --clearenv
    --setenv A 1
    --setenv HOME /x
    --unsetenv HOME
    --cap-drop ALL
    --cap-add CAP_CHOWN
    --add-seccomp-fd @filter:33
    --json-status-fd @out
""")

# `new` is most often a fresh path, and `old` one that an earlier step named.
STEPS = whole("""
    --bind {directory} {new}
    --bind {directory} {old}
    --ro-bind {directory} {new}
    --dev-bind {directory} {new}
    --bind {file} {new}.file
    --ro-bind {file} {new}.file
    --ro-bind-try $T/absent {new}
    --bind-fd @path:{directory} {new}
    {perms} --tmpfs {new}
    --size 65536 --tmpfs {old}
    {perms} --dir {new}
    {perms} --dir {old}
    {perms} --file @data:text {new}.file
    {perms} --bind-data @data:text {new}.file
    {perms} --ro-bind-data @pipe:text {new}.file
    --symlink {old} {new}
    --symlink .. {new}
    --chmod 0750 {old}
    --remount-ro {old}
    --dev {new}
    --proc {new}
    --overlay-src $T/b --tmp-overlay {new}
""")


def generate(seed, helped=False):
    """Only $T and the sandbox's own file systems are ever bound, so nothing else can change."""
    choose = random.Random(seed)
    settings, steps = (
        [row for row in table if not helped or is_allowed_through_helper(row)]
        for table in (SETTINGS, STEPS)
    )
    parts, directories = [], ["/x"]
    for step in choose.choices(steps, k=choose.randint(1, 7)):
        parent = choose.choice(["", "", *directories])
        new = parent + "/" + choose.choice(["p", "q", "r/s", "sub", "t u", "./v", "/w"])
        values = {
            "new": shlex.quote(new),
            "old": shlex.quote(choose.choice(directories)),
            "directory": choose.choice(["$T/a", "$T/a/sub", "$T/link", "$T/upper"]),
            "file": choose.choice(["$T/file", "$T/link/both"]),
            "perms": choose.choice(["", "", "--perms 0700", "--perms 0751", "--perms 01777"]),
        }
        parts.append(step.format(**values).strip())
        if step.endswith("{new}") and not step.startswith(("--ro-bind-try", "--proc", "--dev ")):
            directories.append(new)
    for setting in choose.sample(settings, choose.randint(0, 4)):
        parts.insert(choose.randint(0, len(parts)), setting)
    root = choose.choice([f"{START} --tmpfs /x"] * 3 + ["--bind $T/root /"])
    return " ".join([root, *parts, "PROBE"])
