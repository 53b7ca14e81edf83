"""Computes the operators that Vigil has only for constant inputs."""

from collections.abc import Sequence

import numpy as np
import onnx

from ..ir.evaluation import Array

# ONNX's own implementation is wrong for many operators and older opsets. It computes only these,
# for which test_opsets.py compares it with ONNX Runtime.
BY_REFERENCE = frozenset(
    """
    BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Compress Det HammingWindow
    HannWindow MelWeightMatrix NonZero Unique
    """.split()  # noqa: SIM905
)


def by_reference(node: onnx.NodeProto, opset: int, inputs: Sequence[Array | None]) -> list[Array]:
    # Importing it takes longer than lowering most models.
    from onnx.reference import ReferenceEvaluator

    feeds = {f"input {i}": value for i, value in enumerate(inputs) if value is not None}
    names = [f"input {i}" if value is not None else "" for i, value in enumerate(inputs)]
    alone = onnx.helper.make_node(node.op_type, names, node.output)
    alone.attribute.extend(node.attribute)
    ports = (
        [onnx.ValueInfoProto(name=one) for one in some if one] for some in (feeds, node.output)
    )
    evaluator = ReferenceEvaluator(
        onnx.helper.make_graph([alone], "node", next(ports), next(ports)), opsets={"": opset}
    )
    with np.errstate(all="ignore"):
        results = iter(evaluator.run(None, feeds))
    return [np.asarray(next(results) if name else ()) for name in node.output]
