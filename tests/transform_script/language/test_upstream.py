import re
from pathlib import Path

import pytest

import payload_ir
import transform_script
from payload_ir.core.definition import DEFINITIONS
from payload_ir.support.errors import Source
from tests.support.commands import DYNAMIC, PAYLOAD
from tests.support.scheduling import check, count
from tests.support.scripts import UNARY, applied, embedded, find, script
from transform_script.language.files import read_schedule, write_schedule
from transform_script.language.lint import lint
from transform_script.language.upstream.translator import MAX_DEPTH, TABLE

S = "transform.structured"
M, F, FUNC = find("m", "linalg.matmul"), find("f", "linalg.fill"), find("fn", "func.func")
FOR = '!transform.op<"scf.for">'
TILE = f"{M}%t, %l = {S}.tile_using_for %m tile_sizes [5] : (!op) -> (!op, {FOR})\n"
FORALL = f"{M}%t, %l = {S}.tile_using_forall %m tile_sizes [4, 8] : (!op) -> (!op, !op)\n"
PACK = f"{M}%p = {S}.pack %m packed_sizes = [4, 8, 4] {UNARY}\n"
GENERIC = f"{M}%g = {S}.generalize %m {UNARY}\n"
BUFFERS = f"%b = transform.bufferization.one_shot_bufferize layout{{IdentityLayoutMap}} %root {{bufferize_function_boundaries = true}} {UNARY}\n"
TWO = f"%two = {S}.match interface{{LinalgOp}} in %root {UNARY}\n"
FOUR = "%four = transform.param.constant 4 : i64 -> !n\n"
REFUSED = "%a, %b, %c = transform.split_handle %m : (!op) -> (!op, !op, !op)\n"
LIBRARY = f"""transform.named_sequence @rows(%op: !op {{transform.consumed}}, %size: !n {{transform.readonly}}) -> (!op, !op) {{
  %t, %l = {S}.tile_using_for %op tile_sizes [%size] : (!op, !n) -> (!op, !op)
  transform.yield %t, %l : !op, !op
}}"""
# Without arguments, so that bufferizing leaves the way that it is called alone.
CLOSED = re.sub(
    r"\(%a.*\)(.*)",
    r"()\1\n%a = arith.constant dense<2.0> : tensor<12x8xf32>\n%b = arith.constant dense<3.0> : tensor<8x16xf32>",
    PAYLOAD,
    count=1,
)
CONV = """func.func @main(%x: tensor<1x6x6x2xf32>, %w: tensor<3x3x2x4xf32>, %y: tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32> {
  %r = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x6x6x2xf32>, tensor<3x3x2x4xf32>) outs(%y : tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
  return %r : tensor<1x4x4x4xf32>
}"""
SOFTMAX = """func.func @main(%x: tensor<2x8xf32>, %y: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %r = linalg.softmax dimension(1) ins(%x : tensor<2x8xf32>) outs(%y : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}"""
LOOP = """func.func @main(%x: tensor<8xindex>, %n: index) -> tensor<8xindex> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %dead = arith.subi %n, %c4 : index
  %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%y = %x) -> tensor<8xindex> {
    %a = arith.muli %n, %n : index
    %b = arith.muli %n, %n : index
    %v = arith.xori %a, %b : index
    %j = arith.addi %i, %c4 : index
    %z = tensor.insert %v into %y[%j] : tensor<8xindex>
    scf.yield %z : tensor<8xindex>
  }
  return %r : tensor<8xindex>
}"""


def again(name, op, root):
    return find(name, op).replace("%root", root)


def run_pass(name, options=""):
    return f'{FUNC}%r = transform.apply_registered_pass "{name}" {options} to %fn {UNARY}\n'


