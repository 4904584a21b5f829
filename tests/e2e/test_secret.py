"""`osaboxctl secret`. Nothing prints a value, so the vault is opened here as docs/secrets.md says."""

import contextlib
import itertools
import json
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from support import TOP, program
from support.terminal import Terminal

FIXTURES = TOP / "tests/fixtures/vault"
SAMPLE = {k.lower(): v for k, v in json.loads((FIXTURES / "sample.json").read_text()).items()}
VALUE = "never-to-be-shown"


def vault(caller):
    return caller.data / "vault"


def key(caller):
    return caller.config / "vault.key"


def stored(caller):
    """Decrypts with ChaCha20 from openssl. The product checks the tag, in `secret list`."""
    names = secret(caller, "list").check().split()
    sealed = vault(caller).read_bytes()
    for line in key(caller).read_text().split():
        cipher = ["-K", line.removeprefix("osabox-key-1:"), "-iv", "01000000" + sealed[16:28].hex()]
        plain = subprocess.check_output(["openssl", "enc", "-chacha20", *cipher], input=sealed[44:])
        fields = plain.decode(errors="replace").split("\0")[:-1]
        if sorted(fields[::2]) == names:
            return dict(zip(fields[::2], fields[1::2], strict=True))
    raise AssertionError("no key opens the vault")


def secret(caller, *arguments, **options):
    run = caller.ctl("secret", *arguments, **options)
    assert VALUE not in run.stdout + run.stderr
    return run


def refused(run, cause, status=1):
    assert (run.status, run.stdout) == (status, "") and cause in run.stderr, run


def plant(caller):
    caller.write(vault(caller), (FIXTURES / "version-1").read_bytes(), 0o600)
    caller.write(key(caller), (FIXTURES / "version-1.key").read_bytes(), 0o600)


def test_set_list_replace_and_remove(caller):
    assert secret(caller, "list").check() == ""
    assert not caller.data.exists()
    secret(caller, "set", "Zebra", input="the first value").check()
    secret(caller, "set", "api", input="another value").check()
    secret(caller, "set", "ZEBRA", input=VALUE).check()
    assert stored(caller) == {"api": "another value", "zebra": VALUE}
    assert VALUE.encode() not in vault(caller).read_bytes()
    assert {path.stat().st_mode & 0o777 for path in (vault(caller), key(caller))} == {0o600}
    secret(caller, "rm", "Api").check()
    refused(secret(caller, "rm", VALUE), "no secret has that name")
    assert stored(caller) == {"zebra": VALUE}


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"])
def test_a_line_ending_is_not_part_of_the_value(user, form):
    values = {"shortest": "8 bytes!", "longest": "x" * 8192, "polish": "zażółć gęślą"}
    for name, value in values.items():
        secret(user, "set", name, input=form.format(value)).check()
    assert stored(user) == values


def test_bad_values_and_words_are_refused(user):
    for value, cause in [
        ("\n", "empty"),
        ("7 bytes", "shorter than 8"),
        ("x" * 8193, "longer than 8192"),
        (f"{VALUE} ", "space"),
        (f"{VALUE}\u00a0", "no-break space"),
        (f"\u200b{VALUE}", "invisible"),
        (VALUE.encode() + b"\xff", "UTF-8"),
        *((f"{VALUE}{control}x", "control") for control in "\0\t\r\n\x1b\x7f\x85"),
    ]:
        refused(secret(user, "set", "api", input=value), cause)
    with open("/dev/zero") as endless:
        refused(secret(user, "set", "api", stdin=endless), "longer than")
    refused(secret(user, "set", "api", VALUE), "standard input", status=2)
    refused(secret(user, "set", f"api={VALUE}"), "one word")
    refused(secret(user), "rekey", status=2)
    refused(secret(user, "rekey"), "no vault")
    assert not vault(user).exists()


def test_the_prompt_hides_the_value_and_restores_the_terminal(user):
    with contextlib.closing(Terminal(user)) as terminal:
        before = terminal.modes()
        assert before[3] & termios.ECHO
        for keys, status in [
            ("half\x03", -signal.SIGINT),
            ("x" * 5000 + "\r", 1),
            (VALUE + "\r", 0),
        ]:
            process = terminal.spawn(program("osaboxctl"), "secret", "set", "api")
            terminal.expect("not shown")
            limits = Path(f"/proc/{process.pid}/limits").read_text()
            assert "Max core file size 0 0" in " ".join(limits.split())
            assert Path(f"/proc/{process.pid}/mem").stat().st_uid == 0, "it is dumpable"
            terminal.type(keys)
            assert user.finish(process).status == status
            assert terminal.modes() == before
        terminal.type("the end\r")
        assert VALUE not in terminal.expect("(?s).*the end")[0]
    assert stored(user) == {"api": VALUE}


