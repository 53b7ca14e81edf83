"""Times methods in turns, as `vigil::contest` does, and writes result files of schema 1."""

import datetime
import json
import os
import platform
import random
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from .. import _native
from ..files import write_whole
from ..options import HOST

Sample = Callable[[int], int]
"""Makes a request from a seed, checks the answer, and returns the nanoseconds of the round trip."""
Method = Callable[[], AbstractContextManager[Sample]]
"""Sets a method up for one round, so that nothing of it disturbs the next."""
Result = dict[str, Any]

ROUND_NS = 150_000_000
ROUND_SAMPLES = 5000
MAX_PAUSE_NS = 4000


def pause(least_ns: int = 0) -> None:
    """Keeps samples from locking to a poll's phase."""
    due = perf_counter_ns() + least_ns + random.randrange(MAX_PAUSE_NS)
    while perf_counter_ns() < due:
        pass


def check(is_right: Any) -> None:
    if not is_right:
        raise _native.Error("vigil: an answer was wrong, so its time does not count")


def run_round(method: Method) -> list[int]:
    with method() as sample:
        end = perf_counter_ns() + ROUND_NS
        samples = [sample(0)]
        while len(samples) < ROUND_SAMPLES and perf_counter_ns() < end:
            samples.append(sample(len(samples)))
    return samples


def summarise(rounds: list[list[int]]) -> Result:
    everything = np.concatenate(rounds) / 1e3
    quantiles = {
        "min_us": 0,
        "p50_us": 0.5,
        "p90_us": 0.9,
        "p99_us": 0.99,
        "p999_us": 0.999,
        "max_us": 1,
    }
    figures = {
        key: np.quantile(everything, at, method="inverted_cdf") for key, at in quantiles.items()
    }
    low, high = np.quantile([np.median(samples) / 1e3 for samples in rounds], [0.1, 0.9])
    figures |= {"first_us": everything[0], "spread": (high - low) / figures["p50_us"]}
    return {"samples": len(everything)} | {
        key: round(float(value), 4) for key, value in figures.items()
    }


def contest(methods: Mapping[str, Method], rounds: int, **about: Any) -> list[Result]:
    taken: dict[str, list[list[int]]] = {name: [] for name in methods}
    for _ in range(rounds):
        for name, method in methods.items():
            taken[name].append(run_round(method))
    return [
        {"method": name, "clients": 1, "condition": "", **about, **summarise(samples)}
        for name, samples in taken.items()
    ]


def table(results: list[Result]) -> str:
    keys = ("p50_us", "p90_us", "p99_us", "max_us")
    lines = [f"{'µs':56}" + "".join(f"{key[:-3]:>11}" for key in keys)]
    for result in results:
        name = ", ".join(filter(None, (result["method"], result["condition"])))
        lines.append(f"{name:56}" + "".join(f"{result[key]:11.2f}" for key in keys))
    return "\n".join(lines)


def write_results(path: Path, ordinal: int, rounds: int, results: list[Result]) -> None:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    environment = dict.fromkeys(("driver", "pcie", "cuda", "compiler", "commit")) | {
        "backend": "host" if ordinal == HOST else "cuda",
        "gpu": None if ordinal == HOST else _native.device_name(ordinal),
        "cpu": cpu and cpu[1],
        "cores": os.cpu_count(),
        "vigil": _native.version,
        "python": platform.python_version(),
        "date": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
    options = {
        "scenario": results[0]["scenario"],
        "rounds": rounds,
        "seconds": None,
        "neighbour": None,
    }
    document = {
        "schema": 1,
        "environment": environment,
        "options": options,
        "complete": True,
        "results": results,
    }
    write_whole(path, json.dumps(document, indent=1).encode() + b"\n")
