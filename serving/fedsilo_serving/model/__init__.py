"""A released model under ONNX Runtime. Only `export` imports torch."""