# A script, the ops that it leaves (with `/` for each loop around them), and the payload if it is not the product.
REWRITES = {
    "tile": (f"{M}%t, %l:2 = {S}.tile_using_for %m tile_sizes [4, 0, 2] interchange = [2, 1, 0] : (!op) -> (!op, !op, !op)\ntransform.loop.unroll %l#1 {{factor = 3}} : !op", {"/linalg.matmul": 3}),
    "tile by nothing": (f"{M}%t = {S}.tile_using_for %m tile_sizes [0, 0] {UNARY}", {"linalg.matmul": 1}),
    "tile several": (f"{TWO}%t, %l:2 = {S}.tile_using_for %two tile_sizes [4, 8] : (!op) -> (!op, !op, !op)\ntransform.loop.unroll %l#1 {{factor = 2}} : !op", {"/linalg.matmul": 2, "/linalg.fill": 2}),
    "tile by an op": (find("n", "arith.constant") + find("add", "linalg.add") + f"%t, %l = {S}.tile_using_for %add tile_sizes [%n] : (!op, !op) -> (!op, !op)", {"/linalg.add": 1}, DYNAMIC.replace("  %c =", "  %n = arith.constant 4 : index\n  %c =")),
    "threads": (f"{M}%t, %l = {S}.tile_using_forall %m num_threads [5, 0] (mapping = [#gpu.block<x>]) : (!op) -> (!op, !op)", {"/linalg.matmul": 1, "scf.forall": 1}),
    "packed sizes": (f"{M}{FOUR}%both = transform.merge_handles %four, %four : !n\n%t, %l = {S}.tile_using_forall %m tile_sizes *(%both) : (!op, !n) -> (!op, !op)", {"/linalg.matmul": 1}),
    "reduction": (f"{M}%s, %p, %c, %l = {S}.tile_reduction_using_for %m by tile_sizes = [0, 0, 4] : (!op) -> (!op, !op, !op, !op)\n%g = {S}.generalize %s {UNARY}\ntransform.loop.unroll %l {{factor = 2}} : !op", {"linalg.reduce": 1, "scf.for": 0}),
    "parallel reduction": (f"{M}%s, %p, %c, %l = {S}.tile_reduction_using_forall %m by num_threads = [0, 0, 2] : (!op) -> (!op, !op, !op, !op)", {"linalg.reduce": 1, "scf.forall": 1}),
    "fuse": (f"{M}%t, %l:2 = {S}.fuse %m tile_sizes [4, 8] interchange [1, 0] {{apply_cleanup}} : (!op) -> (!op, !op, !op)", {"//linalg.fill": 1}),
    "fuse in parallel": (f"{M}%t, %l = {S}.fuse %m tile_sizes [4, 8] {{use_forall}} : (!op) -> (!op, !op)", {"/linalg.fill": 1}),
    "fuse into": (f"{F}{FORALL}%u, %k = {S}.fuse_into_containing_op %f into %l : (!op, !op) -> (!op, !op)\n%g = {S}.generalize %u {UNARY}", {"/linalg.generic": 1}),
    "interchange": (f"{GENERIC}%i = {S}.interchange %g iterator_interchange = [2, 0, 1] {UNARY}\n%t, %l = {S}.tile_using_for %i tile_sizes [8] : (!op) -> (!op, !op)\ntransform.loop.promote_if_one_iteration %l : !op", {"linalg.generic": 1}),
    "generalize twice": (f"{GENERIC}%h = {S}.generalize %g {UNARY}", {"linalg.generic": 1}),
    "split": (f"{M}%s = {S}.split %m after 5 {{dimension = 0}} : !op\n%a, %b = transform.split_handle %s : (!op) -> (!op, !op)\n%g = {S}.generalize %b {UNARY}", {"linalg.matmul": 1, "linalg.generic": 1}),
    "split many ways": (f"{M}{FOUR}%both = transform.merge_handles %four, %four : !n\n%s = {S}.split %m after %both {{dimension = 1, multiway}} : !op, !n", {"linalg.matmul": 3}),
    "pad": (f"{M}%p, %a, %c = {S}.pad %m pad_to_multiple_of [5, 3] {{padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32], padding_dimensions = [0, 2], copy_back_op = \"linalg.copy\"}} : (!op) -> (!op, !op, !op)", {"tensor.pad": 3, "linalg.copy": 1}),
    "pad a tile": (f"{TILE}%p, %a, %c = {S}.pad %t {{padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32], padding_dimensions = [0, 1, 2], nofold_flags = [1, 1, 0]}} : (!op) -> (!op, !op, !op)", {"/tensor.pad": 3}),
    "pack": (f"{PACK}%b = transform.get_producer_of_operand %p[1] {UNARY}\n%q:3 = {S}.pack_transpose %b with_compute_op(%p) outer_perm = [1, 0] inner_perm = [1, 0] : (!op, !op) -> (!op, !op, !op)", {"linalg.pack": 3, "linalg.unpack": 1}),
    "lower pack": (f'{PACK}%k = {S}.match ops{{["linalg.pack"]}} in %root : (!op) -> !transform.op<"linalg.pack">\n%r:3 = {S}.lower_pack %k : (!transform.op<"linalg.pack">) -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)', {"linalg.pack": 0, "linalg.transpose": 3}),
    "lower unpack": (f'{PACK}%k = transform.get_consumers_of_result %p[0] : (!op) -> !transform.op<"linalg.unpack">\n%r:4 = {S}.lower_unpack %k : (!transform.op<"linalg.unpack">) -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)', {"linalg.unpack": 0, "linalg.transpose": 1}),
    "vectorize": (f"{M}{S}.vectorize %m : !op", {"linalg.matmul": 0, "linalg.fill": 1}),
    "vectorize by sizes": (f"{TILE}{S}.vectorize %t vector_sizes [8, 16, 8] {{vectorize_nd_extract}} : !op", {"/linalg.matmul": 0}),
    "hoist transfers": (f"{M}%t, %l = {S}.tile_using_for %m tile_sizes [0, 0, 2] : (!op) -> (!op, !op)\n{FUNC}%v = {S}.vectorize_children_and_apply_patterns %fn {{vectorize_padding}} {UNARY}\n{again('k', 'scf.for', '%v')}transform.loop.hoist_loop_invariant_subsets %k : !op\n%h = {S}.hoist_redundant_vector_transfers %v {UNARY}", {"/vector.transfer_write": 0, "scf.for": 1}),
    "img2col": (find("c", "linalg.conv_2d_nhwc_hwcf") + f"%a, %b = {S}.convert_conv2d_to_img2col %c : (!op) -> (!op, !op)", {"linalg.generic": 2}, CONV),
    "decompose": (find("s", "linalg.softmax") + f"%d = {S}.decompose_interface %s {UNARY}", {"linalg.softmax": 0, "linalg.generic": 4}, SOFTMAX),
    "loops": (f"{BUFFERS}{again('m', 'linalg.matmul', '%b')}%l = {S}.convert_to_loops %m {UNARY}", {"///memref.store": 1}, CLOSED),
    "empty tensors": (f"{FORALL}{S}.eliminate_empty_tensors %root : !op\ntransform.bufferization.eliminate_empty_tensors %root : !op\n{BUFFERS}", {"memref.alloc": 1, "memref.dealloc": 0}, CLOSED),
    "deallocate": (f'{BUFFERS}%r = transform.apply_registered_pass "buffer-deallocation-pipeline" to %b {UNARY}', {"memref.dealloc": 1}, CLOSED.replace("-> tensor<12x16xf32> {", "-> f32 {").replace("return %c : tensor<12x16xf32>", "%i = arith.constant 1 : index\n  %x = tensor.extract %c[%i, %i] : tensor<12x16xf32>\n  return %x : f32")),
    "peel": (f"{TILE}%main, %rest = transform.loop.peel %l {{fail_if_already_divisible = true}} : ({FOR}) -> (!op, !op)\ntransform.loop.unroll %main {{factor = 2}} : !op", {"linalg.matmul": 2, "/linalg.matmul": 1}),
    "peel in front": (f"{TILE}%rest, %first = transform.loop.peel %l {{peel_front = true}} : ({FOR}) -> (!op, !op)\ntransform.loop.promote_if_one_iteration %first : !op", {"linalg.matmul": 1, "/linalg.matmul": 1}),
    "forall to for": (f"{FORALL}%i, %j = transform.loop.forall_to_for %l : (!op) -> (!op, !op)", {"//linalg.matmul": 1}),
    "cse": ("transform.apply_cse to %root : !op", {"/arith.muli": 1}, LOOP),
    "dce": (f"{FUNC}transform.apply_dce to %fn : !op", {"arith.subi": 0, "/arith.muli": 2}, LOOP),
    "licm": (find("l", "scf.for") + "transform.apply_licm to %l : !op", {"arith.muli": 2}, LOOP),
    "patterns": (f"{FUNC}transform.apply_patterns to %fn {{\ntransform.apply_patterns.canonicalization\ntransform.apply_patterns.linalg.tiling_canonicalization\n}} {{apply_cse, max_iterations = 4}} : !op", {"/arith.xori": 0}, LOOP),
    "pass with options": (run_pass("canonicalize", 'with options = {"top-down" = false}'), {"arith.subi": 0}, LOOP),
    "pass with a param": (FOUR + run_pass("canonicalize", 'with options = {"max-iterations" = %four, "top-down" = true}').replace("(!op) -> !op\n", "(!op, !n) -> !op\n").replace("%root : (!op, !n)", "%root : (!op)"), {"arith.subi": 0}, LOOP),
    "cse pass": (run_pass("cse"), {"/arith.muli": 1}, LOOP),
    "range folding": (run_pass("scf-for-loop-range-folding"), {"/arith.addi": 0}, LOOP),
    "include": (f"{M}{FOUR}%t, %l = transform.include @rows failures(propagate) (%m, %four) : (!op, !n) -> (!op, !op)\n%g = {S}.generalize %t {UNARY}", {"/linalg.generic": 1}),
    "foreach": (f"{TWO}%all = transform.foreach %two : !op -> !op {{\n^bb0(%op: !op):\n%t, %l = {S}.tile_using_for %op tile_sizes [6] : (!op) -> (!op, !op)\ntransform.yield %l : !op\n}}\ntransform.loop.unroll %all {{factor = 2}} : !op", {"linalg.fill": 2, "linalg.matmul": 2}),
    "zip": (f"{TWO}{FOUR}transform.foreach %two, %four with_zip_shortest : !op, !n {{\n^bb0(%op: !op, %size: !n):\n%t, %l = {S}.tile_using_for %op tile_sizes [%size] : (!op, !n) -> (!op, !op)\n}}", {"/linalg.fill": 1, "linalg.matmul": 1}),
    "suppress": (f"transform.sequence %root : !op failures(suppress) {{\n^bb0(%top: !op):\n{M}{REFUSED}%g = {S}.generalize %m {UNARY}\n%h = {S}.generalize %a {UNARY}\n%up = get_parent_op %g {UNARY}\nyield\n}}", {"linalg.generic": 1}),
    "alternatives": (f"{FUNC}%r = transform.alternatives %fn : !op -> !op {{\n^bb0(%x: !op):\n{again('m', 'linalg.matmul', '%x')}%g = {S}.generalize %m {UNARY}\n{REFUSED.replace('%m', '%g')}transform.yield %g : !op\n}}, {{\n^bb0(%x: !op):\n{again('f', 'linalg.fill', '%x')}transform.yield %f : !op\n}}\n%g = {S}.generalize %r {UNARY}", {"linalg.matmul": 1, "linalg.fill": 0}),
}  # fmt: skip


