import pytest

import payload_ir
import transform_script
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, refusal
from transform_script.interpreter.statements import Interpreter

START = 'm = match("linalg.matmul"); f = match("linalg.fill")\n'
TWINS = """func.func @main(%x: f32) -> f32 {
  %a = arith.mulf %x, %x : f32
  %b = arith.mulf %x, %x : f32
  %c = arith.addf %a, %b : f32
  return %c : f32
}"""


def held(text, payload=PAYLOAD):
    """The ops of `x`, each with the ops around it in its function."""
    interpreter = Interpreter(payload_ir.parse(payload))
    interpreter.run(transform_script.parse(text).body)
    paths = ([op, *op.ancestors()][::-1][2:] for op in interpreter.handles()["x"])
    return ["/".join(op.name.partition(".")[2] for op in path) for path in paths]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = m; tile(m, [4, 8])", ["for/for/matmul"]),
        ("x = tile(m, [4, 8])", ["for", "for/for"]),
        ("x = tile(m, [4, 8], parallel=true)", ["forall"]),
        ("x = f; fuse_producer(f, into=tile(m, [4]))", ["for/fill"]),
        ("x = m; unroll(tile(m, [2]), 3)", ["for/matmul"] * 3),
        ("x = m; peel(tile(m, [5]))", ["for/matmul"]),
        ("x = m; generalize(m)", ["generic"]),
        ("loops = tile(m, [4]); x = loops + m; bufferize(function_boundaries=false)", ["for", "for/matmul"]),
        ("x = m + f; vectorize(m)", ["fill"]),
        ("x = m; first_of { vectorize(m); require false } or {}", ["matmul"]),
        ("both = m + f; vectorize(m); x = both[1]", ["fill"]),
        ("both = m + f; vectorize(m); for op in both { x = op; tile(op, [4]) }", ["for/fill"]),
        ("vectorize(m); require len(m) == 0; x = f", ["fill"]),
    ],
)
def test_handles_follow_their_ops(text, expected):
    assert held(START + text) == expected
    check(PAYLOAD, START + text)


def test_after_cse_a_handle_holds_the_survivor():
    assert held('a, x = match("arith.mulf"); cse(); require a == x', TWINS) == ["mulf"]


@pytest.mark.parametrize("use", ["tile(m, [4])", "for op in m { tile(op, [4]) }", "tile(f, [m])"])
def test_a_dead_handle_names_the_use_the_definition_and_the_step(use):
    said = refusal(PAYLOAD, f"{START}vectorize(m)\n{use}")
    assert said.startswith("<schedule>:3:") and "is used after its `linalg.matmul` is gone" in said
    assert "<schedule>:1:1: it was defined here\n  <schedule>:2:1: `vectorize` erased it here" in said


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x = match(["linalg.matmul", "linalg.fill"])', ["fill", "matmul"]),
        ('x = match("scf.for", allow_empty=true)', []),
        ('x = match("scf.for", within=tile(m, [4, 4])[0])', ["for/for"]),
        ('annotate(f + m, "n", [1, 2]); x = match(attribute="n", value=2)', ["matmul"]),
        ('annotate(m, "hot"); tile(m, [4]); x = match(attribute="hot")', ["for/matmul"]),
        ("tile(m, [4]); x = producer(m, 2)", ["fill"]),
        ("tile(m, [4]); x = producer(m, 2, direct=true)", ["for/extract_slice"]),
        ("x = consumers(m + f)", ["matmul", "return"]),
        ('tile(m, [4, 4]); x = parent(m, "scf.for", level=2)', ["for"]),
        ('x = parent(m, "scf.for", allow_empty=true)', []),
        ('x = select(walk(module()), kind="structured", result_type="tensor<12x16xf32>")', ["fill", "matmul"]),
        ('x = select(walk(m), operand_types="f32")', ["matmul/mulf", "matmul/addf", "matmul/yield"]),
        ("_, x = deal(tile(f + m, [4, 4]), 2)", ["for/for"] * 2),
        ("_, x = split_handle(f + m + consumers(m), 2, overflow=1)", ["matmul", "return"]),
    ],
)
def test_navigation(text, expected):
    assert held(START + text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('match("matmul")', "did you mean `linalg.matmul`"),
        ('match("qqq")', "there are: linalg.fill, linalg.matmul"),
        ('annotate(m, "hot"); match(attribute="hat")', "did you mean `hot`"),
        ("producer(m, 3)", "has only 3 operands"),
        ("producer(m, 0)", "is an argument"),
        ("consumers(m, 1)", "has only 1 results"),
        ('parent(m, "scf.for")', "it is inside func.func, builtin.module"),
        ('annotate(m, "indexing_maps", 1)', "could change its meaning"),
        ('annotate(m, "n", [1, 2])', "2 values for 1 ops"),
        ('annotate(m, "n", 0.5)', "must be an integer, a string"),
        ('annotate(m, "n", 99999999999999999999)', "does not fit"),
        ("split_handle(m, 2)", "1 items for 2 handles"),
        ("split_handle(m, 1, overflow=1)", "`overflow` below `count`"),
        ("extent(m, 3)", "has no loop 3"),
        ('vector_lanes("float")', "not an element type"),
        ("len(1)", "needs a handle or a list"),
        ("permutations(1)", "needs a list"),
    ],
)
def test_refusals(text, message):
    assert message in refusal(PAYLOAD, START + text)


def test_print_and_remark_write_to_standard_error(capsys):
    held(START + 'print(f, "title"); remark(m, "has", [1, true]); x = m')
    shown = capsys.readouterr()
    assert shown.out == "" and shown.err.startswith("// title\n") and "linalg.fill" in shown.err
    assert shown.err.endswith("<payload>:5:8: remark: has 1, true\n")
