"""How much a payload executes, and how many bytes it holds at once, mostly without running it.

Ops count what `interfaces.costs` says. Entering a block, as on each trip of a loop, counts as one operation.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from payload_ir.call_convention import Signature
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.evaluate.work.counting import count_by_running
from payload_ir.evaluate.work.prediction import NeedsData, Predictor
from payload_ir.evaluate.work.tally import Totals, Work

__all__ = ["Totals", "Work", "predict_work", "totals_of"]


def predict_work(root: Operation, arguments: Sequence[Array] = ()) -> Work:
    """Of one run of an op, such as a function with these arguments. What needs data, or is slow, is left open."""
    return Predictor(root, arguments, leaves_open=True).predict()


def totals_of(signature: Signature, arguments: Sequence[object]) -> Totals:
    """Trip counts are multiplied out. Only a payload whose control flow depends on data is really run."""
    arrays = [np.copy(array) for array in signature.check_arguments(arguments)]
    try:
        return Predictor(signature.function, arrays, leaves_open=False).predict().totals
    except NeedsData:
        return count_by_running(signature, arrays)
