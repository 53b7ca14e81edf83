"""The command line."""

import argparse
import sys
from pathlib import Path

from . import _native, bench, measure
from .options import ordinal_of


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m vigil")
    commands = parser.add_subparsers(required=True, dest="command")
    timing = commands.add_parser("bench", help="time a round trip beside CuPy and a PyTorch graph")
    timing.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    timing.add_argument("--rounds", type=int, default=11, help="turns that each method takes")
    timing.add_argument("--device", help='a GPU\'s number, or "host"; by default the first GPU')
    given = parser.parse_args(arguments)
    if given.rounds < 1:
        timing.error("--rounds must be at least 1")
    if given.json and (given.json.is_dir() or not given.json.parent.is_dir()):
        timing.error(f"--json must name a file in a folder that exists, not {str(given.json)!r}")
    return given


def main(arguments: list[str] | None = None) -> int:
    given = parse(arguments)
    device = given.device or (0 if _native.gpu_count() > 0 else "host")
    try:
        ordinal = ordinal_of(device)
        print(f"48 bytes each way, on {_native.device_name(ordinal)}", flush=True)
        results = bench.run(device, given.rounds)
        print(measure.table(results))
        if given.json:
            measure.write_results(given.json, ordinal, given.rounds, results)
    except (_native.Error, OSError, ValueError) as problem:
        print(problem, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