def places(module):
    return ["/" * sum(outer.name.startswith("scf.for") for outer in op.ancestors()) + op.name for op in module.walk()]


@pytest.mark.parametrize("name", REWRITES)
def test_a_script_gives_its_ops_and_keeps_the_results_in_every_spelling(name):
    body, expected, payload = (*REWRITES[name], PAYLOAD)[:3]
    schedule = read_schedule(Source("script.mlir", script(body, LIBRARY)), "mlir")
    after = check(payload, schedule)
    assert {place: places(after).count(place) for place in expected} == expected
    assert lint(schedule) == []
    reprinted = payload_ir.parse(str(embedded(body, LIBRARY, payload)))
    results = [transform_script.apply(reprinted, None)]
    for spelling in ("text", "yaml"):
        converted = read_schedule(Source("converted", write_schedule(schedule, spelling)), spelling)
        results.append(transform_script.apply(payload_ir.parse(payload), converted))
    assert [places(result) for result in results] == [places(after)] * 3


COUNT = '%n = transform.num_associations %x : (!op) -> !n\ntransform.debug.emit_param_as_remark %n, "holds" at %root : !n, !op'
HANDLES = {
    "interface": (f"%x = {S}.match interface{{TilingInterface}} in %root {UNARY}", 2),
    "loops": (f"{TILE}%x = {S}.match interface{{LoopLikeInterface}} in %root {UNARY}", 1),
    "the root itself": (FUNC + again("x", "func.func", "%fn"), 1),
    "nothing": (find("x", "scf.for"), 0),
    "attribute": (f'{M}{FOUR}transform.annotate %m "n" = %four : !op, !n\n%x = {S}.match attributes {{n = 4}} in %root {UNARY}', 1),
    "unit attribute": (f'{TWO}transform.annotate %two "hot" : !op\n%x = {S}.match attributes {{hot}} in %root {UNARY}', 2),
    "result type": (f"%x = {S}.match filter_result_type = tensor<12x16xf32> in %root {UNARY}", 3),
    "operand types": (f"%x = {S}.match filter_operand_types = [f32, tensor<12x16xf32>] in %root {UNARY}", 1),
    "cast": (f"{TILE}%x = transform.cast %l : {FOR} to !op", 1),
    "select": (f'{TWO}%x = transform.select "linalg.fill" in %two {UNARY}', 1),
    "merge": (f"{M}{TWO}%x = transform.merge_handles deduplicate %m, %two : !op", 2),
    "overflow": (f"{TWO}%x = transform.split_handle %two {{overflow_result = 0}} {UNARY}", 2),
    "too few": (f"{M}%y, %x = transform.split_handle %m {{fail_on_payload_too_small = false}} : (!op) -> (!op, !op)", 0),
    "parent": (f"{TWO}%x = transform.get_parent_op %two {{isolated_from_above, deduplicate}} {UNARY}", 1),
    "no parent": (f'{M}%x = transform.get_parent_op %m {{op_name = "scf.for", nth_parent = 2, allow_empty_results}} {UNARY}', 0),
    "producer": (f"{F}%x = transform.get_producer_of_operand %f[0] {UNARY}\n{M}{S}.vectorize %m : !op", 1),
}  # fmt: skip


