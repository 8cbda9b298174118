import numpy as np
import pytest

from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.bufferize import bufferize
from payload_ir.support.errors import Refusal
from tests.support.bufferizing import Bufferized, payload
from tests.support.scheduling import check, count

CALLER = """func.func private @f(%t: T4) -> T4 { CONSTANTS
  BODY }
func.func @main(%x: T8) -> (T8, f32) { CONSTANTS
  %s = tensor.extract_slice %x[1] [4] [2] : T8 to T4
  %new = func.call @f(%s) : (T4) -> T4
  %old = tensor.extract READ[%c0] : T4
  %r = tensor.insert_slice %new into %x[1] [4] [2] : T4 into T8
  return %r, %old : T8, f32 }"""
WRITES, READS = "%u = tensor.insert %one into %t[%c0] : T4\nreturn %u : T4", "return %t : T4"


def caller(body, read):
    return CALLER.replace("BODY", body).replace("READ", read)


@pytest.mark.parametrize(
    ("body", "read", "work"), [(WRITES, "%new", (0, 0)), (READS, "%s", (0, 0)), (WRITES, "%s", (1, 2))]
)
def test_a_call_copies_only_what_the_callee_writes_and_the_caller_needs(body, read, work):
    assert Bufferized(caller(body, read)).work == work


def test_an_argument_is_strided_only_if_it_is_passed_a_slice():
    done = Bufferized(caller(WRITES, "%new"))
    assert "strided" in done.function("f")
    assert "strided" not in done.function("main")


def test_a_slice_is_copied_for_an_identity_layout():
    done = Bufferized(caller(WRITES, "%new"), layout="identity")
    assert "strided" not in done.function("f")
    assert done.work == (1, 2)


def test_results_that_alias_each_other():
    done = Bufferized("""func.func private @pair(%v: f32) -> (T4, T4) {
      %t = tensor.splat %v : T4
      return %t, %t : T4, T4 }
    func.func @main(%v: f32) -> (T4, f32) { CONSTANTS
      %p:2 = func.call @pair(%v) : (f32) -> (T4, T4)
      %changed = tensor.insert %one into %p#0[%c0] : T4
      %old = tensor.extract %p#1[%c0] : T4
      return %changed, %old : T4, f32 }""")
    assert done.work == (2, 1)


def test_a_returned_constant_is_not_written():
    done = Bufferized("""func.func private @table() -> T2 {
      %t = arith.constant dense<[2.0, 3.0]> : T2
      return %t : T2 }
    func.func @main() -> T2 { CONSTANTS
      %t = func.call @table() : () -> T2
      %changed = tensor.insert %one into %t[%c0] : T2
      return %changed : T2 }""")
    assert done.work == (1, 1)


@pytest.mark.parametrize(("second", "result"), [("T4", "memref<4xf32>"), ("T8", "memref<?xf32>")])
def test_casts_fold_into_the_result_type_if_all_returns_agree(second, result):
    done = Bufferized(f"""func.func @main(%a: T4, %b: {second}, %c: i1) -> T? {{
      cf.cond_br %c, ^first, ^second
    ^first:
      %x = tensor.cast %a : T4 to T?
      return %x : T?
    ^second:
      %y = tensor.cast %b : {second} to T?
      return %y : T? }}""")
    assert f"-> {result}" in done.function("main")


def test_argument_attributes_are_honoured_and_removed():
    done = Bufferized(
        """func.func @main(%a: T4 {bufferization.writable = false, mine = 1},
        %b: T4 {bufferization.buffer_layout = affine_map<(i)[s] -> (i + s)>}) -> (T4, T4) { CONSTANTS
      %x = tensor.insert %one into %a[%c0] : T4
      %y = tensor.insert %one into %b[%c0] : T4
      return %x, %y : T4, T4 }""",
        runs=False,
    )
    assert done.work == (1, 1)
    assert "bufferization." not in done.text
    assert "mine" in done.text
    assert done.module.body.first.body.arguments[1].type.layout is not None


@pytest.mark.parametrize(("attributes", "copies"), [("", 1), ('{bufferization.access = "read"}', 0)])
def test_an_external_function_may_write_unless_it_says_otherwise(attributes, copies):
    text = f"""func.func private @outside(T4 {attributes})
    func.func @main(%t: T4) -> T4 {{
      func.call @outside(%t) : (T4) -> ()
      return %t : T4 }}"""
    assert Bufferized(text, runs=False).work == (copies, copies)


