"""The cost of one sandbox through the helper: /bin/true from start to exit."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from bench.page import Report, ratio_table
from bench.servers import helping
from bench.setting import Found, Setting, measure_as, need_root, ordinary_user
from bench.timing import BWRAP, Samples, time_commands

WAYS = ("helper", "direct")


def with_helper(uid: int, measure: Callable[[Setting], Found], setting: Setting) -> Found:
    """For root: measures as that user, who has a helper to call."""
    with helping(setting, uid) as server:

        def helped(plain: Setting) -> Found:
            return measure(dataclasses.replace(plain, helper=server.socket))

        return measure_as(uid, helped, setting.programs, setting.rounds)


def measure_helped(measure: Callable[[Setting], Found], programs: Path, rounds: int) -> Found:
    need_root("start a helper")
    return measure_as(
        0, lambda setting: with_helper(ordinary_user(), measure, setting), programs, rounds
    )


def time_ways(setting: Setting, peer: list[str], rounds: int) -> tuple[Samples, dict[str, str]]:
    """Also says what enforced the limits, each way."""
    commands = {via: setting.osabox("run", "--via", via, "--", "/bin/true") for via in WAYS}
    enforcers = {via: setting.enforcer("--via", via) for via in WAYS}
    return time_commands(setting, commands | {BWRAP: peer}, rounds), enforcers


def way_rows(samples: Samples, enforcers: dict[str, str]) -> list[tuple[str, Samples, str]]:
    return [(f"`--via {via}`, under `{enforcers[via]}`", samples, via) for via in WAYS]


def measure(setting: Setting) -> tuple[Samples, dict[str, str]]:
    return time_ways(setting, setting.bwrap("/bin/true"), setting.share(0.5))


def report(programs: Path, rounds: int) -> Report:
    found = measure_helped(measure, programs, rounds)
    return Report(ratio_table(way_rows(*found)))
