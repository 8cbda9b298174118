import re
from pathlib import Path

import pytest

import payload_ir
import transform_script
from tests.support.commands import ROOT, TEXT, write
from tests.support.nests import nest
from transform_script.report.nest import nest_lines
from transform_script.report.stages import stages_of
from transform_script.report.trace import trace_of

# The second op writes into `%e`, which the third still reads.
CONFLICT = """\
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %empty = tensor.empty() : tensor<64xf32>
  %e = linalg.exp ins(%x : tensor<64xf32>) outs(%empty : tensor<64xf32>) -> tensor<64xf32>
  %i = arith.constant 3 : index
  %one = arith.constant 1.0 : f32
  %f = tensor.insert %one into %e[%i] : tensor<64xf32>
  %y = linalg.add ins(%e, %f : tensor<64xf32>, tensor<64xf32>) outs(%empty : tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
"""
PRODUCER = """\
func.func @main(%a: tensor<10x8xf32>, %b: tensor<8x16xf32>, %c: tensor<10x16xf32>) -> tensor<10x16xf32> {
  %empty = tensor.empty() : tensor<10x8xf32>
  %e = linalg.exp ins(%a : tensor<10x8xf32>) outs(%empty : tensor<10x8xf32>) -> tensor<10x8xf32>
  %y = linalg.matmul ins(%e, %b : tensor<10x8xf32>, tensor<8x16xf32>) outs(%c : tensor<10x16xf32>) -> tensor<10x16xf32>
  return %y : tensor<10x16xf32>
}
"""


@pytest.fixture
def explain(cli):
    """The lines under each heading."""

    def run(payload, schedule=None, status=0):
        line = f"explain {payload}" + (f" -s {write('e.tfs', schedule)}" if schedule else "")
        sections = (section.splitlines() for section in cli(line, status).stdout.split("\n\n"))
        return {
            title.removesuffix(": none").removesuffix(":"): [line[2:] for line in rest] for title, *rest in sections
        }

    return run


def test_the_nest_after_each_step(explain):
    said = explain("p.mlir", TEXT)
    loops = ["for i in 0..12 step 4:", "  for j in 0..16 step 8:"]
    assert said["After tile(matmul, sizes=[rows, 8]) at e.tfs:3:9"] == [*loops, "    matmul 4 x 8 x 8"]
    assert said["Loop nest"][:4] == [
        "func main(f32[12, 8], f32[8, 16]):",
        *(f"  {line}" for line in loops),
        "      fill 4 x 8",
    ]
    assert any(line.lstrip().startswith("vector f32[") for line in said["Loop nest"])
    assert said["Scalar loops"] == ["p.mlir:4:13: fill 4 x 8: 192 trips in all"]
    assert said["Allocations"] == ["p.mlir:3:12: f32[12, 16], 768 bytes: it is a result"]
    assert said["Steps that changed nothing"] == ["e.tfs:5:1: deallocate()"]
    assert said["Copies"] == said["Recomputation"] == []


def test_ragged_and_dynamic_sizes(explain):
    said = explain("p.mlir", 'm = match("linalg.matmul"); tile(m, [5]); tile(m, [2])')
    assert said["Loop nest"][2:] == [
        "  for i in 0..12 step 5:",
        "    for j in 0..min(5, 12 - i) step 2:",
        "      matmul <=2 x 16 x 8",
    ]
    assert said["Scalar loops"][0] == "p.mlir:5:8: matmul <=2 x 16 x 8: 1,536 trips in all"
    assert explain("dynamic.mlir")["Scalar loops"] == ["dynamic.mlir:2:8: add ?"]


@pytest.mark.parametrize("schedule", [None, "bufferize()"])
def test_a_copy_has_its_cause(explain, schedule):
    said = explain(write("c.mlir", CONFLICT), schedule)
    reason = "`tensor.insert` would overwrite what `linalg.add` reads"
    assert said["Copies"] == [f"c.mlir:6:8: f32[64], 256 bytes: {reason} at c.mlir:7:8"]
    assert f"c.mlir:6:8: f32[64], 256 bytes: it takes a copy, since {reason}" in said["Allocations"]


@pytest.mark.parametrize(("loop", "times"), [(0, None), (1, 4)])
def test_recomputation(explain, loop, times):
    schedule = f'loops = tile(match("linalg.matmul"), [4, 4])\nfuse_producer(match("linalg.exp"), into=loops[{loop}])'
    said = explain(write("r.mlir", PRODUCER), schedule)
    wanted = f"r.mlir:3:8: `linalg.exp` does {times} times the work after `fuse_producer` at e.tfs:2:1"
    assert said["Recomputation"] == ([wanted] if times else [])
    assert any(
        f"f32[<=4, 8], 128 bytes, {3 * (times or 1)} times: a temporary for `linalg.exp`" in line
        for line in said["Allocations"]
    )


def test_loops_of_scalar_loads(explain):
    write("loop.mlir", """func.func @main(%x: memref<8xf32>, %v: f32) {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %8 = arith.constant 8 : index
      scf.for %i = %0 to %8 step %1 { memref.store %v, %x[%i] : memref<8xf32> }
      return
    }""")  # fmt: skip
    assert explain("loop.mlir")["Scalar loops"] == ["loop.mlir:5:7: for i in 0..8: 8 trips in all"]


