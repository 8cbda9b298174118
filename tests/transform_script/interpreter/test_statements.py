import numpy as np
import pytest

import payload_ir
import transform_script
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, count, refusal, scheduled
from transform_script.interpreter.statements import MAX_CALL_DEPTH, Interpreter

START = 'm = match("linalg.matmul"); f = match("linalg.fill")\n'


def value_of(text):
    interpreter = Interpreter(payload_ir.parse(PAYLOAD))
    interpreter.run(transform_script.parse(START + text).body)
    return interpreter.scope["x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = [1 + 2 * 3, 7 / 2, -7 / 2, -7 % 3, 8 - 2 - 1]", [7, 3, -4, 2, 5]),
        ("x = [1 < 2, not true or 2 >= 2, true and false, true == 1]", [True, True, False, False]),
        ("x = false and 1 / 0 == 1", False),
        ("x = 1 / 0 if false else 2", 2),
        ("x = ([1, 2] + [3])[1:] + [[4, 5][-1]]", [2, 3, 5]),
        ("x = [min(1, 2), max(1, 2), len(m + f + m), extent(m, 2)]", [1, 2, 2, 8]),
        ("x = range(0, 0) + range(1, 6, 2)", [1, 3, 5]),
        ("x = permutations([0, 1])", [[0, 1], [1, 0]]),
        ("same = m; x = [same == m, m != f, producer(m, 2) == f, m[1:] == []]", [True] * 4),
        ("x = 0; for n in [1, 2, 3] { x = x * 10 + n }", 123),
        ("x = []; for op in f + m { x = x + [extent(op, 0)] }", [12, 12]),
        ("x = 1; repeat 3 { x = x * 2 }; repeat 0 { x = 0 }", 8),
        ("def g(a, b=a + 1) { return a, b }\nx = g(1) + g(b=5, a=4)", [1, 2, 4, 5]),
        ("x = 1; def g() { x = 2 }\ng()", 1),
        ("def g() { return n }\nn = 3; x = g()", 3),
        ("def g() { for n in [1, 2] { first_of { return n } or {} } }\nx = g()", 1),
        ("def g(n) { return n * g(n - 1) if n > 0 else 1 }\nx = g(5)", 120),
        ("def len(a) { return 7 }\nx = len(m)", 7),
        ("choose { x = 1 } or { x = 2 }\noptional { x = x * 10 }\nany_order { x = x + 1; x = x * 2 }", 22),
        ("x = 1; first_of { x = 2; require false } or { x = x + 10 } or { x = 0 }", 11),
        ("first_of { y = m[5] } or {}\nfirst_of { x = y } or { x = 3 }", 3),
        ("first_of { unroll(tile(m, [4]), 0); x = 1 } or { x = 2 }", 2),
    ],
)
def test_values(text, expected):
    assert value_of(text) == expected


@pytest.mark.parametrize("rows", [[3], (3,), np.array([3]), [np.int64(3)]], ids=repr)
def test_a_param_is_set_from_python(rows):
    module, schedule = payload_ir.parse(PAYLOAD), transform_script.parse(START + "param rows = [4]; tile(m, rows)")
    assert "tensor<3x16xf32>" in str(transform_script.apply(module, schedule, {"rows": rows}))
    assert "tensor<4x16xf32>" in str(transform_script.apply(module, schedule))


