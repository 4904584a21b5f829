"""Every command's --help has its defaults and an example, and both are true."""

import re
import shlex

import pytest

from support.help import options_in, pages


def examples(text):
    lines = text.partition("\nexample: ")[2].splitlines()
    return [tuple(shlex.split(line.strip().removeprefix("sudo "))) for line in lines]


@pytest.mark.parametrize(
    ("name", "deepest"), [("osabox", ("session", "stop")), ("osaboxctl", ("secret", "rekey"))]
)
def test_every_command_has_defaults_and_an_example(user, name, deepest):
    helps = dict(pages(user, name))
    assert (name, *deepest) in helps
    for words, text in helps.items():
        assert re.search(r"^default: \S", text, re.MULTILINE), words
        assert any(example[: len(words)] == words for example in examples(text)), words
        for example in examples(text):
            own = example[: example.index("--")] if "--" in example else example
            page = helps[max((each for each in helps if own[: len(each)] == each), key=len)]
            offered = {"--help", *options_in(page)}
            assert {word for word in own if word.startswith("-")} <= offered, example


def test_the_defaults_of_run_change_nothing_when_they_are_given(user):
    text = user.osabox("run", "--help").check()
    given = dict(re.findall(r"^  (--\S+) .*\(default: (\S+)\)$", text, re.MULTILINE))
    assert {"--level", "--timeout", "--memory", "--work-size", "--requests"} <= set(given)
    explain = ("explain", "--json", "--allow", "a.test")
    options = [f"{name}={value}" for name, value in given.items()]
    assert user.osabox(*explain, *options).json() == user.osabox(*explain).json()