@pytest.mark.parametrize("name", HANDLES)
def test_what_a_handle_holds(name, capsys):
    body, expected = HANDLES[name]
    applied(f"{body}\n{COUNT}")
    assert capsys.readouterr().err.endswith(f"remark: holds {expected}\n")


def test_a_handle_loses_the_ops_that_a_clean_up_erases(capsys):
    applied(
        f'{find("x", "arith.subi")}transform.apply_dce to %root : !op\ntransform.annotate %x "a" : !op\n{COUNT}',
        payload=LOOP,
    )
    assert capsys.readouterr().err.endswith("holds 0\n")


SHOWING = f'{F}transform.print %f {{name = "title"}} : !op\ntransform.debug.emit_remark_at %f, "here" : !op'


def test_print_and_remark(capsys):
    applied(SHOWING)
    assert re.fullmatch(r"// title\n.*linalg.fill.*\n+<payload>:\d+:13: remark: here\n", capsys.readouterr().err)


def test_each_supported_op_is_tried_and_can_be_read():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_upstream*.py"))
    spelt_out = tests.replace("{S}", S).replace("{MS}", "transform.match.structured")
    tried = " ".join([spelt_out, *(case[0] for case in REWRITES.values())])
    assert TABLE.keys() - (set(re.findall(r"transform[.\w]+", tried)) & DEFINITIONS.keys()) == set()


