"""The command line: finds the scenarios and runs those asked for."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import scenarios
from harness import build, history, machine, report
from harness.errors import BenchError
from harness.session import Session


def main() -> int:
    available = {
        module.name: importlib.import_module(f"scenarios.{module.name}")
        for module in pkgutil.iter_modules(scenarios.__path__)
    }
    options = _parse_options(available)
    # Unwind as Ctrl-C does, so that no server outlives the benchmark.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        passed = _run({name: available[name] for name in options.scenarios or available}, options)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1


def _run(chosen: Mapping[str, ModuleType], options: argparse.Namespace) -> bool:
    """Returns whether every check passed. A scenario that fails does not stop the others."""
    cores = machine.choose_cores()
    # Before the build, so that a missing tool is reported at once.
    facts = machine.describe(cores)
    other = build.existing(options.baseline) if options.baseline else None
    binary = build.existing(options.binary) if options.binary else build.dist()
    baseline = other or binary
    os.sched_setaffinity(0, {cores.load})
    report.facts(facts | {"Rounds": f"{options.rounds} of {options.seconds} s each, after a warm-up"})
    failed = []
    with TemporaryDirectory(prefix="paystile-bench-") as shared:
        for name, scenario in chosen.items():
            print(f"\n## {name}: {_title(scenario)}", flush=True)
            started = time.monotonic()
            try:
                with ExitStack() as cleanup:
                    sizes = options.rounds, options.seconds, options.rows, options.groups
                    scenario.run(Session(binary, baseline, *sizes, cores, Path(shared), cleanup))
            except BenchError as error:
                failed.append(name)
                print(f"error: {error}", file=sys.stderr)
            sys.stdout.flush()
            print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    if failed:
        print(f"error: failed: {', '.join(failed)}", file=sys.stderr)
    return not failed


def _parse_options(available: Mapping[str, ModuleType]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures Paystile against its peers. Exits 1 when a check fails.",
        epilog="scenarios:\n" + "\n".join(f"  {name}: {_title(each)}" for name, each in available.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--rounds", type=_positive, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=_positive, default=4, metavar="N", help="of load in a round; default: %(default)s"
    )
    parser.add_argument(
        "--rows",
        type=_positive,
        default=10_000_000,
        metavar="N",
        help="in the large log; default: %(default)s",
    )
    parser.add_argument("--binary", type=Path, metavar="PATH", help="default: build with the dist profile")
    parser.add_argument(
        "--baseline", type=Path, metavar="PATH", help="the binary that `builds` and `shared` compare with"
    )
    groups = available["neighbour"].GROUPS
    parser.add_argument(
        "--groups",
        type=lambda text: text.split(","),
        default=[],
        metavar="A,B",
        help=f"what `neighbour` measures, of {', '.join(groups)}; default: all",
    )
    options = parser.parse_intermixed_args()
    for name in options.scenarios:
        if name not in available:
            parser.error(f"no scenario is named {name!r}; choose from {', '.join(available)}")
    if options.baseline and options.scenarios and not {"builds", "shared"} & set(options.scenarios):
        parser.error("--baseline is only for the scenarios `builds` and `shared`")
    for name in options.groups:
        if name not in groups:
            parser.error(f"no group is named {name!r}; choose from {', '.join(groups)}")
    if options.groups and options.scenarios and "neighbour" not in options.scenarios:
        parser.error("--groups is only for the scenario `neighbour`")
    if options.rows < history.FEWEST_ROWS:
        parser.error(f"--rows must be at least {history.FEWEST_ROWS}")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _title(scenario: ModuleType) -> str:
    return (scenario.__doc__ or "").partition("\n")[0]
