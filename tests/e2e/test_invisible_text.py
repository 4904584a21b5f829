"""Characters that a reader cannot see are spelled out wherever Osabox prints a user's text."""

import json
import subprocess
import sys
import unicodedata

import pytest

from support import TOP, wait_until

pytest_plugins = ["support.gateway"]

# A zero-width space, a tag, a direction mark, a variation selector and a space that is none.
HIDDEN = "\u200b\U000e0041\u061c\ufe01\u00a0"
WORD = f"żó{HIDDEN}łw"


def escaped(text):
    return "".join(f"\\x{byte:02x}" for byte in text.encode())


SHOWN = f"żó{escaped(HIDDEN)}łw"


def assert_spelled_out(text):
    assert SHOWN in text and not set(HIDDEN) & set(text), ascii(text)


def default_ignorable():
    """Python's tables lack this property."""
    script = r"no warnings; print join ' ', grep chr =~ /\p{DI}/, 0..0x10ffff"
    return {chr(int(n)) for n in subprocess.check_output(["perl", "-e", script]).split()}


@pytest.mark.parametrize("visible", [False, True])
def test_every_character_is_shown_or_escaped_as_unicode_classes_it(user, visible):
    ignorable, characters = default_ignorable(), []
    for character in map(chr, range(0x7F, sys.maxunicode + 1)):
        kind = unicodedata.category(character)
        hidden = kind in ("Cc", "Cf", "Zs", "Zl", "Zp") or character in ignorable
        if hidden != visible and (hidden or kind not in ("Cn", "Cs", "Co")):
            characters.append(character)
    assert len(characters) > 4000
    words = ["".join(characters[at : at + 500]) for at in range(0, len(characters), 500)]
    line = json.loads((TOP / "tests/fixtures/audit/version-1.jsonl").read_text())
    log = "".join(json.dumps(line | {"argv": [word]}) + "\n" for word in words)
    user.write(user.state / "audit.jsonl", log)
    shown = [line.rpartition(" -- ")[2] for line in user.ctl("log").check().splitlines()]
    assert shown == [f"'{word if visible else escaped(word)}'" for word in words]


def test_messages_results_and_the_log(user):
    run = user.run("--", WORD)
    assert_spelled_out(run.stderr)
    assert user.result_file.read_bytes().isascii() and WORD in run.result["message"]
    assert_spelled_out(user.ctl("log").check())
    as_json = user.ctl("log", "--json")
    assert as_json.stdout.isascii() and as_json.json()["argv"] == [WORD]


def test_ps(user):
    user.start("--", "sh", "-c", "sleep 60", WORD)
    wait_until(lambda: "żó" in user.ctl("ps").check(), "the run to be listed")
    assert_spelled_out(user.ctl("ps").check())
    assert user.ctl("ps", "--json").check().isascii()


def test_explain(user):
    assert_spelled_out(user.osabox("explain", "--env", f"A={WORD}").check())
    assert user.osabox("explain", "--json", "--env", f"A={WORD}").check().isascii()


def test_the_socket_escapes_its_messages_and_not_the_output(client):
    assert_spelled_out(client.call("run", argv=[WORD])["stderr"])
    assert client.call("run", argv=["echo", WORD])["stdout"] == f"{WORD}\n"
