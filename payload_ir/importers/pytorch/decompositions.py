"""The ops that PyTorch is asked to write as simpler ones."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from payload_ir.importers.pytorch.ops.registry import LOWERINGS

# Those of PyTorch's core set that have no lowering here, and others that it decomposes only on request.
_ON_REQUEST = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _batch_norm_no_update _addmm_activation addmv dist
    grid_sampler_2d linalg_vector_norm narrow_copy permute_copy view_copy unbind_copy as_strided_copy new_empty_strided
    tril_indices triu_indices ldexp lift_fresh special_erfcx"""


@cache
def decompositions() -> dict[Any, Any]:
    packets = [getattr(torch.ops.aten, name) for name in _ON_REQUEST.split()]
    table = {**core_aten_decompositions(), **get_decompositions(packets)}
    return {op: decomposition for op, decomposition in table.items() if op not in LOWERINGS}