@pytest.mark.parametrize(
    ("params", "message"),
    [({"row": 1}, "did you mean `rows`"), ({"rows": None}, "^<schedule>:1:1: .*must be a number")],
)
def test_params_that_are_refused(params, message):
    with pytest.raises(payload_ir.Error, match=message):
        transform_script.apply(payload_ir.parse(PAYLOAD), transform_script.parse("param rows = 4"), params)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("param n = 9; require n * 2 < 9", "`n * 2 < 9` does not hold"),
        ("param n = 9; require n * 2 < 9", "`n` is 9"),
        ("x = 1 / 0", "divides by zero"),
        ("x = 4611686018427387904 * 2", "does not fit in 64 bits"),
        ("x = m[1]", "there is no item 1"),
        ("a, b = m", "2 names for 1 items"),
        ("repeat -1 {}", "`repeat` needs an integer, 0 or more"),
        ("tile(m, [-1])", "`sizes` of `tile` must be"),
        ("tile(m, m)", "`linalg.matmul` does not give one `index`"),
        ("tile(m, [[1, 2]])", "a size holds 2 items for 1 ops"),
        ('tile(m, [4], parallel=true, mapping="[] 1")', "is not an MLIR attribute"),
        ("unroll(m, 2)", "`m` holds `linalg.matmul`"),
        ("fuse_producer(f, into=tile(m, [4, 4]))", "holds 2"),
        ("first_of { x = m[1] } or { require false }", "every branch of this `first_of` is refused"),
    ],
)
def test_a_refusal_lets_first_of_go_on(text, message):
    assert message in refusal(PAYLOAD, START + text)
    assert value_of(f"first_of {{ {text}; x = 1 }} or {{ x = 2 }}") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vectorise(m)", "did you mean `vectorize`"),
        ("cse(mm)", "`mm` is not defined"),
        ("tile(m, size=[4])", "did you mean `sizes`"),
        ("tile(m)", "needs `sizes`"),
        ("tile(m, [4], sizes=[4])", "twice"),
        ("len(m, m)", "too many arguments"),
        ("tile(m, 4)", "but it is 4"),
        ("tile(4, [4])", "must be ops"),
        ("x = cse()", "gives nothing"),
        ("require 1", "expected true or false"),
        ("for n in 3 {}", "expected a handle or a list"),
        ("repeat m {}", "`repeat` needs an integer"),
        ("x = m * 2", "`*` needs integers"),
        ("x = m + 1", "cannot join a handle and 1"),
        ("return 1", "outside any `def`"),
        ("repeat 1000000 {}", "limit of 100,000 statements"),
        ("def g() { g() }\ng()", f"calls nest more than {MAX_CALL_DEPTH} deep"),
        ("def g() {" + "first_of {" * 90 + "g()" + "}" * 91 + "g()", "with its calls, this nests more than"),
        ("def g() { return " + "len([" * 45 + "g()" + "])" * 45 + "}\ng()", "with its calls, this nests more than"),
        ("x = [1]; repeat 20 { x = x + x }", "limit of 100,000 items"),
        ("x = range(0, 1000000)", "limit of 100,000 items"),
        ("x = []; repeat 5000 { x = [x] }", "this list nests more than"),
    ],
    ids=lambda value: value[:30],
)
def test_first_of_does_not_hide_a_fault_of_the_schedule(text, message):
    assert message in refusal(PAYLOAD, f"{START}first_of {{ {text} }} or {{}}")


def test_a_refused_branch_leaves_no_trace():
    kept = "loops = tile(m, [4]); fuse_producer(f, into=loops)"
    undone = "first_of { tile(m, [2, 2]); vectorize(); bufferize(); require false } or {}\n"
    assert str(check(PAYLOAD, START + undone + kept)) == str(scheduled(PAYLOAD, START + kept))


def test_a_step_that_is_refused_half_way_changes_nothing():
    interpreter = Interpreter(payload_ir.parse(PAYLOAD))
    interpreter.run(transform_script.parse(START).body)
    before = str(interpreter.module), interpreter.handles()
    with pytest.raises(payload_ir.Error, match="cannot apply `tile`"):
        interpreter.run(transform_script.parse('tile(m + match("func.return"), [4])').body)
    assert (str(interpreter.module), interpreter.handles()) == before


def test_apply_leaves_its_module_alone():
    module = payload_ir.parse(PAYLOAD)
    before = str(module)
    assert count(scheduled(module, START + "tile(m, [4, 4])"), "scf.for") == 2
    assert str(module) == str(transform_script.apply(module, None)) == before