USE = 'transform.annotate %m "a" : !op'


def refusal(body, library=""):
    with pytest.raises(payload_ir.Error) as raised:
        applied(body, library)
    return raised.value


def suppressed(body):
    return f"transform.sequence %root : !op failures(suppress) {{\n^bb0(%top: !op):\n{body}\n}}"


@pytest.mark.parametrize(
    "consumer",
    [
        f"%g = {S}.generalize %m {UNARY}",
        f"%g = {S}.generalize %two {UNARY}",
        f"%g = {S}.interchange %two {UNARY}",
        f'%g = transform.apply_registered_pass "cse" to %fn {UNARY}',
    ],
    ids=["itself", "an alias", "with no change", "around it"],
)
@pytest.mark.parametrize(
    "use", [USE, "%unused = transform.merge_handles %m, %m : !op", "%unused = transform.cast %m : !op to !op"]
)
def test_a_stale_handle_names_three_places(consumer, use):
    error = refusal(f"{M}{TWO}{FUNC}{consumer}\n{use}")
    assert "no longer valid" in error.message
    assert [error.location.line, *(note.location.line for note in error.notes)] == [9, 5, 8]


@pytest.mark.parametrize(
    "body",
    [
        f"{M}{FOUR}%r:2 = transform.include @rows failures(propagate) (%m, %four) : (!op, !n) -> (!op, !op)\n{USE}",
        f"{M}transform.foreach %m : !op {{\n^bb0(%op: !op):\n%g = {S}.generalize %op {UNARY}\n}}\n{USE}",
        suppressed(GENERIC + USE),
        f"{GENERIC}%z = transform.get_parent_op %g {UNARY}\ntransform.alternatives %z : !op {{\n^bb0(%x: !op):\n{USE}\n}}, {{\n^bb0(%x: !op):\n}}",
    ],
    ids=["include", "foreach", "suppress", "alternatives"],
)
def test_a_stale_handle_is_a_definite_failure_wherever_it_is(body):
    assert "no longer valid" in refusal(body, LIBRARY).message


