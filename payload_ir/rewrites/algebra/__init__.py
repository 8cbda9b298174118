"""Rewrites that compute an op's results by other ops."""
