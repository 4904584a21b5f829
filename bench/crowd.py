"""Many sandboxes that stay alive and do nothing. Call these within processes.tidying()."""

import os
import subprocess
from collections.abc import Sequence

from bench.processes import descendants, wait_until
from bench.setting import BenchmarkError, Setting

IDLER = ["/bin/sleep", "3000"]
BATCH = 50


def supervisors() -> list[int]:
    """Every live descendant that is not a command."""
    found = descendants().items()
    return [pid for pid, name in found if "(sleep)" not in name and not name.endswith("Z")]


def idlers() -> int:
    return sum(name.endswith("(sleep) S") for name in descendants().values())


def await_idlers(count: int) -> None:
    wait_until(lambda: idlers() >= count, f"{count} idle sandboxes", pause=0.1)


def launch(setting: Setting, argv: Sequence[str]) -> subprocess.Popen[bytes]:
    """As the setting's user, even if we are root."""
    other = setting.uid if setting.uid != os.geteuid() else None
    with open(setting.base / "complaints", "ab") as complaints:
        return subprocess.Popen(
            argv,
            env=setting.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            user=other,
            group=other,
            extra_groups=[] if other else None,
        )


def gather(setting: Setting, argv: Sequence[str], count: int) -> None:
    """Starts that command, which must end in IDLER, until so many are asleep."""
    started: list[subprocess.Popen[bytes]] = []

    def complete() -> bool:
        if any(process.poll() is not None for process in started):
            said = (setting.base / "complaints").read_text().splitlines()[-1:]
            raise BenchmarkError(f"one of {len(started)} idle sandboxes ended: {''.join(said)}")
        asleep = idlers()
        if asleep >= earlier + len(started):
            started.extend(launch(setting, argv) for _ in range(min(BATCH, count - asleep)))
        return asleep >= count

    earlier = idlers()
    wait_until(complete, f"{count} idle sandboxes", pause=0.1)
