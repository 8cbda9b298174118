"""Rewrites that change the order of a nest's trips, as far as its dependences allow."""
