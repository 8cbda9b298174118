"""The ops that PyTorch is asked to write as simpler ones."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from payload_ir.importers.pytorch.ops.registry import LOWERINGS

# Those of PyTorch's core set that have no lowering here, and others that it decomposes only on request.
_ON_REQUEST = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _batch_norm_no_update _addmm_activation addmv dist
    grid_sampler_2d linalg_vector_norm narrow_copy permute_copy view_copy unbind_copy as_strided_copy new_empty_strided
    tril_indices triu_indices ldexp lift_fresh upsample_nearest2d upsample_bilinear2d"""


def _distances(x: Any, y: Any, p: float, _: Any) -> Any:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


def _embedding_bag(table: Any, rows: Any, starts: Any, *options: Any) -> tuple[Any, ...]:
    """Its other three results serve only the backward pass."""
    defaults: list[Any] = [False, 0, False, None, False, -1]
    _, mode, _, factors, has_end, padding = [*options, *defaults[len(options) :]]
    bags = starts.shape[0] - has_end
    owners = torch.bucketize(torch.arange(rows.shape[0]), starts, right=True) - 1
    owners = owners.masked_fill(rows == padding, bags)  # one more bag takes what is left out
    found = table[rows] if factors is None else table[rows] * factors[:, None]
    totals = table.new_zeros(bags + 1, table.shape[1]).scatter_reduce(
        0, owners[:, None].expand_as(found), found, ("sum", "mean", "amax")[mode], include_self=False
    )
    return totals[:bags], owners, starts, starts


def _histogram(x: Any, bins: int = 100, low: float = 0, high: float = 0) -> Any:
    if low == high:  # the range then depends on data
        return NotImplemented
    x = x.reshape(-1, 1)
    found = ((x - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    return ((found == torch.arange(bins)) & (x <= high)).sum(0).to(x.dtype)


def _grouped_product(x: Any, weights: Any, ends: Any = None, bias: Any = None, dtype: Any = None) -> Any:
    """The rows of a mixture of experts. Each goes through every expert, and keeps its own one's result."""
    if (x.ndim, weights.ndim) != (2, 3) or ends is None or bias is not None or dtype not in (None, x.dtype):
        return NotImplemented
    rows = torch.arange(x.shape[0])
    experts = torch.bucketize(rows, ends, right=True).clamp(max=weights.shape[0] - 1)
    return (x.expand(weights.shape[0], -1, -1) @ weights)[experts, rows]


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """The fused form that `nn.TransformerEncoderLayer` takes for inference."""
    functional = torch.nn.functional
    inward, outward, (uses_gelu, norm_first, epsilon) = rest[0:2], rest[2:4], rest[4:7]
    first_norm, second_norm, widening, narrowing = (rest[start : start + 2] for start in (7, 9, 11, 13))
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        queries, keys, values = functional.linear(x, *inward).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        scores = queries @ keys.mT * (width // heads) ** -0.5
        if mask is not None:  # type 1 says which keys of each sequence are padding
            scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask) != 0, -torch.inf)
        return functional.linear((scores.softmax(-1) @ values).transpose(1, 2).flatten(2), *outward)

    def feed(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *widening)), *narrowing)

    for block, (weight, bias) in ((attend, first_norm), (feed, second_norm)):
        norm = partial(functional.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=epsilon)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


_OWN = {
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    torch.ops.aten.histc.default: _histogram,
    torch.ops.aten._grouped_mm.default: _grouped_product,
    torch.ops.aten._cdist_forward.default: _distances,
    torch.ops.aten._embedding_bag.default: _embedding_bag,
    torch.ops.aten._embedding_bag_forward_only.default: _embedding_bag,
}


def decompositions() -> dict[Any, Any]:
    table = dict(_of_pytorchs_ops())
    if hasattr(torch.ops.transformers, "grouped_mm_fallback"):  # Hugging Face declares it when a model needs it
        table[torch.ops.transformers.grouped_mm_fallback.default] = _grouped_product
    return table


@cache
def _of_pytorchs_ops() -> dict[Any, Any]:
    packets = [getattr(torch.ops.aten, name) for name in _ON_REQUEST.split()]
    table = {**core_aten_decompositions(), **get_decompositions(packets), **_OWN}
    return {op: decomposition for op, decomposition in table.items() if op not in LOWERINGS}
