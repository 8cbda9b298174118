"""Expressions over PyTorch's common ops, by family, and tensors to try them on.

`x` and `y` are 4x6, `image` is 2x4x7x9, `rows` holds three of 0 to 3, and `columns` is 4x3 and holds 0 to 5.
"""

import math

from tests.support.pytorch import torch

FAMILIES = {
    "arithmetic": """
        x + y; x - y; x * y; x / y; -x; x.abs(); x + 2; 3 - x; x * 0.3; 2 / x; x.add(y, alpha=3); x[:, :1] * y[0]
        x // 3; x // -2; x % 3; x % -2; x.fmod(3); x // nonzero; x % nonzero; 7 % nonzero; x.fmod(nonzero); x // 0.1
        x.div(nonzero, rounding_mode="trunc"); x ** 2; x ** 3; x ** 0.5; x ** -0.5; x ** 0; x ** -1.0; x ** 1.5; 2 ** x
        x ** (y % 3); x.maximum(y); x.minimum(y); x.fmax(y); x.fmin(y); x.clamp(1, 2); x.clamp(min=0); x.clamp(y, y + 1)
        x.clamp(2, 1); x.clamp(-0.5, 1.5); x.sign(); x.square(); x.reciprocal(); x.addcmul(y, y, value=2); x.lerp(y, 0.3)
        x.copysign(y); x.hypot(y); x.heaviside(y); x + y.float(); x * y.long().sum(); x + torch.tensor(2.5); x.xlogy(y)""",
    "rounding": """
        x.floor(); x.ceil(); x.trunc(); x.round(); (x * 0.5).round(); x.frac(); x.round(decimals=1); x.nan_to_num()
        x.float(); x.double(); x.half(); x.bfloat16(); x.bool(); finite.long(); finite.int(); finite.to(torch.int8)
        finite.to(torch.uint8); x.float().view(torch.int32) >> 31 == x.sum()""",
    "logic": """
        x < y; x <= y; x > 1; x >= 0.5; x == y; x != y; x != 2; x == 0.1; x < y.float(); x & y; x | 1; x ^ y; ~x; x << 2
        x >> 1; x << (y % 70); x >> (y % 70); x.logical_and(y); x.logical_or(y); x.logical_xor(y); x.logical_not()
        x.isnan(); x.isinf(); x.isfinite(); x.isposinf(); (x > y).where(x > 0, y > 0); x.where(x > y, y); x.isclose(y)
        torch.where(x > 0, x, 0.5); x.masked_fill(y > 0, 1); torch.isin(x, y[0]); x.tril(); x.triu(1); x.signbit() & (x == x)""",
    "functions": """
        x.exp(); x.exp2(); x.expm1(); x.log(); x.log2(); x.log10(); x.log1p(); x.sqrt(); x.rsqrt(); x.sin(); x.cos()
        x.tanh(); x.atan(); x.asin(); x.acos(); x.sinh(); x.cosh(); x.asinh(); x.acosh(); x.atanh(); x.erf(); x.erfc()
        x.atan2(y); x.sigmoid(); x.logaddexp(y); x.logit(); x.sinc(); x.deg2rad(); x.relu(); F.relu6(x); F.gelu(finite)
        F.gelu(finite, approximate="tanh"); F.silu(x); F.mish(finite); F.elu(x); F.selu(x); F.celu(x, 2); F.softplus(x)
        F.leaky_relu(x, 0.2); F.hardtanh(x); F.hardswish(x); F.hardsigmoid(x); F.hardshrink(x); F.softshrink(x); F.glu(x)
        F.logsigmoid(x); F.softsign(x); F.tanhshrink(x); F.prelu(x, y[0]); F.threshold(x, 0.5, 2)
        x.lgamma(); x.digamma(); (x / 2.5).erfinv(); x.nextafter(y)""",
    "reductions": """
        x.sum(); x.sum(0); x.sum(-1, keepdim=True); x.sum(dtype=torch.float64); image.sum((1, 3)); x.mean(); x.mean(1)
        x.prod(1); x.amax(0); x.amin((0, 1), keepdim=True); x.max(); x.max(1); x.min(0, keepdim=True); x.argmax(); x.argmin(1)
        x.argmax(keepdim=True); x.any(); x.all(1); x.any((0, 1)); x.var(1); x.std(); x.var(0, correction=0); x.nansum(1)
        torch.var_mean(x, 1); torch.std_mean(x, 0); x.norm(); x.norm(1, dim=1); x.norm(math.inf, dim=0); x.norm(3, dim=1)
        x.logsumexp(1); x.count_nonzero(0); x.aminmax(dim=1); x.nanmean(1); x[0, 0].sum(0); x[0, 0].var(0); x[0, 0].argmax()
        x[:0].sum(0); x[:0].mean(0); x[:, :0].prod(1); x[:0].any(0); x[:0].amax(1); x[:4, :4].trace(); x.diff(dim=1)
        x.histc(5, -2, 2.5)""",
    "normalization": """
        x.softmax(1); x.softmax(0, dtype=torch.float32); x.log_softmax(1); x[0, 0].softmax(0); F.normalize(x)
        F.layer_norm(x, [6]); F.layer_norm(x, [6], y[0], y[1]); F.layer_norm(image, [7, 9]); F.rms_norm(x, [6], y[0])
        F.group_norm(image, 2, finite[:, 0], finite[:, 1]); F.instance_norm(image); F.local_response_norm(image, 2)
        F.batch_norm(image, finite[:, 0], finite[:, 1].abs() + 1, finite[:, 2], finite[:, 3]); F.cosine_similarity(x, y)
        F.batch_norm(image, None, None, training=True); F.scaled_dot_product_attention(image, image, image, is_causal=True)
        F.scaled_dot_product_attention(image, image, image, image[..., :7] > 1); F.scaled_dot_product_attention(finite, finite, finite)
        F.scaled_dot_product_attention(*[image.transpose(1, 2)] * 3, finite[0, :4][None]).transpose(1, 2).reshape(2, 4, -1).view(8, -1)
        F.scaled_dot_product_attention(image, image[:, :2], image[:, 2:], enable_gqa=True, scale=0.2)""",
    "order": """
        x.cumsum(1); x.cumsum(0, dtype=torch.float64); x.cumprod(1); x.logcumsumexp(1); x.cummax(1); x.cummin(0)
        x.sort(stable=True); x.sort(dim=0, descending=True, stable=True); image.flatten().argsort(stable=True)
        x.topk(3).values; x.topk(2, 0, largest=False).values; x.kthvalue(2).values; x.median(); x.median(1).values
        x.nanmedian(0).values; x[0, 0].cumsum(0); x[0, 0].sort(); x[:, :0].sort(); x[:0].cumsum(0); x.msort()
        torch.searchsorted(finite.sort().values, y); torch.bucketize(x, finite[0].sort().values, right=True)
        finite.unique(return_inverse=True, return_counts=True); x.unique(); rows.bincount(x[0, :3].float(), 2); rows.bincount()""",
    "views": """
        x.T; x.reshape(3, 8); image.permute(2, 0, 3, 1).reshape(7, -1); x[1:, ::2]; x[-3:-1]; x[-1]; x[:, 9:]; x[None, :, None]
        x[:1].expand(3, 5, 6); x.repeat(2, 1, 2); x.flip(0, 1); x.roll(2, 1); x.rot90(); torch.cat([x, y, x[:0]]); x.chunk(4, 1)
        torch.stack([x, y], 2); torch.stack([x[:0], y[:0]]); torch.cat([x, y.double()], 1); x.unbind(); x.split([1, 5], 1)
        x.diagonal(1); x[0].diag(); x.diag_embed(); x.unfold(1, 3, 2); x.as_strided((2, 2), (5, 2), 1); x.T.as_strided((3,), (2,))
        x.repeat_interleave(2, 1); F.pad(x, (1, 2)); F.pad(x, (-1, 2, 1, -2), value=1); F.pad(x[:0], (0, 0, 1, 1)); x.tile(2)
        F.pad(image, (2, 1, 0, 3), "reflect"); F.pad(image, (2, 1, 0, 3), "replicate"); F.pad(image, (2, 1, 0, 3), "circular")
        F.pixel_shuffle(image, 2); F.pixel_unshuffle(image[..., :6, :8], 2); F.channel_shuffle(image, 2); torch.block_diag(x, y)
        x.slice_scatter(y[:, :3], 1, 1, None, 2); x.select_scatter(y[0], 0, -1); x.diagonal_scatter(y[0, :3], -1)
        torch.zeros_like(x); x.new_full((2,), 3); torch.arange(1, 9, 2, dtype=x.dtype); torch.linspace(0, 1, 7); torch.eye(3)
        torch.meshgrid(x[0], y[:, 0], indexing="ij"); torch.tril_indices(3, 4); x.shape[0] * 2""",
    "indexing": """
        x[rows]; x[-1 - rows]; x[:, columns]; x[rows, rows]; image[:, rows, :, rows]; image[:, :, rows[:, None], rows]
        x.gather(1, columns); x.index_select(0, rows); x.index_select(1, rows[0]); x.take(columns); F.embedding(rows, x)
        x.take_along_dim(columns, 1); F.one_hot(columns, 6); x.scatter(1, columns[:, :1], y); x.scatter(1, columns, 1)
        x.scatter_add(1, columns, y); x.scatter_reduce(1, columns, y, "amax"); x.scatter_reduce(1, columns, y, "prod")
        x.scatter_reduce(1, columns, y, "mean", include_self=False); x.index_add(0, rows, y[:3], alpha=2); x[rows[:0]]
        x.index_copy(0, rows[:1], y[:1]); x.index_fill(1, rows, 1); x.index_put((rows,), y[0]); x.index_put((y > 0,), y[0, 0])
        x.index_put((rows, rows), y[0, :3], accumulate=True); x[y > 0]; x[:, y[0] > 0]; x.nonzero(); x.masked_select(y[0] > 0)
        x.masked_scatter(y > 0, y); x[y > 0].sum(); x * rows[0].item(); x[: rows[0].item()]; torch.where(x > 0)
        x.index_reduce(0, rows, y[:3], "amax"); x.index_reduce(1, rows, y[:, :3], "mean", include_self=False)""",
    "products": """
        x @ y.T; x[0] @ y[0]; x @ y[0]; image @ image.mT; image[..., :4] @ x; F.linear(x, y, y[:, 0]); x[0].outer(y[1])
        torch.addmm(y[:, :4], x, y.T, beta=0); torch.addmm(y[0, :4], x, y.T, beta=2, alpha=3); x[:, :0] @ y[:, :0].T
        torch.baddbmm(x[:1, :1], image[0], image[1].mT); torch.einsum("bchw,ck->bkwh", image, finite); x.kron(y)
        torch.addmv(x[:, 0], x, y[0]); torch.linalg.cross(x[:, :3], y[:, :3]); torch.cdist(finite, finite + 1)
        torch._int_mm(x, y.T.contiguous()); F.bilinear(finite[:, :4], finite[:, :2], image[:, :, :2, :3].permute(3, 1, 2, 0)[..., 0])""",
    "convolutions": """
        F.conv2d(image, image[:, :, :3, :3], finite[0, :2], 2, 1); F.conv2d(image, image[:, :, :2, :3], padding="same", dilation=2)
        F.conv2d(image, image[0, :, None, :3, :3], groups=4); F.conv2d(image, image[:, :2, :3, :2], groups=2, stride=(1, 2))
        F.conv1d(image[0], image[1, :, :, :3], stride=2); F.conv1d(image[..., 0, :], finite[:, None, :3], groups=4, padding=2)
        F.conv1d(image[..., 0, :], image[:, :2, 0, :3], groups=2); F.conv3d(image[None], image[None, :, :2, :3, :3], padding=1)
        F.conv_transpose2d(image, image.transpose(0, 1)[..., :3, :2], None, 2, 1, 1); F.conv2d(image[:0], image[:, :, :3, :3])
        F.conv_transpose2d(image, image.transpose(0, 1)[..., :3, :3], finite[0, :4], (2, 3), (3, 0), (0, 2), 2, (1, 2))
        F.conv_transpose1d(image[..., 0, :], finite[:, None], groups=4, stride=3); F.unfold(image, 3, padding=1, stride=2)
        F.fold(image[..., 0, :], (4, 4), 2)""",
    "poolings": """
        F.max_pool2d(image, 2); F.max_pool2d(image, 3, 2, 1, ceil_mode=True); F.max_pool2d(image[0], (2, 3), 1, dilation=2)
        F.max_pool2d(image, 3, 2, 1, 2, return_indices=True); F.max_pool1d(x, 2); F.max_pool3d(image, 2, return_indices=True)
        F.avg_pool2d(image, 2); F.avg_pool2d(image, 3, 2, 1, True, False); F.avg_pool2d(image, 4, 3, 1, ceil_mode=True)
        F.avg_pool2d(image, 2, divisor_override=3); F.avg_pool1d(x, 3, 2, 1); F.avg_pool3d(image, 2, 1, 1, count_include_pad=False)
        F.adaptive_avg_pool2d(image, 1); F.adaptive_avg_pool2d(image, (7, 3)); F.adaptive_avg_pool2d(image, (3, 11))
        F.adaptive_avg_pool1d(x, 4); F.adaptive_avg_pool3d(image, 2); F.adaptive_max_pool2d(image, (3, 4), return_indices=True)
        F.adaptive_max_pool1d(x, 1); F.lp_pool2d(image, 2, 2); F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2)""",
    "interpolation": """
        F.interpolate(image, scale_factor=2); F.interpolate(image, (5, 13)); F.interpolate(image, (5, 13), mode="nearest-exact")
        F.interpolate(image, scale_factor=1.7); F.interpolate(image, (9, 4), mode="bilinear"); F.interpolate(image, 3, mode="area")
        F.interpolate(image, scale_factor=2, mode="bilinear", align_corners=True); F.interpolate(image, (9, 4), mode="bicubic")
        F.interpolate(image[0], 5, mode="linear"); F.interpolate(image[None], (3, 4, 5), mode="trilinear")
        F.grid_sample(image, image[..., :2] / 4, align_corners=False)
        F.grid_sample(image, image[..., :2] / 4, "nearest", "reflection", True); F.affine_grid(image[:, 0, :2, :3], [2, 1, 3, 3], True)
        F.interpolate(image, (3, 11), mode="bicubic", antialias=True); F.interpolate(x[None, None], None, 0.6, "bilinear", antialias=True)""",
    "losses": """
        F.mse_loss(x, y); F.l1_loss(x, y, reduction="none"); F.smooth_l1_loss(x, y); F.huber_loss(x, y, reduction="sum")
        F.cross_entropy(finite, columns[:, 0]); F.cross_entropy(finite, columns[:, 0], finite[0].abs(), ignore_index=2, label_smoothing=0.1)
        F.nll_loss(x, columns[:, 0], reduction="none"); F.binary_cross_entropy_with_logits(finite, finite.sigmoid())
        F.binary_cross_entropy(finite.sigmoid(), finite.flip(0).sigmoid()); F.kl_div(finite, finite.softmax(1), reduction="batchmean")
        F.pairwise_distance(x, y); F.triplet_margin_loss(x, y, finite); F.embedding_bag(columns % 4, finite, mode="mean")""",
}
DTYPES = [getattr(torch, name) for name in "float32 bfloat16 int64 uint8 bool float64 float16 int32 int16 int8".split()]  # noqa: SIM905