def test_a_nest_has_its_own_names_and_shows_what_each_loop_carries(explain):
    loops = """
    for row in range(1, n):
        for column in range(row):
            for term in range(4):
                a[row, column] += a[row - 1, term]"""
    said = explain(write("nest.mlir", nest(loops, a="8x8", n="")), 'skew(match_loop("column"), by=match_loop("row"))')
    assert said["Loop nest"][1:4] == [
        "  for row in 1..n:  # carries a dependence in a",
        "    for column in row..2 * row:",
        "      for term in 0..4:  # carries a reduction in a",
    ]


def test_undone_steps_leave_no_mark(explain):
    undone = 'm = match("linalg.matmul")\nfirst_of { tile(m, [2]); deallocate(); require false } or { tile(m, [4]) }'
    said, plain = explain("p.mlir", undone), explain("p.mlir", 'tile(match("linalg.matmul"), [4])')
    assert list(said.values()) == list(plain.values())


def test_a_refusal_comes_after_the_steps_that_ran(cli):
    result = cli(f"explain p.mlir -s {write('e.tfs', TEXT + 'unroll(matmul, 2)')}", 1)
    assert "After vectorize(matmul)" in result.stdout and result.stderr.startswith("e.tfs:7:")


def test_a_payload_that_cannot_be_lowered_still_has_a_nest(explain, refusal):
    write(
        "odd.mlir",
        'func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n %y = "my.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>\n return %y : tensor<4xf32>\n}',
    )
    said = explain("odd.mlir")
    assert said["Loop nest"] == ["func main(f32[4]):", "  op f32[4]"]
    assert "`my.op`" in said["Allocations, copies and scalar loops are unknown"][0]
    assert "no function `@other`" in refusal("explain odd.mlir --entry other")


def test_deep_nests(cli):
    opening = "".join(f"scf.for %i{n} = %0 to %2 step %1 {{\n" for n in range(200))
    constants = "".join(f"%{n} = arith.constant {n} : index\n" for n in range(3))
    write(
        "deep.mlir",
        f"func.func @main(%x: memref<2xf32>, %v: f32) {{\n{constants}{opening}memref.store %v, %x[%i0] : memref<2xf32>\n{'}' * 200}\nreturn\n}}",
    )
    assert "for i199 in 0..2" in cli("explain deep.mlir").stdout


def renumbered(text):
    """Without the names of values, which the outline keeps from step to step."""
    return re.sub(r"%[\w#]+", "%", text).splitlines()


@pytest.mark.parametrize("name", ["softmax", "conv_relu", "ffn"])
def test_what_is_kept_between_steps_is_never_stale(name):
    module = payload_ir.load(ROOT / "workloads" / f"{name}.mlir")
    schedule = transform_script.load(ROOT / "schedules" / f"{name}.tfs")
    more = transform_script.parse(
        "licm(); cse(); first_of { bufferize(); require false } or {}; bufferize(); canonicalize()"
    )
    for length in (len(schedule.body), len(schedule.body) + 2, None):
        copy = transform_script.apply(module, None)
        trace = trace_of(copy, type(schedule)((schedule.body + more.body)[:length]), {}, None)
        assert trace.refusal is None
        assert renumbered("\n".join(line for piece in trace.end for line in piece.ir)) == renumbered(str(copy))
        fresh = [f"  {line}" for op in copy.body.last.body for line in nest_lines([op], stages_of(module))]
        assert [line for piece in trace.end for line in piece.nest][1:] == fresh


def chain(layers):
    type = "tensor<64x64xf32>"
    lines = [f"func.func @main(%y0: {type}) -> {type} {{"]
    for n in range(layers):
        lines += [
            f'%w{n} = arith.constant dense<"0x{f"{n:08X}" * 4095}3F800000"> : {type}',
            f"%y{n + 1} = linalg.mul ins(%y{n}, %w{n} : {type}, {type}) outs(%y{n} : {type}) -> {type}",
        ]
    return "\n".join([*lines, f"return %y{layers} : {type}", "}"])


def test_the_page_holds_no_weights_and_grows_linearly(cli):
    write("each.tfs", 'for op in match("linalg.mul") { tile(op, [8]) }')
    sizes = []
    for layers in (10, 40):
        cli(f"explain {write('chain.mlir', chain(layers))} -s each.tfs --html page.html")
        sizes.append(len(page := Path("page.html").read_text()))
        assert "3F800000" not in page
    assert sizes[1] < 4 * sizes[0] < len(chain(40)) / 4


def test_a_buffer_of_elements_with_no_size(explain):
    type = "memref<memref<i64>>"
    write("nested.mlir", f"func.func @main() -> {type} {{\n%m = memref.alloc() : {type}\nreturn %m : {type}\n}}")
    assert explain("nested.mlir")["Allocations"] == ["nested.mlir:2:6: memref<i64>[]: it is a result"]
