"""PyTorch and ONNX models against eager PyTorch, Inductor and ONNX Runtime."""
