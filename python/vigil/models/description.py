"""Says in words what a plan takes of a GPU, and what its stages are."""

from ..dtypes import round_up
from .ir.indices import count_of
from .ir.nodes import Forest, LoopEnd, LoopStart, Recurrence
from .passes.fitting import Fit
from .passes.memory import Home
from .passes.phases import Phase
from .passes.stages import Stage
from .plan import Plan

MAX_LISTED_STAGES = 40


def work_of(stage: Stage) -> str:
    if (product := stage.product) is not None:
        groups, rows, columns = map(count_of, (product.groups, product.rows, product.columns))
        size = f"{len(product.lefts) * rows} x {product.depth}"
        size += f" x {columns}" * (columns > 1) + f", {groups} times" * (groups > 1)
        return f"{'matrix' if stage.is_matrix else 'product'} {size}"
    if stage.reduction is not None:
        return f"reduction {stage.size} x {count_of(stage.reduction.terms)}"
    match stage.root:
        case Recurrence(step=step, shape=shape):
            return f"recurrence of {shape[2]} units, {step.extent} steps"
        case Forest(trees=trees):
            return f"forest of {len(trees.roots)} trees, {len(trees.nodes.left)} nodes"
        case LoopStart(step=step):
            return f"repeated {step.extent} times:"
    return (
        "end of the repetition"
        if isinstance(stage.root, LoopEnd)
        else f"loop over {stage.size} items"
    )


def notes_on(stage: Stage, fit: Fit) -> list[str]:
    if (method := fit.methods.get(stage)) is None:
        return []
    notes = ["in shares" if method.is_split else "in every block"] * (fit.blocks > 1)
    notes += ["in registers"] * method.in_registers
    return notes + ["after the reply"] * (stage.phase is not Phase.STEP)


def describe(plan: Plan) -> str:
    fit, stages = plan.placement.fit, plan.placement.schedule.stages
    lines = [
        f"{what} {port.name!r}: {port.dtype} {port.shape}"
        for what, ports in (("input", plan.signature.inputs), ("output", plan.signature.outputs))
        for port in ports
    ]
    in_l2 = round_up(fit.bytes_in(Home.DEVICE), 1024) // 1024
    lines.append(
        f"It fits: {fit.blocks} block{'s' * (fit.blocks > 1)} of up to {fit.block_bytes:,} bytes, "
        + f"{in_l2:,} KiB of tensors in L2, " * (in_l2 > 0)
        + f"batches of up to {fit.max_batch}, " * (fit.max_batch > 1)
        + f"and weights in {'fp16' if plan.in_halves else 'fp32'}."
    )
    lines.append(
        f"It takes {fit.blocks + 1} SMs. A call from Python should take about "
        f"{plan.placement.microseconds:.1f} µs on an H100."
    )
    lines += [
        f"  {work_of(stage):36} {', '.join(notes_on(stage, fit))}".rstrip()
        for stage in stages[:MAX_LISTED_STAGES]
    ]
    if len(stages) > MAX_LISTED_STAGES:
        lines.append(f"  and {len(stages) - MAX_LISTED_STAGES} more stages")
    return "\n".join(lines)
