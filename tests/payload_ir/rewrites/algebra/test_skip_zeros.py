import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.scheduling import check, count, refusal

SKIP = 'skip_zeros(match(kind="convolution"))'


def spread(name, pixels, window, strides, low, high, cut=0, weight=None, bias="0.5", element="f32", extra="", batch=2):
    """A convolution of 3 channels by 2 filters. `weight` replaces one of them, or is "%w" for an argument."""
    is_last, rank = name.split("_")[1].endswith("c"), len(pixels)

    def laid_out(n, sizes, c):
        return [n, *sizes, c] if is_last else [n, c, *sizes]

    def type(shape):
        return f"tensor<{'x'.join(map(str, shape))}x{element}>"

    wide = [a + (n - 1) * s + 1 + b for a, n, s, b in zip(low, pixels, strides, high, strict=True)]
    seen = [n - cut for n in wide]
    shapes = [laid_out(batch, sizes, 3) for sizes in (pixels, wide, seen)]
    x, z, c = map(type, shapes)
    y = type(laid_out(batch, [n - k + 1 for n, k in zip(seen, window, strict=True)], 2))
    filters = [*window, 3, 2] if is_last else [2, 3, *window]
    numbers = (
        np.random.default_rng(0).integers(-9, 9, filters).astype(element.replace("f", "float").replace("i", "int"))
    )
    numbers.flat[-1] = 1 if weight in (None, "%w") else weight
    w, zero = type(filters), "0" + ".0" * (element[0] == "f")
    argument, constant = (
        (f", %w: {w}", "")
        if weight == "%w"
        else ("", f'%w = arith.constant dense<"0x{numbers.tobytes().hex()}"> : {w}')
    )
    return f"""func.func @main(%x: {x}{argument}) -> {y} {{
      {constant}
      %z = arith.constant dense<{zero}> : {z}
      %y = arith.constant dense<{bias}> : {y}
      %s = tensor.insert_slice %x into %z{laid_out(0, low, 0)} {shapes[0]} {laid_out(1, strides, 1)} : {x} into {z}
      %c = tensor.extract_slice %s{laid_out(0, [cut] * rank, 0)} {shapes[2]} {[1] * (rank + 2)} : {z} to {c}
      %r = linalg.conv_{name} {extra} ins(%c, %w : {c}, {w}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""


USUAL = "2d_nchw_fchw", [5, 6], [4, 4], [2, 2], [2, 2], [2, 2]
CASES = {
    "usual": spread(*USUAL),
    "ragged window": spread("2d_nchw_fchw", [4, 5], [3, 5], [2, 3], [1, 4], [2, 0]),
    "one axis spread": spread("2d_nhwc_hwcf", [4, 5], [3, 2], [1, 2], [1, 1], [1, 1]),
    "window below the stride": spread("1d_ncw_fcw", [6], [2], [5], [1], [3]),
    "wide margins": spread("1d_nwc_wcf", [4], [3], [2], [9], [8]),
    "cut": spread("1d_ncw_fcw", [9], [3], [3], [0], [0], cut=4),
    "integers": spread(*USUAL, weight="%w", bias="3", element="i32"),
    "flags": spread(*USUAL, weight="%w", bias="-0.0", extra="{fastmath = #arith.fastmath<nnan, nsz>}"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_zeros_are_gone(name):
    assert count(check(CASES[name], SKIP), "tensor.insert_slice") == 0


def test_suggest_skips_them_only_with_a_proof():
    schedule = transform_script.suggest(payload_ir.parse(CASES["ragged window"]))
    assert "skip_zeros(" in str(schedule) and "# transposed: " in str(schedule)
    check(CASES["ragged window"], schedule)
    assert "skip_zeros(" not in str(transform_script.suggest(payload_ir.parse(spread(*USUAL, weight=np.inf))))


REFUSALS = [
    ("may be infinite or NaN", spread(*USUAL, weight=np.inf)),
    ("may be infinite or NaN", spread(*USUAL, weight=np.nan)),
    ("may be infinite or NaN", spread(*USUAL, weight="%w")),
    ("may be -0.0", spread(*USUAL, bias="-0.0")),
    ("may be reordered", spread(*USUAL, element="f16")),
    ("into zeros", spread(*USUAL).replace("dense<0.0>", "dense<1.0>")),
    ("no zeros between its pixels", spread("1d_ncw_fcw", [6], [2], [1], [1], [1])),
    ("needs a static image", spread("1d_ncw_fcw", [1], [2], [2], [1], [1]).replace("x3x1xf32", "x3x0xf32").replace("3, 1] [1, 1, 2]", "3, 0] [1, 1, 2]")),
    ("between its channels", spread(*USUAL).replace("2x3x5x6", "2x2x5x6").replace("[2, 3, 5, 6]", "[2, 2, 5, 6]")),
]  # fmt: skip


@pytest.mark.parametrize(("message", "payload"), REFUSALS, ids=[message for message, _ in REFUSALS])
def test_refusals(message, payload):
    assert message in refusal(payload, SKIP)
