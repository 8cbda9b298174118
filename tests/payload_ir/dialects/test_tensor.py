import pytest

import payload_ir
from tests.support.linalg import first_op, function

T, D = "tensor<3x4xf32>", "tensor<?x4xf32>"
PRELUDE = "%one = arith.constant 1 : index\n%nine = arith.constant 9 : index\n%zero = arith.constant 0 : index\n"
BODY = "{ ^bb0(%i: index, %j: index): tensor.yield %b : f32 }"
INDICES = "%i = tensor.empty() : tensor<2x1xindex>\n"
TABLE = "%t = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>\n"
SLICE = f"%s = tensor.extract_slice %a[%c, 0] [1, 4] [1, 1] : {T} to tensor<4xf32>\n"


def last_op(body):
    """`%a` is a static tensor, `%b` a float, `%c` an index and `%d` a dynamic tensor."""
    text = function([T, "f32", "index", D], PRELUDE + body).replace(f"return %r : {D}", f"return %d : {D}")
    module = payload_ir.parse(text)
    assert str(payload_ir.parse(str(module))) == str(module)
    return first_op(module)


@pytest.mark.parametrize(
    "body, old, new, cause",
    [
        (f"%r = tensor.cast %a : {T} to {D}", "?x4", "?x5", "cannot turn"),
        (f"%r = tensor.bitcast %a : {T} to tensor<3x4xi32>", "i32", "i16", "cannot turn"),
        (f"%r = tensor.empty(%c) : {D}", "%c", "", "a size for each"),
        (f"%r = tensor.splat %b[%c] : {D}", "[%c]", "", "a size for each"),
        (f"%r = tensor.extract %a[%c, %c] : {T}", "%c, ", "", "2 indices"),
        (f"%r = tensor.insert %b into %a[%c, %c] : {T}", "%c, ", "", "2 indices"),
        ("%r = tensor.from_elements %b, %b : tensor<2xf32>", "2x", "3x", "."),
        (SLICE, "[1, 4]", "[2, 4]", "not those of"),
        (SLICE, "%c, 0", "%c, 1", "reaches position 4"),
        (SLICE, "[1, 1]", "[1]", "2 entries"),
        (f"%r = tensor.insert_slice %a into %d[0, 0] [3, 4] [2, 1] : {T} into {D}", "[0,", "[-1,", "negative"),
        (f"%r = tensor.collapse_shape %a [[0, 1]] : {T} into tensor<12xf32>", "12", "13", "give the shape"),
        (f"%r = tensor.collapse_shape %a [[0, 1]] : {T} into tensor<12xf32>", "0, 1", "1, 0", "in order"),
        (f"%r = tensor.expand_shape %a [[0], [1, 2]] output_shape [3, 2, 2] : {T} into tensor<3x2x2xf32>", "[3, 2", "[3, 1", "output_shape"),
        (f"%r = tensor.concat dim(1) %a, %d : ({T}, {D}) -> tensor<3x8xf32>", "3x8", "3x9", "do not make up"),
        (f"%r = tensor.pad %a nofold low[1, %c] high[0, 0] {BODY} : {T} to tensor<4x?xf32>", "4x?", "5x?", "gives the shape"),
        (f"%r = tensor.generate %c {BODY} : {D}", ", %j: index", "", "2 `index` arguments"),
        (f"%r = tensor.generate %c {BODY} : {D}", "%b : f32", "%c : index", "tensor.yield"),
        (f"%s = tensor.empty() : tensor<1xindex>\n%r = tensor.reshape %a(%s) : ({T}, tensor<1xindex>) -> tensor<12xf32>", "12", "11", "number of elements"),
        (f"{INDICES}%r = tensor.gather %a[%i] gather_dims([0]) : ({T}, tensor<2x1xindex>) -> tensor<2x4xf32>", "[0]", "[1]", "needs the shape"),
        (f"{INDICES}%s = tensor.empty() : tensor<2x4xf32>\n%r = tensor.scatter %s into %a[%i] scatter_dims([0]) unique : (tensor<2x4xf32>, {T}, tensor<2x1xindex>) -> {T}", "unique", "", "unique"),
    ],
)  # fmt: skip
def test_a_valid_op_reads_back_and_a_change_is_refused(body, old, new, cause):
    assert last_op(body).name.startswith("tensor.") and old in body
    with pytest.raises(payload_ir.Error, match=cause):
        last_op(body.replace(old, new))


