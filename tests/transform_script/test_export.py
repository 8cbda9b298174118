"""What `export` writes is applied by our front end, and by mlir-opt where that is installed, and keeps the results."""

import shutil
import subprocess

import pytest
from click.testing import CliRunner

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.call_convention import compare, random_arguments, tolerance_of
from tests.support.commands import PAYLOAD, ROOT
from tests.support.scheduling import count
from transform_script.cli import main
from transform_script.exporting import export

MLIR_OPT = shutil.which("mlir-opt-22")
NAMED = 'matmul = match("linalg.matmul")\nfill = match("linalg.fill")\n'
REVERSED = """func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (7 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%y : tensor<8xf32>) {
  ^bb0(%e: f32, %o: f32):
    linalg.yield %e : f32
  } -> tensor<8xf32>
  return %r : tensor<8xf32>
}"""
# A schedule, some ops of the result with their numbers, and the steps that are named as different.
CASES = {
    "nothing": ("", {"scf.for": 0}, []),
    "fused": ("blocks = tile(matmul, [4, 8], parallel=true)\nfuse_producer(fill, into=blocks)\ncanonicalize()", {"scf.forall": 1, "linalg.fill": 1}, []),
    "through a serial loop's initial value": ("tile_and_fuse(matmul, [4])", {"scf.for": 1}, ["tile_and_fuse"]),
    "undone": ("first_of { tile(matmul, [2]); require false } or { tile(matmul, [2, 2], order=[1, 0]) }", {"scf.for": 2}, []),
    "vectors": ("tile(matmul, [4, 8])\nprefetch(matmul, 1, 64)\nvectorize()", {"linalg.matmul": 0, "linalg.fill": 0}, ["prefetch"]),
    "after unrolling": ("unroll(tile(matmul, [3]), 2)\ngeneralize(matmul)", {"linalg.generic": 2, "linalg.matmul": 0}, []),
    "peeled": ("peel(tile(matmul, [5]))", {"linalg.matmul": 2}, []),
    "buffers": ('bufferize(layout="identity")\ntile(matmul, [4])\ncse()', {"scf.for": 1, "tensor.extract_slice": 0}, ["bufferize"]),
    "partial sums": ("tile_reduction(matmul, [0, 0, 4])", {"linalg.reduce": 1}, []),
    "split sums": ("split_reduction(matmul, 2, at=1)", {"linalg.matmul": 0}, []),
    "outlined": ('outline(tile(matmul, [4]), "rows")\ngeneralize(matmul)', {"func.call": 1, "linalg.matmul": 0}, []),
    "padded": ("pad(matmul, [5, 0, 3])", {"tensor.pad": 3}, []),
    "packed": ("pack(matmul, [4, 8, 4])", {"linalg.pack": 3}, []),
    "packed buffers": ("pack(matmul, [5, 8, 4])\nbufferize(deallocate=false)", {"linalg.pack": 0, "linalg.unpack": 0, "tensor.pad": 0}, []),
    "interchanged": ("interchange(matmul, [2, 0, 1])\ntile(matmul, [4, 6, 8])\nvectorize(matmul)", {"linalg.generic": 0, "linalg.matmul": 0}, []),
    "cut": ("split(matmul, 1, [5])", {"linalg.matmul": 2}, []),
    "transposed": ("transpose_operand(matmul, 1)", {"linalg.transpose": 1}, []),
    "loops": ("bufferize(deallocate=false)\nto_loops(matmul)\nhoist_buffers()", {"scf.for": 3}, []),
    "jammed": ("bufferize(deallocate=false)\nunroll_and_jam(tile(matmul, [3, 4])[0], 2)", {"scf.for": 2, "linalg.matmul": 2}, []),
    "coalesced": ("bufferize(deallocate=false)\ncoalesce(tile(matmul, [3, 4])[0])", {"scf.for": 1}, []),
    "after a step that was left out": ("stream(matmul)\nsplit(matmul, 1, [5])", {"linalg.matmul": 1}, ["stream", "split"]),
}  # fmt: skip


def by_us(text):
    return transform_script.apply(payload_ir.parse(text), None)


def by_mlir_opt(text):
    if MLIR_OPT is None:
        pytest.skip("mlir-opt-22 is not installed")
    done = subprocess.run([MLIR_OPT, "--transform-interpreter"], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return transform_script.apply(payload_ir.parse(done.stdout), transform_script.parse(""))


def exported(module, schedule, apply):
    result = export(module, schedule, None, None)
    after, before = apply(result.text), evaluate.prepare(module)
    arguments = random_arguments(before.signature, 0)
    got, wanted = (before.signature.observe(kernel, arguments) for kernel in (payload_ir.compile(after), before))
    assert compare(got, wanted, tolerance_of(module)) is None
    return after, [note.message.split("`")[1] for note in result.differences]


@pytest.mark.parametrize("apply", [by_us, by_mlir_opt])
@pytest.mark.parametrize("name", CASES)
def test_a_schedule(name, apply):
    text, expected, different = CASES[name]
    after, named = exported(payload_ir.parse(PAYLOAD), transform_script.parse(NAMED + text), apply)
    assert ({op: count(after, op) for op in expected}, named) == (expected, different)


@pytest.mark.parametrize("model", ["mlp_gelu", "softmax"])
def test_what_suggest_writes_for_a_model(model):
    module = payload_ir.load(ROOT / "tests/data/models" / f"{model}.mlir")
    after, _ = exported(module, transform_script.suggest(module), by_mlir_opt)
    assert count(after, "vector.transfer_write") > 0


@pytest.mark.parametrize(("dilation", "left"), [(1, 0), (2, 1)])
def test_windows_are_unrolled_unless_they_have_gaps(dilation, left):
    image, filter, result = "tensor<1x7x7x2xf32>", "tensor<2x2x2x3xf32>", "tensor<1x3x3x3xf32>"
    module = payload_ir.parse(f"""func.func @main(%x: {image}, %w: {filter}, %y: {result}) -> {result} {{
      %r = linalg.conv_2d_nhwc_hwcf {{strides = dense<2> : tensor<2xi64>, dilations = dense<{dilation}> : tensor<2xi64>}}
        ins(%x, %w : {image}, {filter}) outs(%y : {result}) -> {result}
      return %r : {result}
    }}""")
    after, named = exported(module, transform_script.parse('img2col(match("linalg.conv_2d_nhwc_hwcf"))'), by_mlir_opt)
    assert (count(after, "linalg.conv_2d_nhwc_hwcf"), named) == (left, ["img2col"] * left)


def test_a_tile_that_upstream_gets_wrong_is_left_out():
    after, named = exported(
        payload_ir.parse(REVERSED), transform_script.parse('tile(match("linalg.generic"), [3])'), by_us
    )
    assert (count(after, "scf.for"), named) == (0, ["tile"])


def test_the_command_names_what_it_leaves_out(tmp_path):
    (tmp_path / "p.mlir").write_text(PAYLOAD)
    (tmp_path / "s.tfs").write_text(NAMED + "stream(matmul)")
    done = CliRunner().invoke(main, ["export", str(tmp_path / "p.mlir"), "-s", str(tmp_path / "s.tfs")])
    assert "s.tfs:3:1: note: `stream` is left out" in done.stderr
    assert done.stdout.startswith("// line 3: `stream` is left out") and "@__transform_main" in done.stdout
