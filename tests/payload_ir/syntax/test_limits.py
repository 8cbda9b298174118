"""Below the limits nothing overflows Python's stack. Past them, the refusal is quick and clear."""

import os

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.call_convention.limits import MAX_CALL_DEPTH, MAX_RUN_BYTES
from payload_ir.support.files import read_source
from payload_ir.syntax.limits import MAX_AFFINE_TERMS, MAX_NESTING, MAX_PAYLOAD_BYTES

ENGINES = pytest.mark.parametrize("engine", [evaluate.prepare, payload_ir.compile], ids=["reference", "native"])


def read_back(text):
    return payload_ir.parse(str(payload_ir.parse(text)))


def nested_loops(depth):
    """Each adds 1 to what the loop inside it gives. They run `%n` times, so none can be folded away."""
    lines = ["func.func @main(%n: index, %x0: i64) -> i64 {", "%c0 = arith.constant 0 : index"]
    lines += ["%c1 = arith.constant 1 : index", "%one = arith.constant 1 : i64"]
    for i in range(depth):
        lines.append(f"%r{i} = scf.for %i{i} = %c0 to %n step %c1 iter_args(%x{i + 1} = %x{i}) -> i64 {{")
    lines.append(f"%r{depth} = arith.muli %x{depth}, %x{depth} : i64")
    for i in range(depth, 0, -1):
        lines += [f"%s{i} = arith.addi %r{i}, %one : i64", f"scf.yield %s{i} : i64", "}"]
    return "\n".join([*lines, "return %r0 : i64", "}"])


def chain(length):
    lines = ["func.func @main(%v0: f64, %step: f64) -> f64 {"]
    lines += [f"%v{i + 1} = arith.addf %v{i}, %step : f64" for i in range(length)]
    return "\n".join([*lines, f"return %v{length} : f64", "}"])


def calls(count):
    functions = [
        f"""func.func {f"private @f{i}" if i else "@main"}(%x: i64, %step: i64) -> i64 {{
          %sum = arith.addi %x, %step : i64
          %r = call @f{i + 1}(%sum, %step) : (i64, i64) -> i64
          return %r : i64
        }}"""
        for i in range(count)
    ]
    return "\n".join([*functions, f"func.func private @f{count}(%x: i64, %step: i64) -> i64 {{ return %x : i64 }}"])


@ENGINES
def test_200_nested_loops(engine):
    assert engine(read_back(nested_loops(200)))(1, 7) == 249


@pytest.fixture(scope="module")
def long_chain():
    return read_back(chain(100_000))


@ENGINES
def test_a_chain_of_100_000_ops(engine, long_chain):
    assert engine(long_chain)(0.5, 2.0) == 200_000.5


@ENGINES
def test_1000_functions_that_call_each_other(engine):
    assert engine(read_back(calls(1000)))(5, 3) == 3005


RECURSION = """
func.func @main(%n: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %done = arith.cmpi eq, %n, %zero : i64
  %r = scf.if %done -> i64 {
    scf.yield %zero : i64
  } else {
    %less = arith.subi %n, %one : i64
    %rest = func.call @main(%less) : (i64) -> i64
    %sum = arith.addi %rest, %n : i64
    scf.yield %sum : i64
  }
  return %r : i64
}"""


@ENGINES
def test_recursion_runs_until_it_is_too_deep(engine):
    kernel, depth = engine(payload_ir.parse(RECURSION)), MAX_CALL_DEPTH - 1
    assert kernel(depth) == depth * (depth + 1) // 2
    with pytest.raises(payload_ir.Error, match="deep"):
        kernel(-1)


def holding(attribute):
    return f'"my.op"() {{held = {attribute}}} : () -> ()'


def aliases(count, value):
    """Each alias is `value`, in which `@` is the one before."""
    lines = [f"#a{i + 1} = {value.replace('@', f'#a{i}')}" for i in range(count)]
    return "\n".join(["#a0 = 1", *lines, holding(f"#a{count}")])


NESTS = {
    "regions": lambda n: '"my.op"() ({' * n + "}) : () -> ()" * n,
    "modules": lambda n: "module {" * n + "}" * n,
    "lists": lambda n: holding("[" * n + "]" * n),
    "dictionaries": lambda n: holding("{a = " * n + "1" + "}" * n),
    "tuples": lambda n: holding("tuple<" * n + ">" * n),
    "functions": lambda n: holding("(" * n + "i1" + ") -> i1" * n),
    "encodings": lambda n: holding("tensor<f32, " * n + "1" + ">" * n),
    "elements": lambda n: holding(f"dense<{'[' * n}1{']' * n}> : tensor<{'1x' * n}i32>"),
    "aliases": lambda n: aliases(n, "[@]"),
}


