"""Follows docs/tutorial.md in one shell, and compares what each command prints with the page."""

import re

from support.caller import NO_CGROUP_WARNING
from support.places import TOP

# A command goes on after a line that ends in \ or |. Its output is the rest of the block.
STEP = re.compile(r"^    \$ ((?:.*[\\|]\n)*.*)\n((?:    (?!\$ ).*\n)*)", re.MULTILINE)


def test_the_tutorial(user):
    page = (TOP / "docs/tutorial.md").read_text()
    steps = STEP.findall(page)
    assert len(steps) == page.count("    $ ") > 0
    script = "exec 2>&1\n" + "".join(f"{command}\nprintf '\\0'\n" for command, _ in steps)
    outputs = user.call("bash", "-c", script, cwd=user.home).check().split("\0")[:-1]
    for (command, shown), output in zip(steps, outputs, strict=True):
        shown = re.sub(r"^    ", "", shown, flags=re.MULTILINE)
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, NO_CGROUP_WARNING.sub("", output)), (command, output)
