#!/usr/bin/env python3
"""Measures the constants of python/vigil/models/placement.py on the first GPU.

Each kind of stage is repeated in one request, and its cost is the time that a repetition adds.
"""

from collections import defaultdict
from statistics import median
from time import perf_counter_ns

import numpy as np
import vigil
from vigil.models.plan import handler_source
from vigil.tensors import writable_copy

REPEATS = 32
SUM = "0, [](float a, float b) { return a + b; }, [&](unsigned i, float sum) { own.x[i] = sum; }"
TAKE = "[&](unsigned i, float sum) { own.x[i] = sum; }"


def reduction(by_warps: str, results: int, terms: int, weights: str = "net.near") -> str:
    term = f"[&](unsigned i, unsigned k) {{ return {weights}[i + k] * own.y[k]; }}"
    return f"reduce_each<{by_warps}>(team.block(), {{0, {results}}}, {terms}, {SUM}, {term});"


STAGES = {
    "loop": "each(team.block(), 256, [&](unsigned i) { own.x[i] += net.near[i]; });",
    "loop from L2": "each(team.block(), 256, [&](unsigned i) "
    "{ own.x[i] += weights[(repeat << 8) + i]; });",
    "16 terms": reduction("false", 256, 16),
    "80 terms": reduction("false", 256, 80),
    "8 warps": reduction("true", 8, 32),
    "72 warps": reduction("true", 72, 32),
    "16 KiB": f"net.small.multiply(team, own.x, {TAKE});",
    "128 KiB": f"net.large.multiply(team, own.x, {TAKE});",
    "exchange": "team.all_gather(own.x);",
}


def measure(blocks: int) -> dict[str, float]:
    """In microseconds."""
    weights = np.zeros(REPEATS << 8, "f4")
    parts = defaultdict(
        str,
        blocks=str(blocks),
        weight_count=str(weights.size),
        fingerprint="0, 0, 0, 0",
        resident="float near[512]; vigil::matrix<float, 16, 256, vigil::every_block> small;"
        "vigil::matrix<float, 128, 256, vigil::every_block> large;",
        block_state="vigil::dense_vector<float, 256> x, y;",
        step="\n".join(
            f"for (int repeat = 0; repeat < request.value[{index}]; ++repeat) {stage}"
            for index, stage in enumerate(STAGES.values())
        ),
    )
    requests = {"Step": vigil.Messages(("i4", len(STAGES)), "f4", True, True)}
    requests |= {"Reset": vigil.Messages("u1", None)}
    requests |= {"Update": vigil.Messages([("weights", vigil.view("f4"))], None)}
    program = vigil.compile(handler_source(parts), handler="Network", requests=requests)
    with program.start(weights=writable_copy(weights, 0)) as runtime:
        step = runtime["Step"]

        def time_of(repeats: np.typing.NDArray[np.int32]) -> float:
            samples = []
            for _ in range(5000):
                began = perf_counter_ns()
                step(repeats)
                samples.append(perf_counter_ns() - began)
            return median(samples) / 1000

        empty = time_of(np.zeros(len(STAGES), "i4"))
        costs = [
            (time_of(row * REPEATS) - empty) / REPEATS for row in np.eye(len(STAGES), dtype="i4")
        ]
    return dict(zip(STAGES, costs, strict=True))


def main() -> None:
    few, cluster, grid = map(measure, (2, 15, 64))
    per_term = (few["80 terms"] - few["16 terms"]) / 64
    per_kilobyte = (few["128 KiB"] - few["16 KiB"]) / 112
    per_cluster_block = (cluster["exchange"] - few["exchange"]) / 13
    constants = {
        "CLUSTER_EXCHANGE": few["exchange"] - 2 * per_cluster_block,
        "PER_CLUSTER_BLOCK": per_cluster_block,
        "L2_EXCHANGE": grid["exchange"],
        "MATRIX_STAGE": few["16 KiB"] - 16 * per_kilobyte,
        "PER_KILOBYTE": per_kilobyte,
        "LOOP_STAGE": few["loop"] - per_term,
        "PER_TERM": per_term,
        "WARP_REDUCTION": (few["72 warps"] - few["8 warps"]) / 8 - per_term,
        "L2_READ": few["loop from L2"] - few["loop"],
    }
    for name, value in constants.items():
        print(f"{name} = {value:.2g}")


if __name__ == "__main__":
    main()
