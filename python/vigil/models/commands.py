"""What `python -m vigil` does with a model."""

import argparse
from time import perf_counter

from .. import measure
from ..options import ordinal_of
from . import export, reference
from .model import Model, chip_of, serve
from .placement import Chip
from .plan import Plan, make_plan
from .reading import Binding, BoundModel, bind, open_model
from .schedule import MatrixStage


def describe(plan: Plan) -> str:
    placement, schedule = plan.placement, plan.schedule
    lines = [
        f"{what} {port.name!r}: {port.dtype} {port.shape}"
        for what, ports in (("input", plan.inputs), ("output", plan.outputs))
        for port in ports
    ]
    lines.append(
        f"It fits: {placement.blocks} blocks with up to {placement.block_bytes:,} bytes each, and "
        f"weights in {'fp16' if placement.in_halves else 'fp32'}."
    )
    for stage in schedule.stages:
        if isinstance(stage, MatrixStage):
            work = f"matrix {len(stage.sums) * stage.sums[0].indices.size} x {stage.x.size}"
        else:
            work = f"{stage.combine or 'loop'} over {stage.value.indices.size} items"
        notes = ["in shares" if stage in placement.shared else "in every block"]
        notes += ["in registers"] * (stage in placement.in_registers) + ["after the reply"] * (
            stage not in schedule.step
        )
        lines.append(f"  {work:28} {', '.join(notes)}")
    return "\n".join(lines)


def read(given: argparse.Namespace) -> tuple[Binding, BoundModel]:
    binding = Binding(dict(given.shape), dict(given.constant), dict(given.state))
    return binding, bind(open_model(given.model), binding)


def start(given: argparse.Namespace) -> tuple[Model, BoundModel]:
    began = perf_counter()
    binding, model = read(given)
    plan = make_plan(model, chip_of(ordinal_of(given.device)), given.precision, given.blocks)
    print(describe(plan), flush=True)
    served = serve(plan, binding, given.device, given.precision, None)
    print(f"It loads in {perf_counter() - began:.1f} s.", flush=True)
    return served, model


def check(given: argparse.Namespace) -> bool:
    served, model = start(given)
    with served:
        error = reference.compare(served, model, reference.random_inputs(model, given.steps))
    limit = reference.tolerance(served, model)
    print(
        f"Over {given.steps} steps it differs from ONNX Runtime by {error:.1e} of the outputs' "
        f"range; {limit:.0e} is allowed."
    )
    return error <= limit


def bench(given: argparse.Namespace) -> list[measure.Result]:
    served, model = start(given)
    with served:
        return reference.contest(served, model, given.rounds, ascii(given.model.name)[1:-1])


def write(given: argparse.Namespace) -> None:
    chip = Chip() if given.device is None else chip_of(ordinal_of(given.device))
    plan = make_plan(read(given)[1], chip, given.precision, given.blocks)
    print(describe(plan))
    print(
        "Wrote",
        ", ".join(repr(str(path)) for path in export.export(plan, given.folder, given.name)),
    )
