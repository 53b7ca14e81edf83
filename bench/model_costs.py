#!/usr/bin/env python3
"""Prints each stage's predicted and measured time, for a model without state on the first GPU.

The constants of python/vigil/models/passes/costs.py are fitted to these. The first block reads
its clock after each stage, which adds about 0.02 µs to it.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import vigil
from vigil.models import trials
from vigil.models.calls import ModelCalls
from vigil.models.codegen.handler import memory_bytes, write_handler
from vigil.models.codegen.stages import StageWriter
from vigil.models.description import work_of
from vigil.models.frontend.reading import Binding, bind, open_model
from vigil.models.passes.fitting import Chip
from vigil.models.passes.ordering import Step
from vigil.models.plan import Choices, make_plan
from vigil.tensors import writable_copy

CALLS = 101
# The clock's readings stay in shared memory until the end, because a sync would wait for the bus.
CHIP = Chip(shared_bytes=223 << 10)


class TimingWriter(StageWriter):
    def check_and_copy_views(self) -> Iterator[str]:
        yield from super().check_and_copy_views()
        yield f"__shared__ unsigned marks[{len(self.placement.steps) + 1}];"
        yield "if (threadIdx.x == 0) marks[0] = clock();"

    def write(self, step: Step) -> Iterator[str]:
        yield from super().write(step)
        steps = self.placement.steps
        yield f"__syncthreads(); if (threadIdx.x == 0) marks[{steps.index(step) + 1}] = clock();"
        if step is steps[-1]:
            yield f"for (int i = 0; team.rank() == 0 && i <= {len(steps)}; ++i)"
            yield "  clocks[i] = marks[i];"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--blocks", type=int)
    given = parser.parse_args()
    model = bind(open_model(given.model), Binding({}, {}, {}))
    plan = make_plan(model, Choices(CHIP, blocks=given.blocks, max_batch=1))
    placement = plan.placement
    source, weights = write_handler(placement, TimingWriter)
    source = source.replace(
        "  struct resident", "  vigil::view<unsigned> clocks;\n  struct resident"
    )
    clocks = vigil.mapped(len(placement.steps) + 1, np.uint32)
    with vigil.compile(source, handler="Network", requests=plan.requests).start(
        weights=writable_copy(weights, 0),
        memory=writable_copy(np.zeros(memory_bytes(placement), np.uint8), 0),
        clocks=clocks,
    ) as runtime:
        runtime["Update"](weights)
        call, cycles = ModelCalls(runtime, plan.signature, 0, has_state=False), []
        for arrays in trials.random_inputs(model, CALLS):
            call(*arrays)
            runtime["Reset"](0)  # Its reply makes the readings visible.
            cycles.append(np.diff(clocks))
        measured = np.median(cycles, 0) / runtime.stats().sm_clock_mhz
    print(f"{'µs, with the exchanges and the sync before it':48} predicted  measured")
    for step, predicted, took in zip(placement.steps, placement.times, measured, strict=True):
        assert step.stage is not None
        print(f"{work_of(step.stage):48} {predicted:9.2f} {took:9.2f}")


if __name__ == "__main__":
    main()
