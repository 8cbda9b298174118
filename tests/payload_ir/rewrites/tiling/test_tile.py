import pytest

import payload_ir
from payload_ir.core.attributes import ArrayAttr, DialectAttr
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.tiling.tile import tile
from payload_ir.support.errors import Refusal
from tests.support.fusing import HANDLES, depths, matmul, ops_named, scheduled
from tests.support.scheduling import check, refusal


def generic(source, result, maps, kinds, body="%s = arith.addi %x, %y : i32", kind="tensor"):
    source, result = (f"{kind}<{shape}xi32>" for shape in (source, result))
    returns, returned = (f"-> {result}", f"%r : {result}") if kind == "tensor" else ("", "")
    return f"""
    func.func @main(%a: {source}, %b: {result}) {returns} {{
      {"%r = " if returns else ""}linalg.generic {{indexing_maps = [{", ".join(f"affine_map<{map}>" for map in maps)}],
          iterator_types = {str(kinds).replace("'", '"')}}} ins(%a : {source}) outs(%b : {result}) {{
      ^bb0(%x: i32, %y: i32):
        {body}
        linalg.yield %s : i32
      }} {returns}
      return {returned}
    }}"""


def tiled(payload, options, name="linalg.generic"):
    return scheduled(payload, f'tile(match("{name}"), {options})')


def tile_type(module, name):
    return str(ops_named(module, name)[0].result.type)


@pytest.mark.parametrize(
    ("options", "loops", "type"),
    [
        ("sizes=[5, 4, 2]", 3, "5x4"),
        ("sizes=[4, 5]", 2, "?x?"),
        ("sizes=[0, 4]", 1, "10x4"),
        ("sizes=[64, 12]", 2, "10x12"),
        ("sizes=[4, 4, 4], order=[2, 1, 0]", 3, "?x4"),
        ("sizes=[4, 4], parallel=true", 1, "?x4"),
        ("sizes=[0, 0]", 0, "10x12"),
    ],
)
def test_tiles_are_static_where_the_size_divides(options, loops, type):
    module = tiled(matmul(), options, "linalg.matmul")
    assert depths(module, "linalg.matmul") == [loops]
    assert tile_type(module, "linalg.matmul") == f"tensor<{type}xf32>"


def test_order_lists_the_loops_outermost_first():
    module = tiled(matmul(), "sizes=[5, 4, 2], order=[2, 0]", "linalg.matmul")
    assert [Loop(loop).ranges[0].step for loop in ops_named(module, "scf.for")] == [2, 5, 4]


def test_a_size_that_divides_every_edge_tile_is_static():
    module = scheduled(matmul(n=20), HANDLES + "tile(matmul, sizes=[0, 8])\ntile(matmul, sizes=[0, 4])")
    assert tile_type(module, "linalg.matmul") == "tensor<10x4xf32>"


@pytest.mark.parametrize("size", [0, 1, 7])
@pytest.mark.parametrize("options", ["sizes=[2, 3, 4]", "sizes=[2, 3], parallel=true"])
def test_dynamic_extents(options, size):
    assert depths(scheduled(matmul("?", "?", "?"), HANDLES + f"tile(matmul, {options})", size), "linalg.matmul") != [0]


def test_a_handle_of_several_ops_tiles_each():
    module = scheduled(matmul(), 'tile(match(["linalg.fill", "linalg.negf"]), sizes=[5])')
    assert depths(module, "linalg.fill") == depths(module, "linalg.negf") == [1]


@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("index", "length"),
    [("11 - i", 12), ("i floordiv 3", 4), ("i mod 4", 4), ("i * 2 + 1", 24), ("(i + 1) ceildiv 2", 7)],
)
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_tile_reads_what_the_whole_does(index, length, size, kind):
    payload = generic(length, 12, [f"(i) -> ({index})", "(i) -> (i)"], ["parallel"], kind=kind)
    assert depths(tiled(payload, f"sizes=[{size}]"), "linalg.generic") == [1]


def test_an_aligned_floordiv_is_sliced_and_not_gathered():
    module = tiled(generic(4, 12, ["(i) -> (i floordiv 3)", "(i) -> (i)"], ["parallel"]), "sizes=[6]")
    assert str(ops_named(module, "linalg.generic")[0].operands[0].type) == "tensor<2xi32>"


def test_indices_count_from_the_start_of_the_whole():
    body = "%i = linalg.index 0 : index\n%s = arith.index_cast %i : index to i32"
    payload = generic(12, 12, ["(i) -> (i)"] * 2, ["parallel"], body)
    module = scheduled(payload, 'op = match("linalg.generic")\ntile(op, sizes=[5], parallel=true)\ntile(op, sizes=[2])')
    assert depths(module, "linalg.generic") == [2]


