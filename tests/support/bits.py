"""Comparing results bit for bit."""

import numpy as np


def same_bits(got, wanted):
    """For each element. Every NaN counts as the same: IEEE 754 leaves its sign and payload open."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind in "iub":
        return got == wanted
    return ((got == wanted) & (np.signbit(got) == np.signbit(wanted))) | (np.isnan(got) & np.isnan(wanted))


def assert_same_bits(got, wanted):
    wrong = ~same_bits(got, wanted)
    assert not wrong.any(), f"{np.asarray(got)[wrong][:8]} should be {np.asarray(wanted)[wrong][:8]}"
