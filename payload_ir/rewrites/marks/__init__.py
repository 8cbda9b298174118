"""Rewrites that record a promise or a permission, and compute nothing."""
