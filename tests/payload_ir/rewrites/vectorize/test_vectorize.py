import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.scheduling import check, count, refusal, scheduled


def generic(maps, kinds, inputs, output, body):
    """One `linalg.generic` over the function's arguments, whose elements are %a0, %a1, ... and %out."""
    loops = ", ".join("ijkl"[: len(kinds)])
    types = [*inputs, output]
    names = [f"%a{i}" for i in range(len(inputs))] + ["%out"]
    elements = ", ".join(
        f"{name}: {payload_ir.parse(f'func.func private @f({type})').body.first.attributes['function_type'].value.inputs[0].element}"
        for name, type in zip(names, types, strict=True)
    )
    on_tensors = output.startswith("tensor")
    result = f"-> {output}" if on_tensors else ""
    return f"""
    func.func @main({", ".join(f"%t{i}: {type}" for i, type in enumerate(types))}) {result} {{
      {"%r =" * on_tensors} linalg.generic {{
        indexing_maps = [{", ".join(f"affine_map<({loops}) -> ({map})>" for map in maps)}],
        iterator_types = [{", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in kinds)}]}}
        ins({", ".join(f"%t{i}" for i in range(len(inputs)))} : {", ".join(inputs)}) outs(%t{len(inputs)} : {output}) {{
      ^bb0({elements}):
        {body}
      }} {result}
      return {f"%r : {output}" * on_tensors}
    }}"""


def combine(name, type="f32"):
    return f"%r0 = arith.{name} %out, %a0 : {type}\n linalg.yield %r0 : {type}"


COPY = "linalg.yield %a0 : f32"
MULTIPLY_ADD = "%p = arith.mulf %a0, %a1 : f32\n %s = arith.addf %out, %p : f32\n linalg.yield %s : f32"


def t(shape, element="f32", kind="tensor"):
    return f"{kind}<{shape}{'x' * bool(shape)}{element}>"


def matmul(m, n, k, kind="tensor"):
    operands = [t(shape, kind=kind) for shape in (f"{m}x{k}", f"{k}x{n}", f"{m}x{n}")]
    return generic(["i, k", "k, j", "i, j"], "ppr", operands[:2], operands[2], MULTIPLY_ADD)


PAYLOADS = {
    "matmul": matmul(13, 37, 5),
    "dynamic matmul": matmul("?", "?", "?"),
    "matmul on buffers": matmul(7, "?", 3, "memref"),
    "both inputs along the sum": generic(["i, k", "j, k", "i, j"], "ppr", [t("5x70"), t("7x70")], t("5x7"), MULTIPLY_ADD),
    "dot": generic(["i", "i", ""], "r", [t("?"), t("?")], t(""), MULTIPLY_ADD),
    "row maximum": generic(["i, j", "i, 0"], "pr", [t("3x75")], t("3x1"), combine("maximumf")),
    "row product": generic(["i, j", "i"], "pr", [t("3x?")], t("3"), combine("mulf")),
    "column sum": generic(["i, j", "j"], "rp", [t("5x100")], t("100"), combine("addf")),
    "difference, in order": generic(["i, j", "i"], "pr", [t("9x40")], t("9"), combine("subf")),
    "sum that calls itself parallel": generic(["i, j", "i"], "pp", [t("3x40")], t("3"), combine("addf")),
    "unsigned minimum": generic(["i", ""], "r", [t("45", "i8")], t("", "i8"), combine("minui", "i8")),
    "transpose": generic(["j, i", "i, j"], "pp", [t("19x21")], t("21x19"), COPY),
    "broadcast": generic(["i", "i, j"], "pp", [t("5")], t("5x?"), COPY),
    "reversed": generic(["20 - i", "i"], "p", [t("21")], t("21"), COPY),
    "diagonal": generic(["i, i", "i"], "p", [t("?x?")], t("?"), COPY),
    "repeated": generic(["i floordiv 3", "i"], "p", [t("7")], t("21"), COPY),
    "strided window": generic(["2 * i + j", "j", "i"], "pr", [t("43"), t("3")], t("21"), MULTIPLY_ADD),
    "nothing to do": generic(["i, j", "i"], "pr", [t("3x0")], t("3"), combine("addf")),
    "counters": generic(["i, j", "i, j"], "pp", [t("3x?", "index")], t("3x?", "index"), "%i = linalg.index 0 : index\n %j = linalg.index 1 : index\n %s = arith.muli %i, %j : index\n linalg.yield %s : index"),
}  # fmt: skip


@pytest.mark.parametrize("cpu", ["haswell", "znver5"])
@pytest.mark.parametrize("name", PAYLOADS)
def test_keeps_the_results(name, cpu):
    after = check(PAYLOADS[name], 'vectorize(match("linalg.generic"))', sizes=[43], cpu=cpu)
    assert count(after, "linalg.generic") == 0


@pytest.mark.parametrize("sizes", [[2, 8, 4], [1, 1, 8], [16, 64, 8], [3, 1, 1]])
@pytest.mark.parametrize("shape", [(5, 11, 7), ("?", "?", "?")])
def test_any_block_keeps_the_results(sizes, shape):
    check(matmul(*shape), f"vectorize(sizes={sizes})")


def test_a_register_tile_carries_its_sums_through_the_loops_that_tile_made():
    after = check(
        matmul(6, 16, 64), 'tile(match("linalg.generic"), sizes=[0, 0, 1])\nvectorize()\ncanonicalize()', cpu="haswell"
    )
    (loop,) = (op for op in after.walk() if op.name == "scf.for")
    assert [str(result.type) for result in loop.results] == ["vector<6x16xf32>"]
    assert count(loop, "vector.transfer_write") == 0


