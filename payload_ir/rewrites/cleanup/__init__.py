"""Rewrites that make a payload simpler."""
