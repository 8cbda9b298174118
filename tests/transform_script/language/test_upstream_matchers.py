"""Upstream's matchers, handles to values, libraries, and the message for what is missing."""

import pytest
from click.testing import CliRunner

import payload_ir
import transform_script
from payload_ir.support.errors import Source
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, count
from tests.support.scripts import UNARY, applied, embedded, find, script
from transform_script.cli import main
from transform_script.language.files import read_schedule, write_schedule
from transform_script.language.lint import lint

MS = "transform.match.structured"
LAYERS = """func.func @main(%x: tensor<1x9x2xf32>, %w: tensor<2x2x4xf32>, %y: tensor<1x3x4xf32>, %a: tensor<?x8xi8>, %b: tensor<8x5xi8>,
                %c: tensor<?x5xi32>, %s: tensor<?xi32>, %t: tensor<5x8xi8>) -> (tensor<1x3x4xf32>, tensor<?xi32>, tensor<5x8xi8>) {
  %conv = linalg.conv_1d_nwc_wcf {strides = dense<3> : tensor<1xi64>, dilations = dense<2> : tensor<1xi64>}
    ins(%x, %w : tensor<1x9x2xf32>, tensor<2x2x4xf32>) outs(%y : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  %exp = linalg.exp ins(%conv : tensor<1x3x4xf32>) outs(%conv : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  %product = linalg.matmul ins(%a, %b : tensor<?x8xi8>, tensor<8x5xi8>) outs(%c : tensor<?x5xi32>) -> tensor<?x5xi32>
  %sum = linalg.reduce { arith.addi } ins(%product : tensor<?x5xi32>) outs(%s : tensor<?xi32>) dimensions = [1]
  %turned = linalg.transpose ins(%b : tensor<8x5xi8>) outs(%t : tensor<5x8xi8>) permutation = [1, 0]
  return %exp, %sum, %turned : tensor<1x3x4xf32>, tensor<?xi32>, tensor<5x8xi8>
}"""
VALUE = "!transform.any_value"
ALL = "conv_1d_nwc_wcf exp matmul reduce transpose"


def sequence(name, body, arguments="%op: !op {transform.readonly}", yields="%op : !op"):
    results = f"-> ({yields.partition(' : ')[2]})" if yields else ""
    return f"transform.named_sequence @{name}({arguments}) {results} {{\n{body}\ntransform.yield {yields}\n}}\n"


def structured(tests):
    return f"{MS} %op : !op {{\n^bb0(%it: !op):\n{tests}\n{MS}.yield\n}}"


def compared(predicate, number, type="!n"):
    return f"\n%k = transform.param.constant {number} -> {type}\ntransform.match.param.cmpi {predicate} %p, %k : {type}"


def marked(module, mark="hit"):
    return " ".join(op.name.removeprefix("linalg.") for op in module.walk() if mark in op.attributes)


def in_every_spelling(body, library, payload):
    """The script, printed and read again; and what `convert` makes of it."""
    schedule = read_schedule(Source("script.mlir", script(body, library)), "mlir")
    assert lint(schedule) == []
    converted = (read_schedule(Source("converted", write_schedule(schedule, to)), to) for to in ("text", "yaml"))
    reprinted = payload_ir.parse(str(embedded(body, library, payload)))
    return [
        transform_script.apply(reprinted, None),
        *(transform_script.apply(payload_ir.parse(payload), s) for s in converted),
    ]