@pytest.mark.parametrize("op", ["cast %m : !op to", "get_parent_op %m : (!op) ->"])
def test_a_handle_of_the_wrong_type_is_a_definite_failure(op):
    assert "type says `scf.for`" in refusal(suppressed(f"{M}%x = transform.{op} {FOR}")).message


def test_the_handles_of_other_ops_stay_valid():
    after = applied(f'{F}{FUNC}{GENERIC}transform.annotate %f "a" : !op\ntransform.annotate %fn "a" : !op')
    assert [op.name for op in after.walk() if "a" in op.attributes] == ["func.func", "linalg.fill"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (M + REFUSED, "1 items for 3 handles"),
        (f"{M}%x = transform.get_producer_of_operand %m[0] {UNARY}", "is an argument"),
        (f"{M}transform.loop.unroll %m {{factor = 2}} : !op", "must be loops"),
        (f"{M}%t, %l = {S}.tile_using_forall %m tile_sizes [0, 0, 4] : (!op) -> (!op, !op)", "cannot apply `tile`"),
        (f"{M}{TWO}transform.foreach %m, %two : !op, !op {{\n^bb0(%a: !op, %b: !op):\n}}", "differ in length"),
        (
            TILE.replace("[5]", "[4]")
            + f"%r:2 = transform.loop.peel %l {{fail_if_already_divisible = true}} : ({FOR}) -> (!op, !op)",
            "nothing to peel",
        ),
    ],
)
def test_a_silenceable_failure_stops_the_script_unless_it_is_suppressed(body, message):
    assert message in str(refusal(body))
    assert (
        count(
            applied(f"{suppressed(body)}\n{find('late', 'linalg.fill')}%z = {S}.generalize %late {UNARY}"),
            "linalg.generic",
        )
        == 1
    )


