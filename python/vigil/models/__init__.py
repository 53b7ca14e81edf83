"""Turns an ONNX file into a wide handler: reading, lowering, schedule, placement, plan, model."""
