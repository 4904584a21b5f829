"""What Osabox does for versions of runsc that the host may not have, shown with stand-ins."""

import json
import shutil
import subprocess

import pytest

pytestmark = [
    pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed"),
    pytest.mark.not_sanitized("runs on gVisor's engine"),
]

# Since 20260520 gVisor has Linux's rules for id maps, so Linux stands in for it. Init gets the
# bundle's capabilities. Only its chown() is faked, as the new owner has no id here.
ON_LINUX = """
if "--version" in sys.argv:
    sys.exit()
process = json.load(open("/tmp/config.json"))["process"]
kept = set(process["capabilities"]["permitted"]) - set({withheld!r})
bounding = ",".join(["-all", *("+" + name.removeprefix("CAP_").lower() for name in kept)])
os.memfd_create("runsc-memory", 0)
os.makedirs({work!r})
mounts = "mount --rbind /tmp/root/run /run && mount -t tmpfs tmpfs /dev"
os.execv("/usr/bin/unshare", [
    "unshare", "--mount", "--pid", "--fork", "--mount-proc",
    "/bin/sh", "-c", mounts + ' && exec "$@"', "-",
    "/usr/bin/strace", "-o", "/tmp/trace", "-e", "inject=chown,fchownat:retval=0",
    "/usr/bin/setpriv", "--bounding-set", bounding, *process["args"],
])
"""


def run_with(root, user, script, *command):
    """Runs as `user`, with a Python script in place of runsc, which has to be an ELF file."""
    text = json.dumps(f"import json, os, sys\n{script}")
    source = f"""
        #include <unistd.h>
        int main(int count, char **words) {{
            char *argv[64] = {{ "/usr/bin/python3", "-c", {text} }};
            for (int i = 1; i < count; i++)
                argv[i + 2] = words[i];
            return execv(argv[0], argv);
        }}
    """
    stand_in = root.base / "runsc"
    subprocess.run(["gcc", "-xc", "-o", stand_in, "-"], input=source.encode(), check=True)
    stand_in.chmod(0o755)
    user.write_policy("[trust]\n*/* = own\n[level own]\nrung = 3\ntasks = none\n")
    cover = ["unshare", "-m", "sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "-"]
    become = ["setpriv", "--reuid", user.uid, "--regid", user.gid, "--clear-groups"]
    argv = [*cover, stand_in, shutil.which("runsc"), *become, *user.launch("--", *command)]
    return root.call(*argv, env=user.env, cwd=user.work)


@pytest.mark.parametrize(
    ("answer", "gets_flag"),
    [
        ("sys.exit('flag provided but not defined: -directfs')", False),
        ("print('runsc version release-20230522.0')", True),
        ("print('panic: out of threads', file=sys.stderr); os._exit(2)", True),
        ("os.kill(os.getpid(), 9)", True),
    ],
    ids=["old", "new", "panics", "killed"],
)
def test_directfs_is_switched_off_unless_runsc_says_that_it_has_none(root, user, answer, gets_flag):
    log = "json.dump({'msg': ' '.join(sys.argv)}, open('/tmp/log', 'w'))"
    script = f"if '--version' in sys.argv:\n    {answer}\nelse:\n    {log}"
    words = run_with(root, user, script, "true").stderr.split()
    assert "--rootless" in words
    assert ("--directfs=false" in words) == gets_flag


def test_init_takes_its_ids_under_the_rules_of_the_newest_gvisor(root, user):
    def run(*withheld):
        script = ON_LINUX.format(withheld=withheld, work=str(user.work))
        return run_with(root, user, script, "sh", "-c", "id -u; id -g; cat /proc/self/setgroups")

    assert run().check().split() == [str(user.uid), str(user.gid), "deny"]
    assert "cannot map the user's ids" in run("CAP_SETFCAP").stderr
