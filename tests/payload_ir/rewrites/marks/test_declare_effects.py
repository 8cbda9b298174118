import pytest

from tests.support.cleaning import body_text, is_left_alone, lines, main, outline
from tests.support.scheduling import count, refusal, scheduled

STORE = "memref.store %x, %m[%c0] : M8"


def declared(effects, step):
    return f'declare_op("test.any_cond", effects="{effects}")\n{step}'


def twice(first="({})", second="({})", between=""):
    return main(
        f'%u = "test.any_cond"() {first} : () -> i32\n{between}\n%v = "test.any_cond"() {second} : () -> i32\nreturn %u, %v : i32, i32'
    )


def in_a_loop(upper, more=""):
    return main(f"""%zero = arith.constant 0 : i32
    %r = scf.for %i = %c0 to {upper} step %c1 iter_args(%s = %zero) -> i32 {{
      %v = "test.any_cond"() : () -> i32
      {more}
      scf.yield %v : i32
    }}
    return %r : i32""")


@pytest.mark.parametrize("step", ["cse()", "dce()", "licm()"])
@pytest.mark.parametrize(
    "payload", [twice(), in_a_loop("%c4"), main('%v = "test.any_cond"() : () -> i32')], ids=["twice", "loop", "unused"]
)
def test_an_unknown_op_is_left_alone(payload, step):
    assert is_left_alone(payload, step)


def test_two_with_an_empty_region_become_one():
    assert body_text(scheduled(twice(), declared("none", "cse()"))) == lines("""
    %u = "test.any_cond"() ({
    }) : () -> i32
    return %u, %u : i32, i32""")


def region(value):
    return f'{{ ^bb0(%first: i32, %second: i32): "test.yield"(%{value}) : (i32) -> () }}'


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("({}, {})", "({}, {})", 1),
        (f"({{}}, {region('first')})", f"({{}}, {region('first')})", 1),
        (f"({{}}, {region('first')})", f"({region('first')}, {{}})", 2),
        (f"({region('first')})", f"({region('second')})", 2),
        ("({})", "({}, {})", 2),
        ("<{kind = 1}>", "<{kind = 2}>", 2),
        (*[f'({{ {STORE} "test.yield"() : () -> () }})'] * 2, 2),
    ],
)
def test_regions_and_properties_count(first, second, left):
    assert count(scheduled(twice(first, second), declared("none", "cse()")), "test.any_cond") == left


@pytest.mark.parametrize(("effects", "between", "left"), [("none", STORE, 1), ("read", "", 1), ("read", STORE, 2)])
def test_a_reader_does_not_merge_across_a_write(effects, between, left):
    assert count(scheduled(twice(between=between), declared(effects, "cse()")), "test.any_cond") == left


@pytest.mark.parametrize("effects", ["none", "read"])
def test_dce_honours_it(effects):
    assert outline(scheduled(main('%v = "test.any_cond"() : () -> i32'), declared(effects, "dce()"))) == ""


@pytest.mark.parametrize(
    ("effects", "upper", "more", "moves"),
    [("none", "%n", STORE, True), ("read", "%c4", "", True), ("read", "%n", "", False), ("read", "%c4", STORE, False)],
)
def test_licm_honours_it(effects, upper, more, moves):
    assert outline(scheduled(in_a_loop(upper, more), declared(effects, "licm()"))).startswith("any_cond") == moves


def test_copies_keep_the_declaration():
    schedule = declared("none", 'unroll(match("scf.for"), factor=2)\ncse()')
    assert count(scheduled(in_a_loop("%c4"), schedule), "test.any_cond") == 1


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ('declare_op("func.return", effects="none")', "are known already"),
        ('declare_op("test.any_cnod", effects="none")', "test.any_cond"),
        (declared("write", ""), "read"),
    ],
)
def test_refusals(schedule, message):
    assert message in refusal(twice(), schedule)
