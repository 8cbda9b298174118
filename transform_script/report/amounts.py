"""Measured values in words."""

from __future__ import annotations

import math


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


def amount(value: float, objective: str) -> str:
    return duration(value) if objective == "time" else f"{value:,.0f} {'ops' if objective == 'ops' else 'bytes'}"


def factor(value: float) -> str:
    """With the digits that it takes to tell it from 1."""
    return f"{value:.{max(2, -math.floor(math.log10(abs(value - 1) or 1)))}f}"
