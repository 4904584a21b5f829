"""Runs the benchmarks. Root measures as itself and as an ordinary user."""

import argparse
import importlib
import os
import pkgutil
import sys
import time
from pathlib import Path
from types import ModuleType

from bench import page
from bench.setting import BenchmarkError, run_as, users


def find_benchmarks() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"bench.{name}") for name in names if name[0] != "_"}
    return {
        name: module
        for name, module in modules.items()
        if hasattr(module, "benchmark") or hasattr(module, "report")
    }


def run_for_each_user(name: str, module: ModuleType, options: argparse.Namespace) -> bool:
    succeeded = True
    for user, uid in users().items():
        print(f"\n## {name}, as {user}\n")
        succeeded &= run_as(uid, module.benchmark, options.programs, options.rounds)
    return succeeded


def run(name: str, module: ModuleType, options: argparse.Namespace) -> bool:
    if not hasattr(module, "report"):
        return run_for_each_user(name, module, options)
    print(f"\n## {name}\n", flush=True)
    load, start = os.getloadavg()[0], time.monotonic()
    try:
        report: page.Report = module.report(options.programs.resolve(), options.rounds)
        report.text += (
            f"\n`./dev bench {name} --rounds {options.rounds}` took "
            f"{time.monotonic() - start:.0f} s on Linux {os.uname().release.split('-')[0]} "
            f"with {os.cpu_count()} CPUs, from a load of {load:.1f}.\n"
        )
        print(report.text, end="")
        if options.record:
            page.record(name, report)
    except BenchmarkError as error:
        print(f"bench: {error}", file=sys.stderr)
        return False
    return True


def main() -> int:
    benchmarks = find_benchmarks()
    recordable = [name for name, module in benchmarks.items() if hasattr(module, "report")]
    known = ", ".join(benchmarks)
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known} (default: all)")
    parser.add_argument("--rounds", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--programs", type=Path, required=True, help="the directory of osabox")
    parser.add_argument(
        "--record",
        action="store_true",
        help=f"rewrite the tables in docs/performance.md, of: {', '.join(recordable)}",
    )
    options = parser.parse_intermixed_args()
    offered = recordable if options.record else list(benchmarks)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.record and os.geteuid() != 0:
        parser.error("only root can measure the whole tables, and so --record them")
    for name in set(options.names) - set(offered):
        parser.error(f"{name} is not one of: {', '.join(offered)}")
    results = [run(name, benchmarks[name], options) for name in options.names or offered]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
