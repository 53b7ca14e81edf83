"""Follows the types that a model gives its values, and refuses what floats would get wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import onnx

from .graph import Tensor, Unsupported, Value
from .operators.shapes import MOVING

# Up to here a float holds every integer, and a quotient does not round up to the next one.
LARGEST_EXACT = 1 << 23

PASSING_ON = {*MOVING, "Cast", "CastLike", "Where"}
NOT_GROWING = """
    Abs Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max MaxPool Min Neg ReduceMax
    ReduceMin Relu Sign
    """.split()  # noqa: SIM905


def magnitude_of(value: Value) -> float:
    return value.bound if isinstance(value, Tensor) else np.abs(value.astype(float)).max(initial=0)


def bound_of(operator: str, operands: Sequence[Value]) -> float:
    """The largest magnitude of a result, if the operands are integers."""
    dtype = operands[0].dtype
    if dtype.kind not in "iu":
        return 0
    magnitudes = [magnitude_of(one) for one in operands]
    if operator in PASSING_ON:
        return max(magnitudes)
    bound = np.inf
    if operator in NOT_GROWING:
        bound = max(magnitudes)
    elif operator == "Add" or (operator == "Sub" and dtype.kind == "i"):
        bound = sum(magnitudes)
    elif operator == "Mul":
        bound = prod(magnitudes)
    elif operator in ("ReduceL1", "ReduceSum"):
        bound = magnitudes[0] * prod(operands[0].shape)
    if bound > min(LARGEST_EXACT, np.iinfo(dtype).max):
        raise Unsupported(
            f"it computes in {dtype}, and Vigil's floats might give another result; cast its "
            "inputs to float first"
        )
    return bound


def with_types(
    schema: onnx.defs.OpSchema,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Any],
    results: Sequence[Value],
) -> list[Value]:
    """An output has the type of the inputs that share its type variable in the schema."""

    def sharing(variable: str) -> list[Value]:
        formals = (schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(inputs)))
        return [
            given
            for formal, given in zip(formals, inputs, strict=True)
            if given is not None and formal.type_str == variable
        ]

    def typed(index: int, result: Tensor) -> Tensor:
        formal = schema.outputs[min(index, len(schema.outputs) - 1)]
        like = sharing(formal.type_str)
        if schema.name == "Cast":
            dtype = onnx.helper.tensor_dtype_to_np_dtype(attributes["to"])
        else:
            dtype = like[0].dtype if like else bool if formal.types == {"tensor(bool)"} else "f4"
        operands = sharing(schema.inputs[1 if schema.name == "Where" else 0].type_str)
        return replace(result, dtype=np.dtype(dtype), bound=bound_of(schema.name, operands))

    return [typed(i, one) if isinstance(one, Tensor) else one for i, one in enumerate(results)]