@pytest.mark.parametrize("size", [0, 1, 11, 40])
def test_lanes_past_the_edge_do_not_divide(size):
    payload = generic(["i", "i"], "p", [t("?", "i32")], t("?", "i32"), combine("divsi", "i32"))
    check(payload, "vectorize()", np.arange(1, size + 1, dtype=np.int32), np.full(size, 100, np.int32))


LOOKUP = """
func.func @main(%ids: tensor<5xindex>, %table: tensor<2x21xf32>, %init: tensor<5x21xf32>) -> tensor<5x21xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<5xindex>) outs(%init : tensor<5x21xf32>) {
  ^bb0(%id: index, %out: f32):
    %j = linalg.index 1 : index
    %two = arith.constant 2 : index
    %valid = arith.cmpi slt, %id, %two : index
    cf.assert %valid, "no such row"
    %x = tensor.extract %table[%id, %j] : tensor<2x21xf32>
    linalg.yield %x : f32
  } -> tensor<5x21xf32>
  return %r : tensor<5x21xf32>
}"""


def test_an_embedding_reads_whole_rows():
    assert count(check(LOOKUP, "vectorize()"), "vector.from_elements") == 0


def test_a_gather_goes_lane_by_lane():
    assert count(check(LOOKUP, "vectorize(along=0)"), "vector.from_elements") > 0


def test_whole_makes_no_loops_and_leaves_dynamic_ops():
    assert count(check(matmul(9, 33, 5), "vectorize(whole=true)"), "scf.for") == 0
    assert count(scheduled(matmul("?", 3, 5), "vectorize(whole=true)"), "linalg.generic") == 1


@pytest.mark.parametrize(("shape", "loops"), [("12x64", 0), ("1x1024", 1)])
def test_an_epilogue_stays_whole_but_a_row_longer_than_the_registers_gets_a_loop(shape, loops):
    payload = payload_ir.parse(generic(["i, j", "i, j"], "pp", [t(shape)], t(shape), COPY))
    result = transform_script.apply(payload, transform_script.parse("vectorize()"), cpu="znver4")
    assert count(result, "scf.for") == loops


def test_hints_reach_the_transfers_and_change_nothing():
    schedule = 'op = match("linalg.generic")\nprefetch(op, operand=0, ahead=4096)\nstream(op)\nvectorize()'
    text = str(check(generic(["i", "i"], "p", [t("100")], t("100"), COPY), schedule))
    assert "prefetch = 4096" in text and "nontemporal" in text


OVERLAP = """
func.func @main(%x: memref<9xf32>) {
  %from = memref.subview %x[0] [8] [1] : memref<9xf32> to memref<8xf32, strided<[1]>>
  %to = memref.subview %x[1] [8] [1] : memref<9xf32> to memref<8xf32, strided<[1], offset: 1>>
  linalg.copy ins(%from : memref<8xf32, strided<[1]>>) outs(%to : memref<8xf32, strided<[1], offset: 1>>)
  return
}"""
EVERY = 'match(["linalg.generic", "linalg.copy"])'


@pytest.mark.parametrize(
    ("payload", "schedule", "cause"),
    [
        (PAYLOADS["difference, in order"], f"vectorize({EVERY}, along=1)", "whose order matters"),
        (PAYLOADS["matmul"], f"vectorize({EVERY}, sizes=[4])", "has 3 loops"),
        (PAYLOADS["matmul"], f"vectorize({EVERY}, along=3)", "no loop 3"),
        (PAYLOADS["matmul"], 'vectorize(match("arith.addf"))', "cannot be vectorized"),
        (PAYLOADS["dynamic matmul"], f"vectorize({EVERY}, whole=true)", "dynamic sizes"),
        (PAYLOADS["diagonal"], f"vectorize({EVERY}, sizes=[100000])", "lane by lane"),
        (PAYLOADS["matmul"], f"prefetch({EVERY}, operand=3, ahead=64)", "only 3 operands"),
        (PAYLOADS["matmul"], 'stream(match("arith.addf"))', "not a structured op"),
        (generic(["i", "2 * i"], "p", [t("4")], t("8"), COPY), f"vectorize({EVERY})", "writes through"),
        (generic(["i", "i"], "p", [t("4")], t("4"), '"test.effect"() : () -> ()\n' + COPY), f"vectorize({EVERY})", "may write"),
        (generic(["i", "i"], "p", [t("4")], t("4"), "%v = vector.broadcast %a0 : f32 to vector<2xf32>\n" + COPY), f"vectorize({EVERY})", "cannot hold"),
        (OVERLAP, f"vectorize({EVERY})", "may overlap"),
    ],
)  # fmt: skip
def test_refusals(payload, schedule, cause):
    assert cause in refusal(payload, schedule)


@pytest.mark.parametrize("options", ["", ", whole=true", ", sizes=[2, 4]"])
@pytest.mark.parametrize("strides", ["1, 1, 1", "1, 2, 2"])
def test_the_insertion_of_a_slice(strides, options):
    payload = f"""func.func @main(%x: tensor<3x5xf32>, %y: tensor<2x8x12xf32>) -> tensor<2x8x12xf32> {{
      %r = tensor.insert_slice %x into %y[1, 2, 1] [1, 3, 5] [{strides}] : tensor<3x5xf32> into tensor<2x8x12xf32>
      return %r : tensor<2x8x12xf32>
    }}"""
    after = check(payload, f'vectorize(match("tensor.insert_slice"){options})')
    assert count(after, "vector.transfer_write") > 0 and count(after, "linalg.copy") == 0