PAD = """
func.func @main(%a: tensor<?x5xi32>, %low: index) -> tensor<?x14xi32> {
  %r = tensor.pad %a low[%low, 4] high[1, 5] {
  ^bb0(%i: index, %j: index):
    %v = arith.index_cast %j : index to i32
    tensor.yield %v : i32
  } : tensor<?x5xi32> to tensor<?x14xi32>
  return %r : tensor<?x14xi32>
}"""


def test_a_tile_of_a_pad_is_a_pad_even_if_it_holds_only_padding():
    module = tiled(PAD, "sizes=[2, 2]", "tensor.pad")
    assert depths(module, "tensor.pad") == [2] and not ops_named(module, "scf.if")


PACKED = """
func.func @main(%a: tensor<13x7xi32>, %p: tensor<4x4x4x2xi32>) -> tensor<13x7xi32> {
  %zero = arith.constant 0 : i32
  %b = linalg.pack %a padding_value(%zero : i32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [4, 2]
      into %p : tensor<13x7xi32> -> tensor<4x4x4x2xi32>
  %r = linalg.unpack %b outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [4, 2]
      into %a : tensor<4x4x4x2xi32> -> tensor<13x7xi32>
  return %r : tensor<13x7xi32>
}"""


@pytest.mark.parametrize("sizes", [[1, 1], [3, 2], [4, 4], [8, 3]])
@pytest.mark.parametrize("name", ["linalg.pack", "linalg.unpack"])
def test_pack_and_unpack(name, sizes):
    assert depths(tiled(PACKED, f"sizes={sizes}", name), name) == [2]


SOFTMAX = """
func.func @main(%a: tensor<5x6xf32>) -> tensor<5x6xf32> {
  %r = linalg.softmax dimension(1) ins(%a : tensor<5x6xf32>) outs(%a : tensor<5x6xf32>) -> tensor<5x6xf32>
  return %r : tensor<5x6xf32>
}"""


def test_softmax_is_tiled_only_across_its_rows():
    assert depths(tiled(SOFTMAX, "sizes=[2]", "linalg.softmax"), "linalg.softmax") == [1]
    assert "needs all of it" in refusal(SOFTMAX, 'tile(match("linalg.softmax"), sizes=[2, 2])')


def test_a_number_of_tiles_and_a_mapping():
    module, mapping = payload_ir.parse(matmul()), ArrayAttr((DialectAttr("gpu.thread", "x"),))
    (op,) = ops_named(module, "linalg.matmul")
    with pytest.raises(Refusal, match="mapping has 1 entries"):
        tile(Rewriter(), op, [3, 3], parallel=True, mapping=mapping)
    (loop,) = tile(Rewriter(), op, [0, 3], parallel=True, count_tiles=True, mapping=mapping).loops
    assert Loop(loop).ranges[0].upper == 3 and loop.attributes["mapping"] == mapping
    assert tile_type(module, "linalg.matmul") == "tensor<10x4xf32>"


TWO_REDUCTIONS = ["(i, j, k) -> (i, j, k)", "(i, j, k) -> (i)"], ["parallel", "reduction", "reduction"]
HORNER = "%d = arith.addi %y, %y : i32\n%s = arith.subi %x, %d : i32"


@pytest.mark.parametrize("options", ["sizes=[1, 2]", "sizes=[0, 1, 2]"])
def test_any_reduction_is_tiled_in_its_own_order(options):
    assert depths(tiled(generic("2x4x4", 2, *TWO_REDUCTIONS, HORNER), options), "linalg.generic") == [2]


@pytest.mark.parametrize("options", ["sizes=[0, 0, 2]", "sizes=[0, 2, 2]", "sizes=[0, 1, 1], order=[2, 1]"])
def test_only_a_known_combiner_is_reordered(options):
    assert ops_named(tiled(generic("2x4x4", 2, *TWO_REDUCTIONS), options), "scf.for")
    schedule = f'tile(match("linalg.generic"), {options})'
    assert "depends on their order" in refusal(generic("2x4x4", 2, *TWO_REDUCTIONS, HORNER), schedule)


IN_PLACE = """
func.func @main(%a: memref<4x4xi32>) {
  linalg.transpose ins(%a : memref<4x4xi32>) outs(%a : memref<4x4xi32>) permutation = [1, 0]
  return
}"""
STORES = """
func.func @main(%a: tensor<4xi32>, %log: memref<i32>) -> tensor<4xi32> {
  %r = linalg.map ins(%a : tensor<4xi32>) outs(%a : tensor<4xi32>) (%x: i32, %y: i32) {
    memref.store %x, %log[] : memref<i32>
    linalg.yield %x : i32
  }
  return %r : tensor<4xi32>
}"""
LAST_WINS = generic("4x4", 4, ["(i, j) -> (i, j)", "(i, j) -> (i)"], ["parallel"] * 2, "%s = arith.addi %x, %x : i32")
SCATTER = generic(12, 4, ["(i) -> (i)", "(i) -> (i floordiv 3)"], ["parallel"])