@pytest.mark.parametrize("place", [vault, key])
def test_a_file_that_others_can_read_is_refused(caller, place):
    plant(caller)
    place(caller).chmod(0o640)
    for words in (["list"], ["set", "api"], ["rekey"]):
        refused(secret(caller, *words, input=VALUE), f"chmod 600 {place(caller)}")
    place(caller).chmod(0o600)
    assert stored(caller) == SAMPLE
    caller.symlink(place(caller), place(caller).rename(caller.work / "moved"))
    refused(secret(caller, "list"), "symbolic link")


def test_root_leaves_nothing_in_a_users_directories(root, user):
    user.mkdir(user.data)
    refused(secret(root, "set", "api", input=VALUE, env=user.env), "as that user")
    assert not list(user.data.iterdir())


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        (key, None, "is missing"),
        (key, lambda old: b"", "is not a key"),
        (key, lambda old: old[:13] + b"0" * 64, "is not its key"),
        (vault, lambda old: b"", "not a vault"),
        (vault, lambda old: old[:-1], "damaged"),
        (vault, lambda old: old[:15] + b"\2" + old[16:], "Upgrade"),
    ],
)
def test_what_cannot_be_opened_is_left_alone(user, place, change, cause):
    def files():
        return {path: path.read_bytes() for path in (vault(user), key(user)) if path.exists()}

    plant(user)
    if change:
        place(user).write_bytes(change(place(user).read_bytes()))
    else:
        place(user).unlink()
    before = files()
    for words in (["set", "api"], ["rm", "github"], ["rekey"]):
        refused(secret(user, *words, input=VALUE), cause)
    assert files() == before


def test_the_key_may_be_a_credential(user):
    plant(user)
    key(user).rename(user.work / "osabox-vault-key").chmod(0o400)
    env = {"CREDENTIALS_DIRECTORY": user.work}
    secret(user, "set", "api", input=VALUE, env=env).check()
    assert secret(user, "list", env=env).check().split() == sorted([*SAMPLE, "api"])
    refused(secret(user, "rekey", env=env), "credential")
    assert not key(user).exists()


def test_rekey_retires_the_old_key(caller):
    plant(caller)
    old = key(caller).read_text()
    secret(caller, "rekey").check()
    assert stored(caller) == SAMPLE and old not in key(caller).read_text()
    key(caller).write_text(old)
    refused(secret(caller, "list"), "is not its key")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize("call", ["write", "fsync", "/^renameat"])
@pytest.mark.parametrize(("words", "files"), [(["rekey"], 3), (["set", "api"], 1)])
def test_a_fault_at_any_step_loses_nothing(user, words, files, call, fault):
    """Each try starts from what the last one left."""
    plant(user)
    for step in itertools.count(1):
        strace = ["strace", "-o", "/dev/null", "-e", f"inject={call}:{fault}:when={step}"]
        run = user.call(*strace, program("osaboxctl"), "secret", *words, input=VALUE)
        assert stored(user) in (SAMPLE, SAMPLE | {"api": VALUE})
        if run.status == 0:
            break
        assert run.status == -signal.SIGKILL or "No space left" in run.stderr, run
    assert step > files
    assert not list(user.home.rglob("*.new"))


def test_writers_and_readers_at_once_lose_nothing(user):
    secret(user, "list").check()
    script = 'echo "value-of-$1" | "$0" secret set "$1" && "$0" secret rekey && "$0" secret list'
    names = [f"name{number}" for number in range(16)]
    for process in [user.spawn("sh", "-c", script, program("osaboxctl"), name) for name in names]:
        user.finish(process).check()
    assert stored(user) == {name: f"value-of-{name}" for name in names}


