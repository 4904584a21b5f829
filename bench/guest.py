"""A start with real limits, beside the whole line that it replaces: systemd-run, sudo and bwrap."""

from pathlib import Path

from bench.helper import time_ways, way_rows, with_helper
from bench.in_guest import TESTER, measure_in_guest
from bench.page import Report, factors, ratio_table
from bench.setting import BenchmarkError, Setting
from bench.timing import BWRAP, Samples, ratio

SCOPE = [
    *("/usr/bin/systemd-run", "--user", "--scope", "--quiet"),
    *("-p", "MemoryMax=1G", "-p", "CPUQuota=200%", "-p", "TasksMax=64", "--"),
]


def measure(setting: Setting) -> tuple[Samples, dict[str, str]]:
    for path in (setting.base, setting.work):
        path.chmod(0o755)  # in its user namespace, root has no power over the files of others
    line = [*SCOPE, "sudo", *setting.bwrap("/bin/true")]
    return time_ways(setting, line, setting.share(0.04))


def prepare_and_measure(setting: Setting) -> list[tuple[Samples, dict[str, str]]]:
    """As the guest comes, and then with every program at the same address each time."""
    if not Path("/run/in-vm").is_dir():
        raise BenchmarkError(
            "this changes sudo's rules and a sysctl, so it runs only in the guest."
        )
    Path("/etc/sudoers.d/bench").write_text(f"#{TESTER} ALL=(root) NOPASSWD: /usr/bin/bwrap\n")
    randomised = with_helper(TESTER, measure, setting)
    Path("/proc/sys/kernel/randomize_va_space").write_text("0")
    return [randomised, with_helper(TESTER, measure, setting)]


def report(programs: Path, rounds: int) -> Report:
    (samples, enforcers), fixed = measure_in_guest(0, prepare_and_measure, programs, rounds)
    if {*enforcers.values(), *fixed[1].values()} != {"cgroup2"}:
        raise BenchmarkError(f"the peer has a cgroup, and Osabox had {enforcers} and {fixed[1]}.")
    faster = {
        "faster through the helper": ratio(samples, BWRAP, "helper"),
        "directly": ratio(samples, BWRAP, "direct"),
    }
    rows = way_rows(samples, enforcers)
    rows += [(f"{label}, no ASLR", times, via) for label, times, via in way_rows(*fixed)]
    return Report(ratio_table(rows, unit="× the whole line"), {"guest": factors(faster)})
