"""Runs the benchmarks, each as root and as an ordinary user."""

import argparse
import importlib
import os
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

from bench.setting import BenchmarkError, run_as, users


def find_benchmarks() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"bench.{name}") for name in names if name[0] != "_"}
    return {
        name: module
        for name, module in modules.items()
        if hasattr(module, "benchmark") or hasattr(module, "benchmark_once")
    }


def run(name: str, module: ModuleType, options: argparse.Namespace) -> bool:
    if hasattr(module, "benchmark_once"):
        print(f"\n## {name}\n")
        try:
            module.benchmark_once(options.programs, options.rounds, options.record)
        except BenchmarkError as error:
            print(f"bench: {error}", file=sys.stderr)
            return False
        return True
    succeeded = True
    for user, uid in users().items():
        print(f"\n## {name}, as {user}\n")
        succeeded &= run_as(uid, module.benchmark, options.programs, options.rounds)
    return succeeded


def main() -> int:
    benchmarks = find_benchmarks()
    known = ", ".join(benchmarks)
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known} (default: all)")
    parser.add_argument("--rounds", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--programs", type=Path, required=True, help="the directory of osabox")
    parser.add_argument("--record", action="store_true", help="write the ladder to docs/")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in set(options.names) - set(benchmarks):
        parser.error(f"there is no benchmark {name}. There are: {known}")

    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}.")
    results = [run(name, benchmarks[name], options) for name in options.names or benchmarks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
