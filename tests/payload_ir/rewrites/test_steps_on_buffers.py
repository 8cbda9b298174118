"""pack_operand, pad, tile_reduction and fuse_producer on buffers."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from tests.support.fusing import depths, ops_named
from tests.support.scheduling import check, count, refusal


def product(m=10, n=12, k=7, between="", result="%c"):
    a, b, c = (f"memref<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""
    func.func @main(%a: {a}, %b: {b}, %c: {c}) {{
      %c0 = arith.constant 0 : index
      %three = arith.constant 3.0 : f32
      linalg.fill ins(%three : f32) outs(%c : {c})
      linalg.square ins(%c : {c}) outs(%c : {c})
      {between}
      linalg.matmul ins(%a, %b : {a}, {b}) outs({result} : {c})
      return
    }}"""


HANDLES = 'fill = match("linalg.fill")\nsquare = match("linalg.square")\nmatmul = match("linalg.matmul")\n'
SHAPES = [(10, 12, 7), ("?", "?", "?")]


def checked(payload, steps, handles=HANDLES):
    module = check(payload, handles + steps)
    assert count(module, "memref.alloc") == count(module, "memref.dealloc")
    return module


@pytest.mark.parametrize("shape", SHAPES)
def test_the_whole_recipe_of_a_product(shape):
    module = checked(
        product(*shape),
        """blocks = tile(matmul, sizes=[0, 8], parallel=true)
        rows, columns = tile(matmul, sizes=[4, 4])
        fuse_producer(square, into=columns)
        fuse_producer(fill, into=columns)
        pack_operand(matmul, operand=1, at=blocks)
        pack_operand(matmul, operand=0)
        tile(matmul, sizes=[0, 0, 1])
        vectorize()
        hoist_subsets()""",
    )
    assert count(module, "memref.alloc") == 2 and not count(module, "linalg.fill")
    assert min(depths(module, "arith.mulf") + depths(module, "vector.contract")) >= 3


