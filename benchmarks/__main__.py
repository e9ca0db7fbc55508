"""Set up the peers, time them beside penprec, and write tables and figures."""

import argparse
import sys
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report, suites
from benchmarks.model import Sources, Suite
from benchmarks.runner import Runner
from benchmarks.summary import ours, summarise


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=suites.names(), default=suites.names(), help="default: all")
    add("--cases", nargs="+", metavar="PATTERN", help="such as 'khan-*' or '*-100-*'")
    add("--peers", nargs="*", metavar="PATTERN", help="such as glassoFast; empty for no peers")
    add("--seed", type=int, default=0, help="of the simulated data")
    add("--data", type=Path, metavar="DIR", help="holds the data sets in README.md")
    add("--output", type=Path, metavar="DIR", default=Path(__file__).parent / "results")
    add("--time-limit", type=float, metavar="SECONDS", help="for one call of a peer")
    add("--list", action="store_true", help="name the cases and contenders, and run nothing")
    add("--no-setup", action="store_true", help="install nothing, and skip missing peers")
    add("--no-compile-time", action="store_true", help="do not time a first call")
    return parser


def matches(name: str, patterns: list[str] | None) -> bool:
    return patterns is None or any(fnmatch(name.lower(), each.lower()) for each in patterns)


def narrow(suite: Suite, options: argparse.Namespace) -> Suite:
    """Keep the cases and peers that were asked for."""
    return replace(
        suite,
        cases=[case for case in suite.cases if matches(case.name, options.cases)],
        contenders=[
            each
            for each in suite.contenders
            if each.role != "peer" or matches(each.name, options.peers)
        ],
        time_limit=options.time_limit or suite.time_limit,
    )


def run(name: str, suite: Suite, options: argparse.Namespace) -> bool:
    """Run and report one suite. Return whether penprec answered every case."""
    if not options.no_setup:
        for environment in dict.fromkeys(each.environment for each in suite.contenders):
            environment.set_up()
    suite = replace(suite, times_first_call=suite.times_first_call and not options.no_compile_time)
    sources = Sources(options.seed, options.data)
    options.output.mkdir(parents=True, exist_ok=True)
    if suite.run is None:
        answered = time_suite(name, suite, sources, options)
    else:
        answered = suite.run(suite, sources, options.output)
    print(f"See {options.output / name}.md\n", flush=True)
    return answered


def time_suite(name: str, suite: Suite, sources: Sources, options: argparse.Namespace) -> bool:
    with TemporaryDirectory() as scratch, closing(Runner(suite, sources, Path(scratch))) as runner:
        rows = list(runner.rows())
        summary = summarise(suite, rows)
        if suite.times_first_call:
            summary.append(runner.first_call(ours(suite)[0]))
    setting = [*report.describe_machine(), ", ".join(runner.versions()), f"Seed {options.seed}"]
    report.write_markdown(options.output / f"{name}.md", suite, rows, summary, setting)
    report.write_csv(options.output / f"{name}.csv", suite, rows)
    report.write_figure(options.output / f"{name}.png", suite, rows)
    print(report.time_table(suite, rows), "", *summary, sep="\n")
    statuses = {row.outcomes[each.name].status for row in rows for each in ours(suite)}
    return not statuses & {"failed", "stopped"}


def main(arguments: list[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    chosen = {name: narrow(suites.load(name), options) for name in options.suite}
    for patterns, names in (
        (options.cases, [case.name for suite in chosen.values() for case in suite.cases]),
        (options.peers, [each.name for suite in chosen.values() for each in suite.contenders]),
    ):
        for pattern in patterns or ():
            if not any(matches(name, [pattern]) for name in names):
                parser.error(f"nothing is named {pattern!r}: see --list")
    if options.data is not None and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    if options.time_limit is not None and not 0 < options.time_limit <= 86400:
        parser.error("--time-limit must be positive, and at most a day")
    answered = True
    for name, suite in chosen.items():
        if options.list:
            print(f"{name}: {', '.join(each.name for each in suite.contenders)}")
            print(*(f"  {case.name}" for case in suite.cases), sep="\n")
        elif suite.cases:
            answered &= run(name, suite, options)
    return 0 if answered else 1


if __name__ == "__main__":
    sys.exit(main())
