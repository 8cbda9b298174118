"""Upstream's ops on structured and tensor ops, and the steps that they become."""

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.support.errors import Source
from tests.support.running import assert_same_results
from tests.support.scheduling import count, refusal, scheduled
from tests.support.scripts import UNARY, applied, embedded, find, script
from transform_script.language.files import read_schedule, write_schedule

S = "transform.structured"


def function(body, result="", **arguments):
    listed = ", ".join(f"%{name}: {type}" for name, type in arguments.items())
    end = f"return %r : {result}" if result else "return"
    return f"func.func @main({listed}) -> ({result}) {{\n{body}\n{end}\n}}"


def linalg(name, *shapes, kind="tensor", element="f32", body=""):
    """A function of one op, whose last operand is its output."""
    types = {f"a{n}": f"{kind}<{shape}{'x' * bool(shape)}{element}>" for n, shape in enumerate(shapes)}
    *inputs, last = types
    ins = f"ins({', '.join(f'%{n}' for n in inputs)} : {', '.join(types[n] for n in inputs)})" if inputs else ""
    op = f"linalg.{name} {ins} outs(%{last} : {types[last]}) {body}"
    return function(f"%r = {op} -> {types[last]}", types[last], **types) if kind == "tensor" else function(op, **types)


def generic(loops, maps, body, *shapes, element="f32", **options):
    """Capital loops are reductions. The body reads `%x`, `%y` and the output `%o`, and gives `%v`."""
    listed = ", ".join(f"affine_map<({', '.join(loops.lower())}) -> ({each})>" for each in maps.split(";"))
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    arguments = ", ".join(f"%{name}: {element}" for name in [*"xy"[: len(shapes) - 1], "o"])
    region = f"{{\n^bb0({arguments}):\n{body}\nlinalg.yield %v : {element}\n}}"
    name = f"generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"
    return linalg(name, *shapes, element=element, body=region, **options)


PRODUCT = "%p = arith.mulf %x, %y : f32\n%v = arith.addf %p, %o : f32"
COUNTING = """%i = linalg.index 0 : index\n%k = linalg.index 1 : index\n%s = arith.muli %k, %k : index
%t = arith.subi %s, %i : index\n%n = arith.index_cast %t : index to i32\n%p = arith.muli %x, %n : i32
%v = arith.addi %p, %o : i32"""
MATMUL, DYNAMIC = linalg("matmul", "7x12", "12x5", "7x5"), linalg("matmul", "?x12", "12x5", "?x5")
BUFFERS = linalg("matmul", "7x12", "12x5", "7x5", kind="memref")
ROW = linalg("conv_2d_nhwc_fhwc {strides = dense<[1, 2]> : tensor<2xi64>}", "1x1x8x2", "3x1x2x2", "1x1x4x3")
PAD = function(
    "%r = tensor.pad %t low[1] high[2] {\n^bb0(%i: index):\ntensor.yield %x : f32\n} : tensor<?xf32> to tensor<?xf32>",
    "tensor<?xf32>",
    t="tensor<?xf32>",
    x="f32",
)
LISTED = function("%r = tensor.from_elements %x, %y, %y, %x : tensor<2x2xf32>", "tensor<2x2xf32>", x="f32", y="f32")
CHAIN = function(
    """%e = tensor.empty() : tensor<4xf32>
    %n = linalg.negf ins(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
    %r = linalg.add ins(%n, %y : tensor<4xf32>, tensor<4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>""",
    "tensor<4xf32>",
    x="tensor<4xf32>",
    y="tensor<4xf32>",
)
TWO = ": (!op) -> (!op, !op)"
TILED = f"%tile, %rows, %columns = {S}.tile_using_for %op tile_sizes [3, 2] : (!op) -> (!op, !op, !op)\n"
PADDED = f"{TILED}%padded, %pads = {S}.pad_tiling_interface %tile to padding_sizes [3, 2] {TWO}\n"
FIRST_PAD = f"{PADDED}%pad = transform.get_producer_of_operand %padded[0] {UNARY}\n"
SPLIT = f"%e, %f, %p, %m = {S}.split_reduction %op {{OPTIONS}} : (!op) -> (!op, !op, !op, !op)"
EVEN = f"""%s, %l, %p = {S}.multitile_sizes %op {{dimension = 0, target_size = 3}} : (!op) -> !op
%parts = {S}.split %op after %p {{dimension = 0}} : !op, !op\n%a, %b = transform.split_handle %parts {TWO}
{S}.tile_using_for %a tile_sizes [%s] : (!op, !op) -> (!op, !op)
{S}.tile_using_for %b tile_sizes [%l] : (!op, !op) -> (!op, !op)"""
FALLING = f"""%s, %c = {S}.continuous_tile_sizes %op {{dimension = 0, target_size = 5}} : (!op) -> !op
%parts = {S}.split %op after %c {{dimension = 0, multiway}} : !op, !op"""