def chain(length):
    call = "transform.include @s{} failures(propagate) () : () -> ()\n"
    sequence = "transform.named_sequence @s{}() {{\n{}transform.yield\n}}\n"
    return "".join(sequence.format(n, call.format((n + 1) % length)) for n in range(length))


FIRST = "transform.include @s0 failures(propagate) () : () -> ()"


@pytest.mark.parametrize(
    ("body", "library", "message"),
    [
        ('"transform.gpu.map_forall_to_blocks"(%root) : (!op) -> ()', "", "to_blocks` is not supported"),
        ("transform.structured.replace %root {} : (!op) -> !op", "", "`transform.structured.replace` is not supported"),
        (
            'transform.apply_patterns to %root {\n"transform.apply_patterns.gpu.eliminate_barriers"() : () -> ()\n} : !op',
            "",
            "eliminate_barriers` is not supported",
        ),
        (run_pass("sparsifier"), "", "the pass `sparsifier` is not supported"),
        (TILE.replace("[5]", "[[5]]"), "", "a scalable size is not supported"),
        (TILE.replace("[5]", "[5, 5]"), "", "makes 2 loops, but has results for 1"),
        (f"{FOUR}%x = transform.merge_handles deduplicate %four, %four : !n", "", "`deduplicate` on params"),
        (f"{M}%r:3 = {S}.pad %m pad_to_multiple_of [2] : (!op) -> (!op, !op, !op)", "", "one multiple for each loop"),
        (
            "%r = transform.sequence %root : !op -> !op failures(propagate) {\n^bb0(%x: !op):\n}",
            "",
            "passes 0 handles where 1",
        ),
        (FIRST, "", "there is no named sequence `@s0`"),
        (FIRST.replace("s0", "rows"), LIBRARY, "has other arguments or results"),
        (FIRST, chain(2), "includes itself"),
        (FIRST, chain(MAX_DEPTH), "levels deep"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_is_refused_before_anything_runs(body, library, message, capsys):
    assert message in refusal(f"transform.print %root : !op\n{body}", library).message
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAYLOAD, "there is no transform script in this file"),
        (script("").replace("__transform_main", "main"), "has no `@__transform_main`"),
        (script("").replace("%root: !op", ""), "one argument"),
    ],
    ids=["no script", "no entry", "no argument"],
)
def test_files_that_are_no_script(tmp_path, text, message):
    (tmp_path / "s.mlir").write_text(text)
    with pytest.raises(payload_ir.Error, match=message):
        transform_script.load(tmp_path / "s.mlir")


def test_a_given_schedule_runs_in_place_of_the_embedded_script():
    after = transform_script.apply(embedded(GENERIC), transform_script.parse("cse()"))
    assert str(after) == str(payload_ir.parse(PAYLOAD))


def test_a_script_may_be_a_bare_sequence():
    bare = f"transform.sequence failures(propagate) {{\n^bb0(%root: !op):\n{GENERIC}}}".replace(
        "!op", "!transform.any_op"
    )
    after = transform_script.apply(payload_ir.parse(PAYLOAD + bare), None)
    assert count(after, "linalg.generic") == 1 and "transform" not in str(after)


def _annotated(value, passes_on):
    body = f"{M}%p = transform.param.constant {value} -> !transform.any_param\n"
    body += "%q = transform.merge_handles %p : !transform.any_param\n" * passes_on
    body += f'transform.annotate %m "label" = {"%q" if passes_on else "%p"} : !op, !transform.any_param'
    return [str(op.attributes["label"]) for op in applied(body).walk() if "label" in op.attributes]


@pytest.mark.parametrize("passes_on", [False, True])
@pytest.mark.parametrize("value", ["[true, false]", "#iree.config<tile = 4>", "f32", '"f32"', '"a word"', '""', "true"])
def test_a_param_labels_an_op_with_the_attribute_that_it_is(value, passes_on):
    assert _annotated(value, passes_on) == [value]


def test_a_constant_labels_an_op_with_its_width():
    assert _annotated("3 : i32", False) == ["3 : i32"]
