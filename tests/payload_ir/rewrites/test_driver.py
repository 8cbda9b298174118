import payload_ir
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.driver import Patterns, apply_patterns
from tests.support.cleaning import body_text, checked, lines, main, outline


def test_what_a_pattern_creates_is_visited_too():
    patterns, module = Patterns(), payload_ir.parse(main("%r = math.sin %x : f32\nreturn %r : f32"))
    for old, new in (("math.cos", "math.exp"), ("math.sin", "math.cos")):
        patterns.on(old)(lambda rewriter, op, new=new: rewriter.value(new, op.operands, op.result.type))
    apply_patterns(Rewriter(), module, patterns)
    assert body_text(module) == ["%r = math.exp %x : f32", "return %r : f32"]


def test_patterns_that_undo_each_other_end():
    patterns, module = Patterns(), payload_ir.parse(main("%r = arith.addf %x, %y : f32\nreturn %r : f32"))
    patterns.on("arith.addf")(lambda rewriter, op: rewriter.set_operands(op, op.operands[::-1]))
    apply_patterns(Rewriter(), module, patterns)
    assert outline(module) == "addf"


def test_each_constant_is_kept_once_at_the_top():
    payload = main("""scf.if %p {
      %one = arith.constant 1 : index
      memref.store %x, %m[%one] : M8
    }
    %again = arith.constant 1 : index
    return %again : index""")
    assert body_text(checked(payload, "canonicalize()")) == lines("""
    %one = arith.constant 1 : index
    scf.if %p {
      memref.store %x, %m[%one] : M8
    }
    return %one : index""")


def test_a_constant_stays_inside_an_unknown_op_which_may_be_isolated():
    module = payload_ir.parse(
        main(
            '"test.box"() ({ %one = arith.constant 1 : index\n"test.use"(%one) : (index) -> () }) : () -> ()\nreturn %c1 : index'
        )
    )
    apply_patterns(Rewriter(), module, Patterns())
    assert str(module).count("arith.constant") == 2