def test_recursion():
    done = Bufferized("""func.func private @count(%t: T4, %n: index) -> T4 { CONSTANTS
      %more = arith.cmpi ugt, %n, %c0 : index
      %r = scf.if %more -> T4 {
        %m = arith.subi %n, %c1 : index
        %u = tensor.insert %one into %t[%m] : T4
        %v = func.call @count(%u, %m) : (T4, index) -> T4
        scf.yield %v : T4
      } else { scf.yield %t : T4 }
      return %r : T4 }
    func.func @main(%t: T4) -> (T4, T4) { CONSTANTS
      %r = func.call @count(%t, %c3) : (T4, index) -> T4
      return %r, %t : T4, T4 }""")
    assert done.work == (1, 1)


def test_a_thousand_functions_pass_one_buffer_down():
    functions = [f"func.func private @f0(%t: T4) -> T4 {{ CONSTANTS\n{WRITES} }}"]
    for n in range(1, 1000):
        functions.append(f"func.func @f{n}(%t: T4) -> T4 {{ %r = call @f{n - 1}(%t) : (T4) -> T4 return %r : T4 }}")
    assert Bufferized("\n".join(reversed(functions)), runs=False).work == (0, 0)


def test_one_function_keeps_its_signature_for_callers_outside():
    module = payload(caller(WRITES, "%new"))
    bufferize(Rewriter(), module.body.first)
    assert "@f(%t: tensor<4xf32>) -> tensor<4xf32>" in str(module).replace("%arg0", "%t")
    assert "tensor" not in Bufferized(str(module)).text


def test_a_missing_callee_is_named():
    module = payload(caller(WRITES, "%new"))
    call = next(op for op in module.walk() if op.name == "func.call")
    Rewriter().set_attribute(call, "callee", SymbolRefAttr("gone"))
    with pytest.raises(Refusal, match="no function `@gone`"):
        bufferize(Rewriter(), module)


UNKNOWN = """func.func @main(%t: T4) -> T4 { CONSTANTS
  %u = "my.op"(%t) : (T4) -> T4
  %v = tensor.insert %one into %u[%c0] : T4
  return %v : T4 }"""


def test_an_unknown_op_is_refused_unless_allowed():
    with pytest.raises(Refusal, match=r"`my\.op` works on tensors"):
        Bufferized(UNKNOWN)
    done = Bufferized(UNKNOWN, runs=False, allow_unknown_ops=True)
    assert (done.counts["bufferization.to_tensor"], done.counts["bufferization.to_buffer"], *done.work) == (1, 1, 1, 1)


def test_only_functions_and_modules_are_targets():
    with pytest.raises(Refusal, match="not a function or a module"):
        bufferize(Rewriter(), payload(UNKNOWN).body.first.body.first)


def test_a_copy_of_unknown_rank_is_refused():
    with pytest.raises(Refusal, match="unknown rank"):
        Bufferized("""func.func private @outside(tensor<*xf32>)
        func.func @main(%t: tensor<*xf32>) -> tensor<*xf32> {
          func.call @outside(%t) : (tensor<*xf32>) -> ()
          return %t : tensor<*xf32> }""")


def test_a_layout_that_no_new_buffer_has_is_refused():
    with pytest.raises(Refusal, match="no new buffer is laid out so"):
        Bufferized("""func.func private @outside(T4 {bufferization.buffer_layout = affine_map<(i) -> (i + 5)>})
        func.func @main(%t: T4) {
          func.call @outside(%t) : (T4) -> ()
          return }""")


@pytest.mark.parametrize("target", ['match("func.func")', 'match(["func.func", "builtin.module"])'])
def test_functions_that_are_targets_together_pass_each_other_buffers(target):
    after = check(payload(caller(WRITES, "%s")), f"bufferize({target})")
    assert "tensor<" not in str(after)
    assert count(after, "func.call") == 1


def test_a_view_of_an_empty_buffer_has_the_strides_that_mlir_infers():
    text = """func.func @main(%x: tensor<7x0xf32>, %j: index) -> tensor<2x0xf32> {
      %s = tensor.extract_slice %x[1, %j] [2, 0] [1, 1] : tensor<7x0xf32> to tensor<2x0xf32>
      return %s : tensor<2x0xf32>
    }"""
    assert "strided<[?, 1], offset: ?>" in str(check(text, "bufferize()", np.zeros((7, 0), np.float32), 0))
