"""Rewrites that run two ops together, so that what passes between them is not stored whole."""
