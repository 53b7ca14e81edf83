"""Computes a node whose inputs are all constant."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from .graph import (
    Constant,
    Copy,
    Elementwise,
    Floats,
    Graph,
    Operand,
    Product,
    Reduction,
    Tensor,
    Vector,
    product_of,
)

# ONNX's own implementation is wrong for many operators and older opsets. It computes only these,
# from that opset on, for which test_opsets.py compares it with ONNX Runtime. Those that Vigil has
# too are here for their exact integers, or because Vigil's limits on sizes would be in the way.
BY_REFERENCE = dict.fromkeys(
    """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot
    BitwiseOr BitwiseXor BlackmanWindow Cast CastLike Ceil CenterCropPad Clip Compress Constant
    ConstantOfShape Conv Cos Cosh CumSum DepthToSpace DequantizeLinear Det Div
    DynamicQuantizeLinear Einsum Equal Exp EyeLike Floor GatherElements GatherND Gemm Greater
    GreaterOrEqual HammingWindow HannWindow InstanceNormalization IsInf IsNaN Less LessOrEqual Log
    MatMul MatMulInteger Max MelWeightMatrix Min Mod Mul Neg NonZero Not OneHot Or Pow
    QuantizeLinear Range Reciprocal ReduceL1 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu ReverseSequence Round ScatterElements ScatterND Shrink Sign Sin Sinh
    SpaceToDepth Sqrt Sub Sum Tan TopK Trilu Unique Where Xor
    """.split(),  # noqa: SIM905
    0,
) | {"Hardmax": 13, "Resize": 13}

# The reference has these only from a later opset, which extends the earlier ones.
FIRST_IMPLEMENTED = {"DequantizeLinear": 19}


def by_reference(
    node: onnx.NodeProto, opset: int, inputs: Sequence[NDArray[Any] | None]
) -> list[NDArray[Any]]:
    feeds = {f"input {i}": value for i, value in enumerate(inputs) if value is not None}
    names = [f"input {i}" if value is not None else "" for i, value in enumerate(inputs)]
    alone = onnx.helper.make_node(node.op_type, names, node.output)
    alone.attribute.extend(node.attribute)
    ports = (
        [onnx.ValueInfoProto(name=one) for one in some if one] for some in (feeds, node.output)
    )
    evaluator = ReferenceEvaluator(
        onnx.helper.make_graph([alone], "node", next(ports), next(ports)),
        opsets={"": max(opset, FIRST_IMPLEMENTED.get(node.op_type, 0))},
    )
    with np.errstate(all="ignore"):
        results = iter(evaluator.run(None, feeds))
    return [np.asarray(next(results) if name else ()) for name in node.output]


def evaluate(graph: Graph, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    """For a graph that has neither inputs nor state."""
    results = [graph.copy(tensor.items) for tensor in tensors]
    values: dict[Vector, Floats] = {}

    def read(operand: Operand) -> Floats:
        return values[operand.vector][operand.indices]

    for vector in graph.vectors:
        made = values[vector] = np.empty(vector.size, np.float32)
        with np.errstate(all="ignore"):
            match vector:
                case Constant():
                    made[:] = vector.values
                case Elementwise():
                    made[:] = vector.formula(*map(read, vector.arguments))
                case Product():
                    made[:] = product_of(vector.weights, values[vector.x])
                case Reduction():
                    made[:] = vector.combine.reduce(read(vector.terms), 1)
                case Copy():
                    for places, piece in vector.pieces:
                        made[places] = read(piece)
    return [
        values[vector].reshape(tensor.shape).astype(tensor.dtype)
        for vector, tensor in zip(results, tensors, strict=True)
    ]
