"""A model of the trials so far, which says how much another candidate is likely to improve on the best."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from payload_ir.call_convention.arrays import Array
from transform_script.tuning.choices import Candidate, Choice, pairs_in

_MOST_POINTS = 120  # a fit takes time in the cube of this
_WORST = np.log(3)  # beyond this many times the best, how slow a candidate is says little about the fast ones
_libraries = cache(ThreadpoolController)


def features_of(choices: Sequence[Choice], candidate: Candidate) -> list[float]:
    """Each is from 0 to 1. An order has one for each pair, so "a before b" is learnt whatever the other steps do."""
    return [number for choice in choices for number in _features(choice, candidate)]


def _features(choice: Choice, candidate: Candidate) -> Iterator[float]:
    decision, options = candidate.get(choice.name, choice.written), range(len(choice.labels))
    if not isinstance(decision, int):
        pairs = pairs_in(decision)
        asked = itertools.product(options, repeat=2) if choice.up_to else itertools.combinations(options, 2)
        yield from (0.5 * (pair in pairs) for pair in asked)
        yield from (0.5 * (option in decision) for option in options if choice.up_to)
    elif choice.is_numeric:
        yield decision / max(1, len(options) - 1)
    else:
        yield from (0.5 * (option == decision) for option in options)


def improvements(known: Array, costs: Array, asked: Array) -> Array:
    """The expected improvement of each row of `asked`, under a Gaussian process of the costs' logarithms."""
    from scipy.special import ndtr
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

    kept = np.argsort(costs, kind="stable")[np.linspace(0, len(costs) - 1, min(len(costs), _MOST_POINTS), dtype=int)]
    logs = np.log(costs[kept] + 1e-12)
    logs = _WORST * np.tanh((logs - logs.min()) / _WORST)
    centre = known.mean(axis=0)
    kernel = (
        ConstantKernel(1, (0.05, 5)) * Matern(1, (0.3, 4), nu=1.5)
        + ConstantKernel(0.3, (0.01, 10)) * DotProduct(0, "fixed")
        + WhiteKernel(0.02, (0.002, 0.3))
    )
    with warnings.catch_warnings(), _libraries().limit(limits=1):  # idle threads would spin through the next timing
        warnings.simplefilter("ignore", ConvergenceWarning)  # it says that a bound was reached
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(known[kept] - centre, logs)
        mean, deviation = model.predict(asked - centre, return_std=True)
    gaps = -mean / deviation
    return np.asarray(deviation * (gaps * ndtr(gaps) + np.exp(-(gaps**2) / 2) / np.sqrt(2 * np.pi)))
