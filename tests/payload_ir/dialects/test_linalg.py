import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.core.attributes import ArrayAttr
from payload_ir.core.definition import Effect, EffectKind
from payload_ir.dialects.linalg.named import NAMED_OPS
from tests.support.linalg import MATMUL, STRIDED_CONVOLUTION, first_op, function, generic, named

T, V = "tensor<3x4xf32>", "tensor<3xf32>"
MAPS = (
    "indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k)>, affine_map<(m, n, k) -> (m, n)>]"
)
PACK = "%r = linalg.pack %a inner_dims_pos = [1] inner_tiles = [2] into %b : tensor<3x4xf32> -> tensor<3x2x2xf32>"
FORMS = {
    "matmul": MATMUL,
    "strided": STRIDED_CONVOLUTION,
    "maps": named("matmul", "7x5", "7", "5x3", attributes=MAPS),
    "contract": named("contract", "7x5", "7", "5x3", attributes=MAPS),
    "elementwise": named("elementwise", "4", "4", "4", attributes="kind=#linalg.elementwise_kind<max_signed>"),
    "generic": generic(
        "ik", [("3x5", "i, k"), ("3", "i")], "%i = linalg.index 1 : index\n%y = arith.addf %x0, %acc : f32"
    ),
    "fill": function(["f32", T], f"%r = linalg.fill ins(%a : f32) outs(%b : {T}) -> {T}"),
    "map": function([T], f"%r = linalg.map {{ arith.subf }} ins(%a, %a : {T}, {T}) outs(%a : {T})"),
    "long map": function(
        [T], f"%r = linalg.map ins(%a : {T}) outs(%a : {T}) (%x: f32, %y: f32) {{ linalg.yield %x : f32 }}"
    ),
    "reduce": function([T, V], f"%r = linalg.reduce {{ arith.subf }} ins(%a : {T}) outs(%b : {V}) dimensions = [1]"),
    "broadcast": function([V, T], f"%r = linalg.broadcast ins(%a : {V}) outs(%b : {T}) dimensions = [1]"),
    "transpose": function(
        ["tensor<4x3xf32>", T], f"%r = linalg.transpose ins(%a : tensor<4x3xf32>) outs(%b : {T}) permutation = [1, 0]"
    ),
    "softmax": function([T], f"%r = linalg.softmax dimension(1) ins(%a : {T}) outs(%a : {T}) -> {T}"),
    "pack": function([T, "tensor<3x2x2xf32>"], PACK),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_back(name):
    module = payload_ir.parse(FORMS[name])
    again = payload_ir.parse(str(module))
    assert str(again) == str(module)
    assert [(op.name, op.attributes) for op in again.walk()] == [(op.name, op.attributes) for op in module.walk()]


@pytest.mark.parametrize(
    "name, old, new, cause",
    [
        ("matmul", "7x3", "8x3", "runs loop d2 7 times"),
        ("matmul", "7x3x", "7x", "with 2 indices"),
        ("matmul", "tensor<7x3xf32>", "memref<7x3xf32>", "mix tensors and buffers"),
        ("matmul", "7x3xf32", "7x3xindex", "cannot convert"),
        ("matmul", "linalg.matmul", "linalg.exp", "needs 1 in `ins`"),
        ("strided", "2x10x8x3", "2x8x8x3", "reaches position 8"),
        ("strided", "dense<[2, 1]> : tensor<2xi64>", "dense<2> : tensor<3xi64>", "strides"),
        ("maps", "(k, m)", "(k, n)", "transpose or a broadcast"),
        ("contract", "-> (k)", "-> (n)", "both inputs"),
        ("elementwise", "max_signed", "div_unsigned", "not defined on f32"),
        ("elementwise", "max_signed", "median", "kind"),
        ("generic", "(i, k) -> (i, k)", "(i, k) -> (i, i + k)", "no extent"),
        ("generic", '"reduction"', '"window"', "parallel"),
        ("generic", ', "reduction"', "", "1 loops"),
        ("generic", "index 1", "index 2", "reads loop 2"),
        ("generic", "yield %y : f32", "yield %i : index", "linalg.yield"),
        ("generic", "%acc: f32", "%acc: f32, %more: f32", "an element of each operand"),
        ("fill", "%a : f32", f"%b : {T}", "needs an element"),
        ("reduce", "[1]", "[0]", "needs the shape"),
        ("reduce", "[1]", "[2]", "distinct dimensions"),
        ("broadcast", "[1]", "[0]", "needs the shape"),
        ("transpose", "[1, 0]", "[1, 1]", "permutation"),
        ("softmax", "dimension(1)", "dimension(2)", "dimension 2"),
        ("pack", "3x4x", "3x3x", "padding_value"),
        ("pack", "3x2x2", "3x3x2", "give the shape"),
        ("pack", "[2]", "[0]", "positive"),
        ("pack", "[1]", "[2]", "inner_dims_pos"),
    ],
)
def test_invalid_ops_are_refused(name, old, new, cause):
    assert old in FORMS[name]
    with pytest.raises(payload_ir.Error, match=cause):
        payload_ir.parse(FORMS[name].replace(old, new))


@pytest.mark.parametrize(
    "name, subscripts",
    [
        ("dot", "k,k->"),
        ("matvec", "mk,k->m"),
        ("vecmat", "k,kn->n"),
        ("batch_matvec", "bmk,bk->bm"),
        ("batch_vecmat", "bk,bkn->bn"),
        ("batch_matmul", "bmk,bkn->bmn"),
        ("batch_reduce_matmul", "bmk,bkn->mn"),
        ("mmt4d", "mkpr,nkqr->mnpq"),
    ],
)
def test_products_are_their_einsums(name, subscripts):
    sizes = dict(zip("bmnkpqr", range(2, 9), strict=True))
    shapes = [[sizes[letter] for letter in word] for word in subscripts.replace("->", ",").split(",")]
    a, b, c = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.int32) for shape in shapes)
    text = named(name, *("x".join(map(str, shape)) for shape in shapes), element="i32")
    assert np.array_equal(evaluate.prepare(payload_ir.parse(text))(a, b, c), c + np.einsum(subscripts, a, b))