MATCHERS = {
    "name": ('transform.match.operation_name %op ["linalg.exp", "linalg.reduce"] : !op', "exp reduce"),
    "structured": (structured(""), ALL),
    "copy": (structured(f"{MS}.body %it {{passthrough}} : !op"), "transpose"),
    "elementwise": (structured(f"{MS}.body %it {{elementwise}} : !op"), "exp transpose"),
    "reduction": (structured(f"{MS}.body %it {{reduction_position = 0}} : !op"), "conv_1d_nwc_wcf matmul reduce"),
    "contraction through casts": (structured(f'{MS}.body %it {{contraction = ["arith.muli", "arith.addi"]}} : !op'), "matmul"),
    "parallel": (structured(f"{MS}.dim %it[all] {{parallel}} : !op"), "exp transpose"),
    "one reduction": (structured(f"{MS}.dim %it[-1] {{reduction}} : !op\n{MS}.dim %it[except(-1)] {{parallel}} : !op"), "matmul reduce"),
    "no such loop": (structured(f"{MS}.dim %it[3] : !op"), "conv_1d_nwc_wcf"),
    "a loop twice": (structured(f"{MS}.dim %it[0, -2] : !op"), "conv_1d_nwc_wcf exp matmul"),
    "size": (structured(f"%p = {MS}.dim %it[1] : (!op) -> !n" + compared("gt", 4)), "matmul reduce transpose"),
    "rank": (structured(f"%p = {MS}.rank %it : (!op) -> !n" + compared("eq", 3)), "exp matmul"),
    "inputs": (structured(f"%p = {MS}.num_inputs %it : (!op) -> !n" + compared("ne", 1)), "conv_1d_nwc_wcf matmul"),
    "outputs": (structured(f"%p = {MS}.num_inits %it : (!op) -> !n" + compared("le", 1)), ALL),
    "permutation": (structured(f"{MS}.input %it[all] {{permutation}} : !op"), "exp reduce transpose"),
    "projection": (structured(f"{MS}.input %it[0] {{projected_permutation}} : !op"), "exp matmul reduce transpose"),
    "computed output": (structured(f"%d = {MS}.init %it[0] {UNARY}"), "exp"),
    "width": (structured(f"%v = {MS}.input %it[0] : (!op) -> {VALUE}\n%p = {MS}.elemental_bitwidth %v : ({VALUE}) -> !n" + compared("lt", 32)), "matmul transpose"),
    "user": (structured(f'%u = {MS}.result %it[-1] single {UNARY}\ntransform.match.operation_name %u ["linalg.reduce"] : !op'), "matmul"),
    "element type": (structured(f"%v = {MS}.result %it[0] : (!op) -> {VALUE}\n%p = transform.get_type elemental %v : ({VALUE}) -> !transform.type" + compared("eq", "i32", "!transform.type")), "matmul reduce"),
    "computed operand": (structured("") + f"\n%v = transform.get_operand %op[0] : (!op) -> {VALUE}\n%d = transform.get_defining_op %v : ({VALUE}) -> !op", "exp reduce"),
    "no parent loop": (structured("") + f'\n%l = transform.get_parent_op %op {{op_name = "scf.for", allow_empty_results}} {UNARY}\ntransform.match.operation_empty %l : !op', ALL),
}  # fmt: skip


@pytest.mark.parametrize("name", MATCHERS)
def test_a_matcher_finds_its_ops_in_every_spelling(name):
    tests, expected = MATCHERS[name]
    body = f'%found = transform.collect_matching @wanted in %root {UNARY}\ntransform.annotate %found "hit" : !op'
    assert [marked(result) for result in in_every_spelling(body, sequence("wanted", tests), LAYERS)] == [expected] * 3


@pytest.mark.parametrize(
    ("op", "classify", "expected"),
    [
        ("linalg.matmul", f"{MS}.classify_contraction_dims", ["", "0", "1", "2"]),
        ("linalg.conv_1d_nwc_wcf", f"{MS}.classify_convolution_dims", ["0", "1", "2", "3", "4", "", "3", "2"]),
    ],
)
def test_the_roles_of_loops(op, classify, expected, capsys):
    shown = "".join(f'transform.debug.emit_param_as_remark %r#{i}, "is" : !n\n' for i in range(len(expected)))
    tests = f"%r:{len(expected)} = {classify} %it : (!op) -> ({', '.join(['!n'] * len(expected))})\n{shown}"
    applied(find("op", op) + structured(tests), payload=LAYERS)
    assert [line.partition("remark: is")[2].strip() for line in capsys.readouterr().err.splitlines()] == expected
    with pytest.raises(payload_ir.Error, match="so it has no"):
        applied(find("op", "linalg.exp") + structured(tests), payload=LAYERS)


