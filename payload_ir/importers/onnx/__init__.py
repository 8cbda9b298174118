"""Payloads from ONNX files, by way of torch-mlir. Nothing here imports torch."""