@pytest.mark.parametrize(
    ("payload", "schedule", "message"),
    [
        (matmul(), HANDLES + "tile(matmul, sizes=[0, 0, 2], parallel=true)", "cannot run in parallel"),
        (LAST_WINS, 'tile(match("linalg.generic"), sizes=[0, 2], parallel=true)', "cannot run in parallel"),
        (SCATTER, 'tile(match("linalg.generic"), sizes=[2])', "differs from tile to tile"),
        (matmul(), HANDLES + "tile(matmul, sizes=[1, 1, 1, 1])", "has 3 loops, but 4 sizes"),
        (matmul(), HANDLES + "tile(matmul, sizes=[1, 1], order=[1, 1])", "is no order of them"),
        (matmul(), 'tile(match("arith.constant"), sizes=[1])', "cannot be tiled"),
        (IN_PLACE, 'tile(match("linalg.transpose"), sizes=[2, 2])', "their order matters"),
        (STORES, 'tile(match("linalg.map"), sizes=[2])', "reorder its effects"),
    ],
)
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)


def test_a_part_of_a_pad_may_lie_wholly_past_its_source():
    payload = """func.func @main(%x: tensor<1xi32>) -> tensor<4xi32> {
      %seven = arith.constant 7 : i32
      %r = tensor.pad %x low[0] high[3] { ^bb0(%i: index): tensor.yield %seven : i32 } : tensor<1xi32> to tensor<4xi32>
      return %r : tensor<4xi32>
    }"""
    assert len(ops_named(scheduled(payload, 'split(match("tensor.pad"), 0, [2])'), "tensor.pad")) == 2
    assert ops_named(scheduled(payload, 'split(match("tensor.pad"), 0, [2])\ncanonicalize()'), "tensor.insert_slice")


@pytest.mark.parametrize(
    ("source", "result", "index", "options"),
    [
        ("11", "11", "(i) -> (10 - i)", "sizes=[4]"),
        ("11", "11", "(i) -> (10 - i)", "sizes=[4], parallel=true"),
        ("?", "16", "(i) -> (14 - i)", "sizes=[5]"),
        ("7", "23", "(i) -> (20 - i * 3)", "sizes=[3]"),
        ("5x7", "7x5", "(i, j) -> (6 - j, 4 - i)", "sizes=[2, 3]"),
        ("5x3", "15", "(i, j) -> (14 - i * 3 - j)", "sizes=[2]"),
    ],
)
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_short_tile_is_written_backwards(source, result, index, options, kind):
    loops = index.split(" -> ")[0]
    payload = generic(source, result, [f"{loops} -> {loops}", index], ["parallel"] * (1 + loops.count(",")), kind=kind)
    module = check(payload, f'op = match("linalg.generic")\ntile(op, {options})\ntile(op, sizes=[2])\ncanonicalize()')
    assert depths(module, "linalg.generic")[0] >= 1


@pytest.mark.parametrize(
    "steps",
    [
        "loops = tile(op, sizes=[4])\nfuse_producer(before, into=loops[0])\nfuse_consumer(after, into=loops[0])",
        "loops = tile(op, sizes=[4], parallel=true)\nfuse_producer(before, into=loops[0])\nfuse_consumer(after, into=loops[0])",
        "loops = tile(before, sizes=[4])\nfuse_consumer(after, into=tile(op, sizes=[3])[0])\nvectorize(op)",
    ],
)
def test_fusion_follows_tiles_that_are_written_backwards(steps):
    payload = """
    func.func @main(%a: tensor<11xf32>, %b: tensor<11xf32>) -> tensor<11xf32> {
      %start = linalg.abs ins(%b : tensor<11xf32>) outs(%b : tensor<11xf32>) -> tensor<11xf32>
      %sum = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (10 - i)>],
          iterator_types = ["parallel"]} ins(%a : tensor<11xf32>) outs(%start : tensor<11xf32>) {
      ^bb0(%x: f32, %y: f32):
        %s = arith.addf %x, %y : f32
        linalg.yield %s : f32
      } -> tensor<11xf32>
      %r = linalg.sub ins(%sum, %a : tensor<11xf32>, tensor<11xf32>) outs(%b : tensor<11xf32>) -> tensor<11xf32>
      return %r : tensor<11xf32>
    }"""
    handles = 'before = match("linalg.abs")\nop = match("linalg.generic")\nafter = match("linalg.sub")\n'
    module = check(payload, handles + steps)
    assert depths(module, "linalg.abs") == depths(module, "linalg.sub") == [1]
