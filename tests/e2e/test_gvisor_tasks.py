"""Under gVisor every fork past the tasks limit is refused, not just the first."""

import pytest

FORKS = """
import os, time
for _ in range(32):
    try:
        if os.fork() == 0:
            time.sleep(60)
        print("+", end="", flush=True)
    except BlockingIOError:
        print("-", end="", flush=True)
"""


@pytest.mark.parametrize("level", ["gvisor"], indirect=True)
@pytest.mark.parametrize(("tasks", "started"), [(16, 15), (64, 32)])
def test_forks_stop_at_the_limit(user, level, tasks, started):
    run = user.run("--level", level, "--tasks", tasks, "--", "python3", "-c", FORKS)
    assert run.check() == ("+" * started).ljust(32, "-")
