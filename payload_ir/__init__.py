"""Tensor programs as MLIR text: read, rewrite and run them."""
