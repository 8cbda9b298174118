"""A search as one HTML page, with its plots in it."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from transform_script.report.amounts import amount, factor
from transform_script.report.tuning import coverage, headline
from transform_script.tuning.result import Result, Row

_MOST_PLOTS = _MOST_OPTIONS = 12
_ROOM = 56  # characters below a plot
_TICKS = 4


class Dot(NamedTuple):
    """`x` and `y` are percentages of the plot, from its top left."""

    x: float
    y: float
    row: Row


class Plot(NamedTuple):
    title: str
    dots: list[Dot]
    labels: list[tuple[float, str]]
    line: Sequence[tuple[float, float]] = ()
    legend: Sequence[str] = ()


class _Scale:
    """Logarithmic, as candidates may be a hundred times apart, unless a value is 0."""

    def __init__(self, values: Sequence[float]) -> None:
        self.low, self.high = min(values), max(values)
        self._forward, self._back = (math.log, math.exp) if self.low > 0 else (math.log1p, math.expm1)
        self._start = self._forward(self.low)
        self._span = self._forward(self.high) - self._start

    def y(self, value: float) -> float:
        return round(95 - 90 * (self._forward(value) - self._start) / (self._span or 1), 2)

    def ticks(self) -> list[float]:
        return [self._back(self._start + self._span * at / _TICKS) for at in range(_TICKS + 1 if self._span else 1)]


def _middle(position: int, count: int) -> float:
    return round(100 * (position + 0.5) / count, 2)


def _history(valid: Sequence[tuple[float, Row]], count: int, scale: _Scale) -> Plot:
    dots = [Dot(_middle(row.number, count), scale.y(value), row) for value, row in valid]
    line = [(dots[0].x, dots[0].y)]
    for dot in dots:
        line += [(dot.x, line[-1][1]), (dot.x, dot.y)] if dot.y > line[-1][1] else []
    labels = [(_middle(number, count), str(number)) for number in range(0, count, math.ceil(count / 10))]
    return Plot("Each trial, and the best so far", dots, labels, [*line, (100, line[-1][1])])


def _by_option(name: str, valid: Sequence[tuple[float, Row]], scale: _Scale) -> Plot | None:
    """Of the options that did best, if there are many. Long ones, such as orders, get a letter and a line below."""
    made = sorted(((value, row) for value, row in valid if name in row.choices), key=lambda pair: pair[0])
    options = list(dict.fromkeys(row.choices[name] for _, row in made))[:_MOST_OPTIONS]
    if len(options) < 2:
        return None
    is_long = max(map(len, options)) > _ROOM // len(options)
    options = options if is_long else sorted(options, key=lambda label: (len(label), label))
    places = {option: _middle(at, len(options)) for at, option in enumerate(options)}
    labels = list(zip(places.values(), string.ascii_uppercase if is_long else options, strict=False))
    dots = [Dot(places[row.choices[name]], scale.y(value), row) for value, row in made if row.choices[name] in places]
    return Plot(name, dots, labels, legend=options if is_long else ())


def tuning_page(result: Result, title: str, schedule_text: str) -> str:
    valid = [(row.value, row) for row in result.trials if row.value is not None]
    scale = _Scale([value for value, _ in valid])
    names = dict.fromkeys([*(effect.choice for effect in result.effects), *result.choices])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("transform_script.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["amount"] = lambda value: amount(value, result.objective)
    environment.filters["factor"] = factor
    return environment.get_template("tuning.html").render(
        title=title,
        result=result,
        headline=headline(result),
        coverage=coverage(result),
        schedule=schedule_text,
        ticks=[(scale.y(value), value) for value in scale.ticks()],
        history=_history(valid, len(result.trials), scale),
        plots=[plot for name in names if (plot := _by_option(name, valid, scale))][:_MOST_PLOTS],
    )
