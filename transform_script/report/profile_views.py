"""A profile as a table, and as a roofline plot."""

from __future__ import annotations

import math
from typing import NamedTuple

from transform_script.report.amounts import duration
from transform_script.report.profile import Nest, Profile

_LEAST_SHARE = 0.005  # of the nests that the table lists one by one
_MOST_LABELS = 5
HEADINGS = ("time", "share", "GFLOP/s", "GB/s", "of peak", "bound", "nest")


def headline(profile: Profile) -> str:
    threads = f"{profile.threads} thread{'s' * (profile.threads != 1)}"
    peaks = f"{profile.peak_flops / 1e9:.4g} GFLOP/s in f32, and {profile.peak_bytes / 1e9:.3g} GB/s from memory"
    return f"{duration(profile.seconds)} on {threads} of {profile.cpu}. Measured peaks: {peaks}."


def rows_of(profile: Profile) -> list[tuple[str, ...]]:
    """Slowest first. The many that take next to no time are one row, and so is the call itself if it shows."""
    nests = sorted(profile.nests, key=lambda nest: -nest.seconds)
    shown = [nest for nest in nests if nest.share >= _LEAST_SHARE]
    rows = list(map(_row, shown))
    rest, calling = nests[len(shown) :], profile.seconds - sum(nest.seconds for nest in nests)
    others = [(sum(nest.seconds for nest in rest), f"{len(rest)} more")] if rest else []
    others += [(calling, "the call itself")] if calling >= _LEAST_SHARE * profile.seconds else []
    return rows + [(duration(time), f"{time / profile.seconds:.1%}", "", "", "", "", name) for time, name in others]


def _row(nest: Nest) -> tuple[str, ...]:
    rates = (
        f"{count / nest.seconds / 1e9:.3g}" if count and nest.seconds else "-" for count in (nest.flops, nest.bytes)
    )
    name = ", ".join(nest.sources[:3] + ["..."] * (len(nest.sources) > 3)) or f"{nest.name} at {nest.location}"
    of_peak = "-" if nest.of_peak is None else f"{nest.of_peak:.0%}"
    return duration(nest.seconds), f"{nest.share:.1%}", *rates, of_peak, nest.bound or "-", name


def table(profile: Profile) -> str:
    rows = [HEADINGS, *rows_of(profile)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(HEADINGS) - 1)]
    lines = ("  ".join([*map(str.rjust, row, widths), row[-1]]) for row in rows)
    return "\n".join([headline(profile), "", *lines]) + "\n"


class Dot(NamedTuple):
    """`x` and `y` are percentages of the plot, from its top left."""

    x: float
    y: float
    radius: float
    label: str
    title: str


class Roofline(NamedTuple):
    """Float operations for each byte against GFLOP/s, on logarithmic axes."""

    dots: list[Dot]
    roof: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class _Axis:
    """Whole powers of ten that hold the values."""

    def __init__(self, values: list[float]) -> None:
        self.low, self.high = math.floor(math.log10(min(values) / 1.2)), math.ceil(math.log10(max(values) * 1.2))

    def at(self, value: float) -> float:
        return round(100 * (math.log10(value) - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]


def roofline(profile: Profile) -> Roofline:
    points = [
        (nest.flops / nest.bytes, nest.flops / nest.seconds / 1e9, nest)
        for nest in sorted(profile.nests, key=lambda nest: -nest.seconds)
        if nest.flops and nest.bytes and nest.seconds
    ]
    top, slope = profile.peak_flops / 1e9, profile.peak_bytes / 1e9
    across = _Axis([top / slope / 4, top / slope, *(point[0] for point in points)])
    first, last = across.ticks()[0], across.ticks()[-1]
    up = _Axis([top, first * slope, *(point[1] for point in points)])
    dots: list[Dot] = []
    for intensity, rate, nest in points:
        x, y = across.at(intensity), 100 - up.at(rate)
        labelled = [dot for dot in dots if dot.label]
        has_room = len(labelled) < _MOST_LABELS and all(abs(dot.y - y) > 5 for dot in labelled)
        title = f"{nest.name}: {duration(nest.seconds)}, {rate:.3g} GFLOP/s"
        dots.append(Dot(x, y, round(3 + 9 * math.sqrt(nest.share), 1), nest.name * has_room, title))
    corners = (first, first * slope), (top / slope, top), (last, top)
    return Roofline(
        dots,
        [(across.at(x), 100 - up.at(y)) for x, y in corners],
        [(across.at(tick), f"{tick:g}") for tick in across.ticks()],
        [(100 - up.at(tick), f"{tick:g}") for tick in up.ticks()],
    )