@pytest.mark.parametrize("sample", ["sample.env", "sample.json"])
@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_import(user, sample, start, ending):
    secret(user, "set", "kept", input=VALUE).check()
    secret(user, "set", "github", input="to be replaced").check()
    text = start + (FIXTURES / sample).read_text().replace("\n", ending)
    assert secret(user, "import", user.write("keys", text)).check().split() == list(SAMPLE)
    assert stored(user) == SAMPLE | {"kept": VALUE}


def test_import_is_all_or_nothing_and_quotes_nothing(user):
    plant(user)
    good = f"good={VALUE}\n"
    for text, cause in [
        (good + VALUE, "line 2: this is not NAME=VALUE"),
        (good + f"{VALUE}==", "line 2: the value is shorter"),
        (good + f"GOOD={VALUE}", "line 2: this name came before"),
        (good + f'a="{VALUE}\n"', "not closed"),
        (good + f"a='{VALUE}'x", "follows the closing quote"),
        (good + f"a={VALUE}$HOME", "single quotes"),
        (good + f'a="{VALUE}\\n"', "single quotes"),
        (good + f"a=“{VALUE}”", "curly quotes"),
        (good.encode("utf-16"), "UTF-16"),
        ("# nothing\n", "no secret"),
        (f'{{"a": "{VALUE}', "line 1, column"),
        (f'{{"a": "{VALUE}", "a": "{VALUE}"}}', "came before"),
        (json.dumps({"a": VALUE, "b": {"c": VALUE}}), "member 2: the value is not a string"),
        (json.dumps([VALUE]), "a list"),
        (f'{{"a": "{VALUE}",\n}}', "no comma before the }"),
        (f'{{"a": "{VALUE},}}', "not valid JSON"),
        (f'{{"a": "{VALUE}\\u0000"}}', "holds \\u0000"),
        (f'{{"a": "{VALUE}" // mine\n}}', "JSON allows no comments"),
        (f'// mine\n{{"a": "{VALUE}"}}', "line 1: JSON allows no comments"),
        (f'# mine\n{{"a": "{VALUE}"}}', "line 2: JSON allows no comments"),
        (f'```json\n{{"a": "{VALUE}"}}\n```', "line 1: this is a Markdown fence"),
        ("".join(f"n{number}={VALUE}\n" for number in range(1021)), "at most 1024"),
        ("#" * (3 << 20), "larger than"),
    ]:
        refused(secret(user, "import", user.write("keys", text)), cause)
    assert stored(user) == SAMPLE


def in_own_system(root, accounts, script):
    """Runs a script with an /etc and a /var/lib of its own, the second of four pages."""
    if root.call("unshare", "--mount", "true").status != 0:
        pytest.skip("needs a mount namespace")
    etc = root.write("etc/passwd", accounts).parent
    mounts = f"mount --bind {etc} /etc; mount -t tmpfs -o nr_blocks=4,mode=755 none /var/lib"
    return root.call("unshare", "--mount", "sh", "-ec", f"{mounts}\n{script}")


def test_the_systems_vault_needs_its_user(root):
    refused(in_own_system(root, "", "osaboxctl secret --system list"), "osabox-setup-helper")


def test_the_systems_vault_is_set_by_root_and_read_by_its_user(root):
    script = f"""
        umask 077
        as() {{ id=$1; shift; setpriv --reuid $id --regid $id --clear-groups "$@"; }}
        echo {VALUE} | osaboxctl secret --system set api
        osaboxctl secret rekey --system
        stat -c '%u %a' /var/lib/osabox/vault /etc/osabox/vault.key
        as 901 osaboxctl secret --system list
        as 901 osaboxctl secret --system rm api || echo refused
        as 902 osaboxctl secret --system list || echo refused
        osaboxctl secret list
    """
    run = in_own_system(root, "osabox:x:901:901::/:/bin/false\n", script)
    assert run.check() == "901 600\n901 600\napi\nrefused\nrefused\n"
    assert run.stderr.count("not open to you") == 2


def test_a_full_disk_loses_nothing(root):
    script = f"""
        export XDG_DATA_HOME=/var/lib
        echo {VALUE} | osaboxctl secret set first
        head -c 1M /dev/zero >/var/lib/filler || true
        echo {VALUE} | osaboxctl secret set second || osaboxctl secret rekey || echo refused
        osaboxctl secret list
    """
    run = in_own_system(root, "", script)
    assert run.check() == "refused\nfirst\n"
    assert run.stderr.count("No secret was lost") == 2
