"""What the programs' --help says that they offer."""

import re

from support.places import program


def pages(user, *words):
    """Yields the words of a command and of each one below it, with their help."""
    text = user.call(program(words[0]), *words[1:], "--help").check()
    yield words, text
    for name in re.findall(r"^  ([a-z][-a-z]*)  ", text, re.MULTILINE):
        yield from pages(user, *words, name)
    operands = text.split("\n")[0].removeprefix(f"usage: {' '.join(words)}")
    for verb in re.findall(r"(?:^ (?:\[options\] )?|\| )([a-z][-a-z]*)\b", operands):
        yield (*words, verb), user.call(program(words[0]), *words[1:], verb, "--help").check()


def options_in(text):
    return re.findall(r"^ +(--?[a-z][-a-z0-9]*) ", text, re.MULTILINE)