def test_a_suppressed_matcher_gives_empty_results():
    def results(op):
        region = f"^bb0(%it: !op):\n{MS}.dim %it[all] {{parallel}} : !op\n{MS}.yield %it : !op"
        body = f'%r = {MS} failures(suppress) %op {UNARY} {{\n{region}\n}}\ntransform.annotate %r "hit" : !op'
        return marked(applied(find("op", op) + body, payload=LAYERS))

    assert [results("linalg.exp"), results("linalg.matmul"), results("func.return")] == ["exp", "", ""]


PRODUCT = sequence(
    "product",
    MATCHERS["one reduction"][0] + "\n%four = transform.param.constant 4 -> !n",
    yields="%op, %four : !op, !n",
)
ANY = sequence("any", structured(""))
TILE = sequence(
    "tile",
    "%t, %l = transform.structured.tile_using_for %op tile_sizes [%size] : (!op, !n) -> (!op, !op)",
    "%op: !op {transform.consumed}, %size: !n {transform.readonly}",
    "%l : !op",
)
MARK = sequence("mark", 'transform.annotate %op "hit" : !op')
WALK = "%after, %made = transform.foreach_match in %root @product -> @tile, @any -> @mark : (!op) -> (!op, !op)\n"


def test_each_op_gets_the_action_of_its_first_matcher():
    body = WALK + 'transform.annotate %made "made" : !op\ntransform.verify %after : !op'
    for result in in_every_spelling(body, PRODUCT + ANY + TILE + MARK, LAYERS):
        assert marked(result) == "conv_1d_nwc_wcf exp transpose"
        assert marked(result, "made") == "conv_1d_nwc_wcf exp scf.for scf.for transpose"
    after = check(PAYLOAD, read_schedule(Source("s.mlir", script(body, PRODUCT + ANY + TILE + MARK)), "mlir"))
    assert count(after, "scf.for") == 1


@pytest.mark.parametrize(("clause", "expected"), [("restrict_root", "matmul"), ("", "")])
def test_the_root_is_tried_only_if_asked(clause, expected):
    body = f"{find('m', 'linalg.matmul')}%x = transform.foreach_match {clause} in %m @any -> @mark {UNARY}"
    assert marked(applied(body, ANY + MARK)) == expected


def test_a_failed_action_is_not_silenced():
    action = sequence("unroll", "transform.loop.unroll %op {factor = 2} : !op", yields="")
    with pytest.raises(payload_ir.Error, match="must be loops"):
        applied(f"%x = transform.foreach_match in %root @any -> @unroll {UNARY}", ANY + action)


def test_replicate_repeats_params(capsys):
    body = f"""{find("m", "linalg.matmul")}{find("f", "linalg.fill")}%both = transform.merge_handles %m, %f : !op
    %k = transform.param.constant 7 -> !n
    %ks = transform.replicate num(%both) %k : !op, !n
    transform.debug.emit_param_as_remark %ks : !n"""
    in_every_spelling(body, "", PAYLOAD)
    assert capsys.readouterr().err.count("remark: 7, 7\n") == 3


def test_a_remark_at_values_and_a_value_that_is_gone(capsys):
    values = f"{find('m', 'linalg.matmul')}%v = transform.get_result %m[all] : (!op) -> {VALUE}\n"
    remark = f'transform.debug.emit_remark_at %v, "here" : {VALUE}'
    applied(values + remark)
    assert capsys.readouterr().err.count("remark: here") == 1
    with pytest.raises(payload_ir.Error, match="values that are in the payload"):
        applied(f"{values}transform.structured.vectorize %m : !op\n{remark}")