# fmt: off
SCRIPTS = {
    "pad to sizes": (MATMUL, PADDED, {"tensor.pad": 3}),
    "pad a sum": (DYNAMIC, f"{S}.pad_tiling_interface %op to padding_sizes [0, 0, 8] pad_to_multiple_of {TWO}", {"tensor.pad": 2}),
    "hoist a pad": (MATMUL, f"{FIRST_PAD}{S}.hoist_pad %pad by 2 loops {UNARY}", {"scf.for": 3, "tensor.pad": 3}),
    "hoist and turn": (DYNAMIC, f"{FIRST_PAD}{S}.hoist_pad %pad by 2 loops, transpose by [1, 0] {UNARY}", {"linalg.transpose": 2}),
    "packing nest": (MATMUL, f"{FIRST_PAD}{S}.hoist_pad.build_packing_loop_nest %pad above %rows : (!op, !op) -> !op", {"tensor.pad": 4}),
    "split": (DYNAMIC, SPLIT.replace("OPTIONS", "split_factor = 4, insert_split_dimension = 2"), {"linalg.generic": 2}),
    "split by size": (MATMUL, SPLIT.replace("OPTIONS", "split_factor = 4, use_scaling_algorithm"), {"linalg.generic": 2}),
    "split counters": (generic("iK", "i, k; i", COUNTING, "3x6", "3", element="i32"), SPLIT.replace("OPTIONS", "split_factor = 2"), {"linalg.fill": 1}),
    "interleave counters": (generic("iK", "i, k; i", COUNTING, "3x6", "3", element="i32"), SPLIT.replace("OPTIONS", "split_factor = 2, inner_parallel"), {"linalg.fill": 1}),
    "split a window": (linalg("conv_1d", "9", "4", "6"), SPLIT.replace("OPTIONS", "split_factor = 2"), {"tensor.expand_shape": 1}),
    "pack": (DYNAMIC, f"{S}.pack_greedily %op matmul_packed_sizes = [2, 0, 8] matmul_padded_sizes_next_multiple_of = [0, 4, 0] matmul_inner_dims_order = [1, 2, 0] {UNARY}", {"linalg.pack": 3}),
    "promote": (BUFFERS, f"{TILED}{S}.promote %tile {{operands_to_promote = [1, 2]}} {UNARY}", {"linalg.copy": 3}),
    "promote full tiles": (BUFFERS, f"{TILED}{S}.promote %tile {{use_full_tile_buffers = [true, false, true]}} {UNARY}", {"linalg.copy": 4, "linalg.fill": 2}),
    "promote a tensor": (DYNAMIC, f"%v = transform.get_operand %op[0] : (!op) -> !transform.any_value\n{S}.promote_tensor to 1 %v : !transform.any_value", {"bufferization.alloc_tensor": 1}),
    "allocate": (DYNAMIC, f'%b, %new = {S}.bufferize_to_allocation %op {{memcpy_op = "linalg.copy"}} : !op', {"linalg.copy": 1}),
    "allocate a pad": (PAD, f"%b, %new = {S}.bufferize_to_allocation %op {{memory_space = 2}} : !op", {"bufferization.alloc_tensor": 1, "linalg.fill": 1}),
    "elements": (LISTED, f"{S}.rewrite_in_destination_passing_style %op {UNARY}", {"tensor.insert": 4}),
    "copy a slice": (MATMUL, f"{TILED}{find('insert', 'tensor.insert_slice')}{S}.insert_slice_to_copy %insert {UNARY}", {"linalg.copy": 1}),
    "copy buffers": (linalg("copy", "3x4", "3x4", kind="memref"), f"{S}.linalg_copy_to_memref %op {UNARY}", {"memref.copy": 1}),
    "flatten": (linalg("add", "?x3", "?x3", "?x3"), f"{S}.flatten_elementwise %op {UNARY}", {"linalg.add": 1, "tensor.collapse_shape": 3}),
    "flatten counters": (generic("ik", "k, i; k, i", COUNTING, "?x6", "?x6", element="i32", kind="memref"), f"{S}.flatten_elementwise %op {UNARY}", {"memref.collapse_shape": 2}),
    "scalarize": (DYNAMIC, f"{S}.scalarize %op {UNARY}", {"scf.for": 1}),
    "drop a window": (linalg("pooling_nchw_max {strides = dense<[2, 1]> : tensor<2xi64>}", "?x2x8x3", "2x1", "?x2x4x1"), f"{S}.decompose %op {UNARY}", {"linalg.pooling_ncw_max": 1}),
    "transpose a filter": (ROW, f"{S}.transpose_conv2d %op {UNARY}", {"linalg.conv_2d_nhwc_hwcf": 1}),
    "transpose a factor": (BUFFERS, f"{S}.transpose_matmul %op <rhs> {UNARY}", {"linalg.matmul": 1, "linalg.transpose": 1}),
    "even sizes": (MATMUL, EVEN, {"linalg.matmul": 2}),
    "even dynamic sizes": (DYNAMIC, EVEN, {"scf.for": 2}),
    "falling sizes": (MATMUL, FALLING, {"linalg.matmul": 2}),
    "falling dynamic sizes": (DYNAMIC, FALLING, {"linalg.matmul": 5}),
    "inputs in outputs": (CHAIN, f"{S}.eliminate_empty_tensors %root : !op\ntransform.apply_dce to %root : !op", {"tensor.empty": 0}),
    "arithmetic": (function("%r = arith.addf %x, %x : tensor<?xf32>", "tensor<?xf32>", x="tensor<?xf32>"), f'transform.apply_registered_pass "convert-elementwise-to-linalg" to %root {UNARY}', {"linalg.generic": 1}),
    "names": (generic("iK", "i, k; k; i", PRODUCT, "3x4", "4", "3"), f'transform.apply_registered_pass "linalg-specialize-generic-ops" to %root {UNARY}', {"linalg.matvec": 1}),
}
# fmt: on