@pytest.mark.parametrize("kind", NESTS)
def test_whatever_nests_within_the_limit_is_printed(kind):
    for depth in range(MAX_NESTING, 200, -10):
        try:
            module = payload_ir.parse(NESTS[kind](depth))
        except payload_ir.Error:
            continue
        assert str(payload_ir.parse(str(module))) == str(module)
        return
    pytest.fail("200 levels are refused")


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_past_the_limit_is_refused(kind):
    with pytest.raises(payload_ir.Error, match=f"more than {MAX_NESTING} levels"):
        payload_ir.parse(NESTS[kind](20_000))


@pytest.mark.parametrize("value", ["[@, @, @, @]", "#my.list<@, @, @, @>"])
def test_aliases_cannot_multiply_without_end(value):
    with pytest.raises(payload_ir.Error, match="aliases of this file stand for more than"):
        payload_ir.parse(aliases(40, value))


@pytest.mark.parametrize("result", ["d0 + " * 5000 + "1", "(" * 5000 + "d0" + ")" * 5000, "-" * 5000 + "d0"], ids=len)
def test_a_long_affine_expression_is_refused(result):
    with pytest.raises(payload_ir.Error, match=f"more than {MAX_AFFINE_TERMS} terms"):
        payload_ir.parse(holding(f"affine_map<(d0) -> ({result})>"))


@pytest.mark.parametrize(
    "text",
    [
        holding('#my.text<"' + '\\"' * 500_000),
        """func.func @main(%n: i32) {
          "cf.switch"(%n)[^end] {case_values = dense<1> : vector<1000000000000xi32>, case_operand_segments = array<i32>,
                                 operandSegmentSizes = array<i32: 1, 0, 0>} : (i32) -> ()
        ^end: return }""",
    ],
    ids=["a string of quotes", "a splat of cases"],
)
def test_a_small_file_takes_little_work(text):
    with pytest.raises(payload_ir.Error, match=r"never closed|a block for each case"):
        payload_ir.parse(text)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.mlir"
    with path.open("wb") as file:
        file.truncate(MAX_PAYLOAD_BYTES + 1)  # a hole, which takes no disk
    with pytest.raises(payload_ir.Error, match=r"huge.mlir:1:1: .* larger than the limit"):
        payload_ir.load(path)


def test_a_pipe_is_read_up_to_the_limit():
    def piped(text):
        output, input = os.pipe()
        with open(output, "rb"), open(input, "w") as writer:
            writer.write(text)
            writer.close()
            return read_source(f"/dev/fd/{output}", 10).text

    assert piped("x" * 10) == "x" * 10
    with pytest.raises(payload_ir.Error, match="larger than the limit of 10 bytes"):
        piped("x" * 11)


def allocating(size):
    return f"""
    func.func @main(%n: index, %i: index, %x: i8) -> i8 {{
      %m = memref.alloc({"%n" * (size == "?")}) : memref<{size}xi8>
      memref.store %x, %m[%i] : memref<{size}xi8>
      %c0 = arith.constant 0 : index
      %r = memref.load %m[%c0] : memref<{size}xi8>
      return %r : i8
    }}"""


@ENGINES
@pytest.mark.parametrize("size", ["?", MAX_RUN_BYTES + 1, 1 << 62])
def test_a_buffer_past_the_limit_is_refused(engine, size):
    with pytest.raises(payload_ir.Error, match=r"<payload>:3:\d+: .* limit"):
        engine(payload_ir.parse(allocating(size)))(MAX_RUN_BYTES + 1, 0, 1)


OUTER_PRODUCT = """
func.func @main(%x: tensor<?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%n, %n) : tensor<?x?xf32>
  %r = linalg.broadcast ins(%x : tensor<?xf32>) outs(%empty : tensor<?x?xf32>) dimensions = [0]
  return %r : tensor<?x?xf32>
}"""


@ENGINES
def test_a_tensor_past_the_limit_is_refused(engine):
    kernel = engine(payload_ir.parse(OUTER_PRODUCT))
    with pytest.raises(payload_ir.Error, match="limit"):
        kernel(np.zeros(1 << 16, np.float32))
    assert kernel(np.ones(2, np.float32)).tolist() == [[1, 1], [1, 1]]


@ENGINES
@pytest.mark.parametrize(
    ("op", "type"),
    [
        ("arith.constant dense<1.0>", "tensor<1000000x1000000xf32>"),
        ("tensor.splat %x", "tensor<1000000x1000000xf32>"),
        ("tensor.empty()", "tensor<1000000x1000000xf32>"),
        ("vector.broadcast %x : f32 to", "vector<1000000x1000000xf32>"),
    ],
)
def test_a_result_past_the_limit_is_refused(engine, op, type):
    text = f"func.func @main(%x: f32) -> {type} {{ %r = {op} {':' * (':' not in op)} {type} return %r : {type} }}"
    with pytest.raises(payload_ir.Error, match="limit"):
        engine(payload_ir.parse(text))(1.0)
