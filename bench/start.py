"""The cost of one sandbox: /bin/true from start to exit."""

from pathlib import Path

from bench.page import Report, factors, ratio_table
from bench.setting import USER, Setting, measure_as_each
from bench.timing import BWRAP, Samples, ratio, time_commands


def measure(setting: Setting) -> tuple[Samples, str]:
    commands = {
        "bare": ["/bin/true"],
        BWRAP: setting.bwrap("/bin/true"),
        "osabox": setting.osabox("run", "--", "/bin/true"),
    }
    return time_commands(setting, commands, setting.rounds), setting.enforcer()


def report(programs: Path, rounds: int) -> Report:
    found = measure_as_each(measure, programs, rounds)
    rows = [
        (f"`osabox run` as {user}, under `{enforcer}`", samples, "osabox")
        for user, (samples, enforcer) in found.items()
    ]
    rows.append(("a bare `/bin/true`", found[USER][0], "bare"))
    ratios = {f"as {user}": ratio(samples, "osabox") for user, (samples, _) in found.items()}
    return Report(ratio_table(rows), {"start": factors(ratios)})