@pytest.mark.parametrize(
    "body, expected",
    [
        (f"%r = tensor.dim %d, %one : {D}", "4 : index"),
        (f"%r = tensor.dim %d, %zero : {D}", None),
        (f"%r = tensor.dim %d, %nine : {D}", None),
        (f"%e = tensor.empty(%c) : {D}\n%r = tensor.dim %e, %zero : {D}", "c"),
        (f"%r = tensor.rank %d : {D}", "2 : index"),
        (f"%r = tensor.cast %d : {D} to {D}", "d"),
        (f"{TABLE}%r = tensor.extract %t[%one, %zero] : tensor<2x2xi8>", "3 : i8"),
        (f"{TABLE}%r = tensor.extract %t[%zero, %nine] : tensor<2x2xi8>", None),
        (f"%t = tensor.insert %b into %a[%c, %one] : {T}\n%r = tensor.extract %t[%c, %one] : {T}", "b"),
        (f"%t = tensor.insert %b into %a[%c, %one] : {T}\n%r = tensor.extract %t[%one, %c] : {T}", None),
        ("%r = tensor.from_elements %one, %nine : tensor<2xindex>", "dense<[1, 9]> : tensor<2xindex>"),
        (f"%r = tensor.extract_slice %a[0, 0] [3, 4] [1, 1] : {T} to {T}", "a"),
        (f"%r = tensor.extract_slice %a[2, 0] [3, 4] [-1, 1] : {T} to {T}", None),
        (f"{SLICE}%r = tensor.insert_slice %s into %a[%c, 0] [1, 4] [1, 1] : tensor<4xf32> into {T}", "a"),
        (f"{SLICE}%r = tensor.insert_slice %s into %a[1, 0] [1, 4] [1, 1] : tensor<4xf32> into {T}", None),
        (f"%t = tensor.collapse_shape %d [[0, 1]] : {D} into tensor<?xf32>\n%r = tensor.expand_shape %t [[0, 1]] output_shape [%c, 4] : tensor<?xf32> into {D}", "d"),
        (f"%r = tensor.pad %a low[0, 0] high[0, 0] {BODY} : {T} to {T}", "a"),
        (f"%r = tensor.pad %a nofold low[0, 0] high[0, 0] {BODY} : {T} to {T}", None),
    ],
)  # fmt: skip
def test_folds(body, expected):
    op = last_op(body)
    (found,) = op.definition.fold(op) or [None]
    assert (found and (getattr(found, "name", None) or str(found))) == expected


@pytest.mark.parametrize(
    "body, traps",
    [
        (f"%r = tensor.extract %a[%one, %one] : {T}", False),
        (f"%r = tensor.extract %a[%c, %one] : {T}", True),
        (f"%r = tensor.dim %d, %zero : {D}", False),
        (f"%r = tensor.dim %d, %c : {D}", True),
        (f"%r = tensor.cast %a : {T} to {D}", False),
        (f"%r = tensor.cast %d : {D} to {T}", True),
        (f"%r = tensor.empty(%c) : {D}", True),
        (f"%n = tensor.dim %d, %zero : {D}\n%r = tensor.empty(%n) : {D}", False),
        (SLICE, True),
        (SLICE.replace("%c", "%one"), False),
    ],
)
def test_only_what_may_be_undefined_may_trap(body, traps):
    op = last_op(body)
    assert op.definition.may_trap(op) == traps
