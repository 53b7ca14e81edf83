"""The typed form of a model, which knows neither ONNX nor C++."""