@pytest.mark.parametrize(
    "name", [name for name, entry in NAMED_OPS.items() if entry.windows and entry.inputs == 2 and "conv" in name]
)
def test_a_convolution_takes_the_layouts_in_its_name(name):
    *_, image, filter = name.split("_")
    window = {"d": 2, "h": 3, "w": 4}
    sizes = {"n": 5, "g": 6, "c": 7, "f": 8, "m": 9}
    result = image.replace("c", "c" + "m" * ("m" in filter) if "depthwise" in name else "f")
    letters = [
        (image, {d: size + 10 for d, size in window.items()}),
        (filter, window),
        (result, dict.fromkeys(window, 11)),
    ]
    shapes = ["x".join(str((sizes | spatial)[letter]) for letter in word) for word, spatial in letters]
    op = first_op(payload_ir.parse(named(name.removeprefix("linalg."), *shapes)))
    assert sum(op.definition.indexing(op).reductions) == NAMED_OPS[name].windows + ("depthwise" not in name)


@pytest.mark.parametrize("cast, extension", [("", "extsi"), ("{cast = #linalg.type_fn<cast_unsigned>}", "extui")])
def test_narrow_inputs_are_extended(cast, extension):
    text = named("matmul", "5x7", "7x3", "5x3", attributes=cast, element="i8").replace("5x3xi8", "5x3xi32")
    names = [op.name for op in first_op(payload_ir.parse(text)).body]
    assert names == [*[f"arith.{extension}"] * 2, "arith.muli", "arith.addi", "linalg.yield"]


def test_maps_that_upstream_cached_are_not_kept():
    op = first_op(payload_ir.parse(named("dot", "4", "4", "", attributes="{linalg.memoized_indexing_maps = []}")))
    assert not any(isinstance(attribute, ArrayAttr) for attribute in op.attributes.values())


def test_effects_on_buffers_follow_the_body():
    text = """func.func @main(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<f32>) {
      linalg.copy ins(%a : memref<4xf32>) outs(%b : memref<4xf32>)
      linalg.dot ins(%a, %b : memref<4xf32>, memref<4xf32>) outs(%c : memref<f32>)
      return }"""
    copy, dot, _ = payload_ir.parse(text).body.first.body
    a, b, c = dot.operands
    read, write = EffectKind.READ, EffectKind.WRITE
    assert set(copy.definition.effects(copy)) == {Effect(read, a), Effect(write, b)}
    assert set(dot.definition.effects(dot)) == {Effect(read, a), Effect(read, b), Effect(read, c), Effect(write, c)}


def with_body(name, inputs, body, element="f32"):
    """A named op in generic form, whose body computes `%y` from `%x0`, `%x1`..."""
    source = f"tensor<3x{element}>"
    return f"""func.func @main(%a: {source}, %b: {V}) -> {V} {{
      %one = arith.constant 1.0 : f32
      %r = "linalg.{name}"({"%a, " * inputs}%b) ({{
      ^bb0({"".join(f"%x{number}: {element}, " for number in range(inputs))}%out: f32):
        {body}
        linalg.yield %y : f32
      }}) {{operandSegmentSizes = array<i32: {inputs}, 1>}} : ({f"{source}, " * inputs}{V}) -> {V}
      return %r : {V}
    }}"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_body("ceil", 1, "%y = arith.sitofp %x0 : i32 to f32", "i32"), "`ceil` is not defined on i32"),
        (with_body("ceil", 1, "%y = math.floor %x0 : f32"), "what its name says"),
        (with_body("sub", 2, "%y = arith.subf %x1, %x0 : f32"), "what its name says"),
        (with_body("copy", 1, "%y = arith.uitofp %x0 : i32 to f32", "i32"), "what its name says"),
        (with_body("exp", 1, "vector.print %x0 : f32\n%y = math.exp %x0 : f32"), "what its name says"),
    ],
)
def test_a_named_op_with_another_body_is_refused(text, message):
    with pytest.raises(payload_ir.Error, match=message):
        payload_ir.parse(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_body("add", 2, "%y = arith.addf %x1, %x0 : f32"), [2, 4, 8]),
        (with_body("reciprocal", 1, "%y = arith.divf %one, %x0 : f32"), [1, 0.5, 0.25]),
    ],
)
def test_a_named_op_may_have_its_own_body_cleaned_up(text, expected):
    printed = payload_ir.parse(str(payload_ir.parse(text)))
    results = evaluate.prepare(printed)(np.float32([1, 2, 4]), np.zeros(3, np.float32))
    assert results.tolist() == expected
