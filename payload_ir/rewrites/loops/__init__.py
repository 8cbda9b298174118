"""Rewrites of one loop that keep the order of its trips, and what they share."""