def test_further_arguments_of_the_entry_are_params():
    arguments = '%root: !op, %m: !transform.op<"linalg.matmul">, %other: !op, %size: !n'
    body = """%t, %l = transform.structured.tile_using_for %m tile_sizes [%size] : (!transform.op<"linalg.matmul">, !n) -> (!op, !op)
    transform.annotate %other "hit" : !op"""
    schedule = read_schedule(Source("s.mlir", script(body).replace("%root: !op", arguments)), "mlir")
    after = transform_script.apply(payload_ir.parse(PAYLOAD), schedule, {"other": "linalg.fill", "size": 4})
    assert (count(after, "scf.for"), marked(after)) == (1, "fill")
    with pytest.raises(payload_ir.Error, match="--set other="):
        transform_script.apply(payload_ir.parse(PAYLOAD), schedule)


def test_sequences_from_a_library(tmp_path):
    declared = "transform.named_sequence private @product(!op) -> (!op, !n)\ntransform.named_sequence private @tile(!op, !n) -> !op\n"
    text = script(WALK, declared + ANY + MARK)
    (tmp_path / "library.mlir").write_text(script("", PRODUCT + TILE).replace("__transform_main", "unused"))
    (tmp_path / "script.mlir").write_text(text)
    (tmp_path / "both.mlir").write_text(text + PAYLOAD)
    schedule = transform_script.load(tmp_path / "script.mlir", libraries=[tmp_path / "library.mlir"])
    assert count(check(PAYLOAD, schedule), "scf.for") == 1
    done = CliRunner().invoke(main, ["apply", str(tmp_path / "both.mlir"), "--library", str(tmp_path / "library.mlir")])
    assert done.stdout.count("scf.for") == 1
    with pytest.raises(payload_ir.Error, match=r"(?s)`@product` has no body.*--library"):
        transform_script.load(tmp_path / "script.mlir")


def test_all_that_is_missing_is_listed_at_once():
    text = script(
        """%a = transform.gpu.map_forall_to_blocks %root generate_gpu_launch : (!op) -> !op
        // transform.in_a_comment %root
        transform.structured.vectorise %root : !op
        %b = transform.gpu.map_forall_to_blocks %root {
          some.attribute = 1} : (!op) -> !op"""
    )
    with pytest.raises(payload_ir.Error) as raised:
        payload_ir.parse(text + "func.func @f(%x: tensor<f32>) {\n  %y = tosa.abs %x : (tensor<f32>) -> tensor<f32>\n}")
    assert [(note.location.line, note.message) for note in raised.value.notes] == [
        (5, "`transform.gpu.map_forall_to_blocks` is not supported (also on line 8): we make code for CPUs: leave it out, and use `scf.forall` for threads"),
        (7, "`transform.structured.vectorise` is not supported: did you mean `transform.structured.vectorize`?"),
        (15, "`tosa.abs` is not supported: lower it to linalg with `mlir-opt`"),
    ]  # fmt: skip
    with pytest.raises(payload_ir.Error) as raised:
        applied(
            "".join(
                f'%r{name[0]} = transform.apply_registered_pass "{name}" to %root {UNARY}\n' for name in ("one", "two")
            )
        )
    assert [note.location.line for note in raised.value.notes] == [5, 6]


def test_what_only_lowers_is_left_to_the_back_end_and_said_once(capsys):
    patterns = """transform.apply_patterns to %root {
      transform.apply_patterns.vector.lower_contraction lowering_strategy = "outerproduct"
      transform.apply_patterns.vector.transfer_to_scf full_unroll = true max_transfer_rank = 1
      transform.apply_patterns.vector.split_transfer_full_partial split_transfer_strategy = "linalg-copy"
    } : !op\n"""
    module = embedded(patterns * 2 + f'%r = transform.apply_registered_pass "convert-scf-to-cf" to %root {UNARY}')
    assert str(transform_script.apply(payload_ir.parse(str(module)), None)) == str(payload_ir.parse(PAYLOAD))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("vector.transfer_to_scf, vector.split_transfer_full_partial, convert-scf-to-cf")