@pytest.mark.parametrize(("payload", "body", "wanted"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_makes_these_ops_and_keeps_the_results(payload, body, wanted):
    before = payload_ir.parse(payload)
    body = find("op", next(op for op in before.walk() if op.parent and op.parent.name == "func.func").name) + body
    after = payload_ir.parse(str(transform_script.apply(payload_ir.parse(str(embedded(body, "", payload))), None)))
    assert {name: count(after, name) for name in wanted} == wanted
    assert_same_results(before, after)
    converted = write_schedule(read_schedule(Source("script.mlir", script(body)), "mlir"), "text")
    assert str(scheduled(payload, converted)) == str(after)


# fmt: off
NAMES = {
    "matmul": generic("Kji", "j, k; k, i; i, j", PRODUCT, "5x4", "4x3", "3x5"),
    "batch_matmul": generic("bijK", "b, i, k; b, k, j; b, i, j", PRODUCT, "2x3x4", "2x4x5", "2x3x5", kind="memref"),
    "conv_1d_nwc_wcf": generic("nfwCZ", "n, 2 * w + 3 * z, c; z, c, f; n, w, f", PRODUCT, "1x9x1", "2x1x4", "1x3x4", element="f32"),
    "sub": generic("i", "i; i; i", "%v = arith.subf %y, %x : f32", "?", "?", "?"),
    "fill": generic("ij", "j, i", "%v = arith.constant 2.0 : f32", "2x3"),
    "transpose": generic("ijk", "i, j, k; k, i, j", "", "2x3x4", "4x2x3").replace("yield %v", "yield %x"),
}
# fmt: on


@pytest.mark.parametrize("name", NAMES)
def test_specialize_finds_the_name(name):
    after = applied(find("op", "linalg.generic") + f"{S}.specialize %op {UNARY}", payload=NAMES[name])
    assert count(after, f"linalg.{name}") == 1
    assert_same_results(payload_ir.parse(NAMES[name]), after)


@pytest.mark.parametrize("trips", [0, 3])
def test_a_hoisted_broadcast_leaves_the_first_vector_if_there_is_no_trip(trips):
    payload = function(
        """%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index
        %first = vector.transfer_read %t[%c0], %x : tensor<4xf32>, vector<4xf32>
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%v = %first) -> vector<4xf32> {
          %e = vector.extract %v[2] : f32 from vector<4xf32>\n%s = arith.addf %e, %x : f32
          %b = vector.broadcast %s : f32 to vector<4xf32>\nscf.yield %b : vector<4xf32>\n}
        %r = vector.transfer_write %last, %t[%c0] : vector<4xf32>, tensor<4xf32>""",
        "tensor<4xf32>",
        t="tensor<4xf32>",
        x="f32",
        n="index",
    )
    after = applied(f"{S}.hoist_redundant_vector_broadcasts %root {UNARY}", payload=payload)
    assert [str(op.result.type) for op in after.walk() if op.name == "scf.for"] == ["f32"]
    result = payload_ir.compile(after)(np.arange(4, dtype=np.float32), 1.0, trips)
    assert list(result) == ([5] * 4 if trips else [0, 1, 2, 3])


def test_winograd_is_itself_the_request_to_trade_accuracy():
    payload = linalg("conv_2d_nhwc_fhwc", "1x7x7x2", "2x3x3x2", "1x5x5x2")
    body = f"""{find("op", "linalg.conv_2d_nhwc_fhwc")}{S}.winograd_conv2d %op {{fmr = 0 : i32}} {UNARY}
    {find("back", "linalg.winograd_output_transform")}{S}.decompose_winograd_op %back {UNARY}"""
    after = applied(body, payload=payload)
    assert [count(after, f"linalg.winograd_{part}_transform") for part in ("input", "output")] == [1, 0]
    assert_same_results(payload_ir.parse(payload), after)


OP = 'match(kind="structured")'
# fmt: off
REFUSALS = [
    (MATMUL, f"split_reduction({OP}, 5)", "not a known multiple of 5"),
    (MATMUL, f"split_reduction({OP}, 4, at=3)", "none can be added at 3"),
    (CHAIN, f"split_reduction({OP}, 2)", "has no reduction loop"),
    (linalg("dot", "8", "8", "", element="f16"), f"split_reduction({OP}, 2)", "the order of its terms shows"),
    (generic("i", "i; i", "%v = arith.addf %x, %o : f32", "4", "4"), f"specialize({OP})", "no named op"),
    (generic("i", "i; i", "%u = arith.divsi %x, %o : i32\n%v = arith.constant 1 : i32", "4", "4", element="i32"), f"specialize({OP})", "no named op"),
    (MATMUL, f"flatten({OP})", "not all indexed alike"),
    (linalg("copy", "4x4", "4x4", kind="memref"), f"tile({OP}, [2, 2])\nflatten({OP})", "gaps between its rows"),
    (MATMUL, f"drop_unit_window({OP})", "has no axis"),
    (CHAIN, f"pack_product({OP}, [2, 2, 2])", "holds no product"),
    (MATMUL, f"pack_product({OP}, [2, 2])", "needs three sizes"),
    (MATMUL, f"transpose_operand({OP}, 2)", "is not an input"),
    (MATMUL, f"transpose_operand({OP}, 0, [0, 0])", "no order of 2 dimensions"),
    (PAD, 'hoist_pad(match("tensor.pad"))', "is in no loop"),
    (MATMUL, f"tile({OP}, [2])\nhoist_pad({OP})", "is not a `tensor.pad`"),
    (MATMUL, f"tile({OP}, [2])\npads, _ = pad({OP}, [2])\nhoist_pad(pads[-1])", "depends on what earlier trips"),
    (BUFFERS, f"promote({OP}, only_slices=true)", "no subview to promote"),
    (BUFFERS, f"allocate({OP})", "gives no tensor"),
    (BUFFERS, f"promote_tensor(operands({OP}))", "is not a ranked tensor"),
    (MATMUL, f"copy_explicitly({OP})", "neither an insertion"),
    (linalg("copy", "4", "4"), f"copy_explicitly({OP})", "only a copy between buffers"),
    (MATMUL, f"even_sizes({OP}, 0, 4, multiple=2)", "no multiple of 2"),
    (MATMUL, f"falling_sizes({OP}, 3, 4)", "has no loop 3"),
]
# fmt: on


@pytest.mark.parametrize(("payload", "schedule", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)