def expressions(family):
    return [item.strip() for line in FAMILIES[family].splitlines() for item in line.split(";") if item.strip()]


def sample(shape, dtype, generator, extremes=True):
    """With `extremes`: NaN, infinities and zeros among floats, and integers that need all their bits."""
    if dtype == torch.bool:
        return torch.rand(shape, generator=generator) < 0.5
    if dtype.is_floating_point:
        values, odd = torch.randn(shape, generator=generator) * 2, [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, 2.5]
    else:
        limits = torch.iinfo(dtype)
        values = torch.randint(max(limits.min, -9), 10, shape, generator=generator)
        odd = [limits.max, limits.max // 3 * 2, limits.min + 1, 0]
    chosen = torch.tensor(odd, dtype=dtype)[torch.randint(len(odd), shape, generator=generator)]
    return chosen.where(torch.rand(shape, generator=generator) < 0.15 * extremes, values.to(dtype))


def operands(dtype, seed):
    generator = torch.Generator().manual_seed(seed)
    x, y = (sample((4, 6), dtype, generator) for _ in range(2))
    return {
        "x": x,
        "y": y,
        "nonzero": y.where(y != 0, torch.ones_like(y)),
        "finite": sample((4, 6), dtype, generator, extremes=False),
        "image": sample((2, 4, 7, 9), dtype, generator, extremes=False),
        "rows": torch.randint(4, (3,), generator=generator),
        "columns": torch.randint(6, (4, 3), generator=generator),
    }


def function_of(texts):
    """One function for many expressions, since tracing and compiling cost most at their start."""
    scope = {"torch": torch, "F": torch.nn.functional, "math": math}
    return lambda **named: [eval(text, scope, named) for text in texts]


def accepted(texts, named):
    """The expressions that PyTorch itself runs on these operands."""
    found = []
    for text in texts:
        try:
            function_of([text])(**named)
        except (RuntimeError, TypeError, ValueError, IndexError):
            continue
        found.append(text)
    return found
