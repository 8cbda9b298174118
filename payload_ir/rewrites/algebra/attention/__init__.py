"""Rewrites of `softmax(scores) @ values`."""