def test_a_packed_buffer_has_a_slot_for_each_tile():
    module = checked(product(), "rows, columns = tile(matmul, sizes=[5, 8])\npack_operand(matmul, at=rows)")
    (allocation,) = ops_named(module, "memref.alloc")
    assert str(allocation.result.type) == "memref<2x7x8xf32>" and depths(module, "memref.alloc") == [1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("tiling", ["", "tile(matmul, sizes=[4, 8], parallel=true)\n"])
def test_pad(shape, tiling):
    module = checked(product(*shape), tiling + "pad(matmul, multiples=[4, 8, 2])")
    (matmul,) = ops_named(module, "linalg.matmul")
    assert all(operand.defined_by("memref.alloc") for operand in matmul.operands)
    assert matmul.operands[2].type.shape == ((4, 8) if tiling else (None, None) if "?" in shape else (12, 16))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", ["sizes=[0, 0, 4]", "sizes=[3, 0, 4], parallel=true"])
def test_tile_reduction(shape, options):
    module = checked(product(*shape), f"tile_reduction(matmul, {options})")
    assert ops_named(module, "linalg.reduce")[0].operands[0].type.rank == 3


@pytest.mark.parametrize("shape", SHAPES)
def test_a_producer_is_computed_once_in_the_tile_of_each_trip(shape):
    steps = (
        'loops = tile(matmul, sizes=[4, 5, 2])\nfuse_producer(match(["linalg.fill", "linalg.square"]), into=loops[1])'
    )
    module = checked(product(*shape), steps)
    assert depths(module, "linalg.fill") == depths(module, "linalg.square") == [2]


def test_a_producer_fuses_into_loops_of_loads_and_stores():
    module = checked(product(), "loops = to_loops(matmul)\nfuse_producer(square, into=loops[0])")
    assert ops_named(module, "linalg.square")[0].operands[1].type.shape == (1, 12)


def stencil(temporary):
    return f"""
    func.func @main(%a: memref<12x6xf32>, %out: memref<10x6xf32>, %given: memref<12x6xf32>) {{
      %new = memref.alloc() : memref<12x6xf32>
      linalg.square ins(%a : memref<12x6xf32>) outs({temporary} : memref<12x6xf32>)
      %up = memref.subview {temporary}[0, 0] [10, 6] [1, 1] : memref<12x6xf32> to memref<10x6xf32, strided<[6, 1]>>
      %down = memref.subview {temporary}[2, 0] [10, 6] [1, 1]
          : memref<12x6xf32> to memref<10x6xf32, strided<[6, 1], offset: 12>>
      linalg.sub ins(%up, %down : memref<10x6xf32, strided<[6, 1]>>, memref<10x6xf32, strided<[6, 1], offset: 12>>)
          outs(%out : memref<10x6xf32>)
      memref.dealloc %new : memref<12x6xf32>
      return
    }}"""


HALO = 'loops = tile(match("linalg.sub"), sizes=[5, 4], parallel=true)\nfuse_producer(match("linalg.square"), into=loops[0])'


def test_a_temporary_shrinks_to_a_tile_with_its_halo():
    module = checked(stencil("%new"), HALO, handles="")
    assert [op.result.type.shape for op in ops_named(module, "memref.alloc")] == [(7, None)]


def test_a_call_whose_arrays_overlap_is_refused_afterwards():
    module = checked(product(4, 4, 4), "pack_operand(matmul, operand=1)")
    a, b = np.ones((2, 4, 4), np.float32)
    for kernel in (evaluate.prepare(module), payload_ir.compile(module)):
        with pytest.raises(payload_ir.Error, match="overlap"):
            kernel(a, b, b)


IN_PLACE = product(4, 4, 4, result="%b")
PEEK = "%x = memref.load %c[%c0, %c0] : memref<10x12xf32>\nmemref.store %x, %a[%c0, %c0] : memref<10x7xf32>"
EVERY_OTHER = """
func.func @main(%a: memref<3x5xf32>, %b: memref<6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i * 2)>],
      iterator_types = ["parallel", "reduction"]} ins(%a : memref<3x5xf32>) outs(%b : memref<6xf32>) {
  ^bb0(%x: f32, %y: f32):
    %s = arith.addf %x, %y : f32
    linalg.yield %s : f32
  }
  return
}"""
PEEKED_TEMPORARY = stencil("%new").replace(
    "memref.dealloc", "memref.copy %new, %given : memref<12x6xf32> to memref<12x6xf32>\nmemref.dealloc"
)
ROWS = "loops = tile(matmul, sizes=[4, 5, 2])\n"


@pytest.mark.parametrize(
    ("payload", "schedule", "message"),
    [
        (IN_PLACE, HANDLES + "pack_operand(matmul, operand=1)", "may change after it is copied"),
        (IN_PLACE, HANDLES + "pad(matmul, multiples=[8])", "may overlap"),
        (IN_PLACE, HANDLES + "tile_reduction(matmul, sizes=[0, 0, 2])", "may overlap"),
        (product(), HANDLES + 'pad(matmul, multiples=[8], copy_back="none")', "must be copied back"),
        (EVERY_OTHER, 'tile_reduction(match("linalg.generic"), sizes=[0, 2])', "may leave parts"),
        (EVERY_OTHER, 'pad(match("linalg.generic"), multiples=[0, 2])', "may leave parts"),
        (product(), HANDLES + ROWS + "fuse_producer(square, into=loops[2])", "must write each element once"),
        (product(), HANDLES + ROWS + "fuse_producer(fill, into=loops[1])", "may use what it writes"),
        (product(between=PEEK), HANDLES + ROWS + "fuse_producer(square, into=loops[1])", "may use what it writes"),
        (product(), HANDLES + "fuse_producer(matmul, into=tile(fill, sizes=[2])[0])", "does not come before"),
        (
            stencil("%given")
            .replace("ins(%a :", "ins(%new :")
            .replace("linalg.sub", "memref.copy %a, %new : memref<12x6xf32> to memref<12x6xf32>\nlinalg.sub"),
            HALO,
            "may change what it reads",
        ),
        (stencil("%given"), HALO, "must write each element once"),
        (PEEKED_TEMPORARY, HALO, "must write each element once"),
        (stencil("%given").replace("outs(%given", "outs(%new"), HALO, "writes nothing that this loop uses"),
    ],
)
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)
