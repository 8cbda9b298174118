import pytest

import payload_ir
from payload_ir import analysis
from payload_ir.core.definition import DEFINITIONS, Edge, OpDefinition
from payload_ir.core.ir import Operation, Region
from tests.support.cleaning import main, ops

IF = "%r = scf.if %p -> index { scf.yield %a : index } else { scf.yield %b : index }"
SWITCH = """%r = scf.index_switch %n -> index
  case 1 { scf.yield %a : index } case 2 { scf.yield %b : index } default { scf.yield %a : index }"""
EXECUTE = """%r = scf.execute_region -> index {
  cf.cond_br %p, ^left, ^right
  ^left: scf.yield %a : index
  ^right: scf.yield %b : index
}"""
FOR = "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %a) -> index { scf.yield %b : index }"
WHILE = """%r = scf.while (%s = %a) : (index) -> index { scf.condition(%p) %s : index }
  do { ^bb0(%t: index): scf.yield %b : index }"""
FORALL = (
    "%e = tensor.empty() : T8\n%r = scf.forall (%i) in (%n) shared_outs(%s = %e) -> T8 { scf.forall.in_parallel {} }"
)


def region_op(text):
    return next(op for op in ops(payload_ir.parse(main(text)), "func.func")[0].body if op.regions)


def names(values):
    return "".join(sorted(value.name for value in values))


@pytest.mark.parametrize(
    ("text", "reachable"),
    [
        (IF, []),
        (SWITCH, []),
        (EXECUTE, []),
        (FOR, [(0, 0)]),
        (FOR.replace("%n", "%c1"), []),
        (FORALL, [(0, 0)]),
        (WHILE, [(0, 0), (0, 1), (1, 0), (1, 1)]),
        (WHILE.replace("%p", "%false"), []),
    ],
)
def test_which_region_can_follow_which(text, reachable):
    op = region_op(text)
    regions = list(enumerate(op.regions))
    assert [(i, j) for i, a in regions for j, b in regions if analysis.is_region_reachable(a, b)] == reachable
    assert [analysis.is_repetitive(region) for region in op.regions] == [(i, i) in reachable for i, _ in regions]
    assert analysis.has_loop(op) == bool(reachable)


def declaring(count, pairs):
    """An op of a new kind, with these edges between its regions."""
    op = Operation("test.graph", regions=[Region() for _ in range(count)])
    edges = [Edge(*(None if end is None else op.regions[end] for end in pair), (), ()) for pair in pairs]
    op.definition = OpDefinition(name=op.name, flow=lambda op, prune=True: edges)
    return op


def test_two_branches_into_one_region_are_no_cycle():
    diamond = [(None, 0), (0, 1), (0, 2), (1, 3), (2, 3), (3, None)]
    assert not analysis.has_loop(declaring(4, diamond))
    assert analysis.has_loop(declaring(4, [*diamond, (3, 1)]))


def test_a_cycle_that_is_never_entered_is_no_loop():
    assert not analysis.has_loop(declaring(2, [(None, 0), (0, None), (1, 1)]))


@pytest.mark.parametrize("closed", [False, True])
def test_searches_do_not_recurse(closed):
    op = declaring(5000, [(None, 0), *((n, n + 1) for n in range(4999)), (4999, 4000 if closed else None)])
    assert analysis.is_region_reachable(op.regions[0], op.regions[-1])
    assert analysis.has_loop(op) == closed


def test_every_scf_op_with_regions_of_its_own_declares_its_edges():
    assert all(
        DEFINITIONS[f"scf.{name}"].flow for name in ("if", "for", "while", "index_switch", "execute_region", "forall")
    )


@pytest.mark.parametrize(
    ("body", "exclusive"),
    [
        ("scf.if %p { ONE } else { TWO }", True),
        ("scf.if %p { scf.for %i = %c0 to %n step %c1 { ONE } } else { scf.if %q { TWO } }", True),
        ("scf.for %i = %c0 to %n step %c1 { scf.if %p { ONE } else { TWO } }", True),
        ("scf.index_switch %n case 1 { ONE scf.yield } default { TWO scf.yield }", True),
        ("scf.if %p { ONE TWO }", False),
        ("ONE scf.if %p { TWO }", False),
        ("scf.if %p { ONE } scf.if %q { TWO }", False),
        ("scf.while : () -> () { ONE scf.condition(%p) } do { TWO scf.yield }", False),
        ('"test.unknown"() ({ ONE }, { TWO }) : () -> ()', False),
    ],
)
def test_mutual_exclusion(body, exclusive):
    module = payload_ir.parse(
        main(body.replace("ONE", '"test.one"() : () -> ()').replace("TWO", '"test.two"() : () -> ()'))
    )
    (one,), (two,) = ops(module, "test.one"), ops(module, "test.two")
    assert analysis.are_mutually_exclusive(one, two) == analysis.are_mutually_exclusive(two, one) == exclusive


@pytest.mark.parametrize(
    ("text", "forward", "backward"),
    [
        (IF, {"a": "r", "b": "r"}, {"r": "ab"}),
        (FOR, {"a": "rs", "b": "rs"}, {"s": "ab", "r": "ab"}),
        (WHILE, {"a": "s", "s": "rt", "b": "s"}, {"s": "ab", "r": "s", "t": "s"}),
        (FORALL, {}, {}),
    ],
)
def test_the_mapping_and_its_inverse(text, forward, backward):
    op = region_op(text)
    assert {use.value.name: names(inputs) for use, inputs in analysis.operands_to_inputs(op).items()} == forward
    assert {
        input.name: names(use.value for use in uses) for input, uses in analysis.inputs_to_operands(op).items()
    } == backward


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (IF, "ab"),
        (IF.replace("%p", "%true"), "a"),
        (SWITCH, "ab"),
        (SWITCH.replace("%n", "%c2"), "b"),
        (EXECUTE, "ab"),
        (FOR, "ab"),
        (FOR.replace("yield %b", "yield %s"), "a"),
        (FOR.replace("%n", "%c4"), "b"),
        (FOR.replace("%n", "%c0"), "a"),
        (WHILE, "ab"),
        (WHILE.replace("yield %b", "yield %t"), "a"),
        (FORALL, "r"),
    ],
)
def test_reachable_values(text, values):
    result = region_op(text).result
    assert (
        names(analysis.reachable_values(result))
        == names(analysis.reachable_values(result, limit=len(values)))
        == values
    )
    assert analysis.reachable_values(result, limit=len(values) - 1) is None


def test_arguments_and_plain_values():
    loop = region_op(FOR)
    counter, carried = loop.body.arguments
    assert names(analysis.reachable_values(carried)) == "ab"
    assert all(analysis.reachable_values(value) == {value} for value in (counter, *loop.operands))


@pytest.mark.parametrize(
    "text",
    [
        *(text.replace("yield %b : index", "yield %x : f32") for text in (IF, SWITCH, EXECUTE, FOR, WHILE)),
        WHILE.replace("(%p) %s : index", "(%p) %x : f32"),
        WHILE.replace("%t: index", "%t: f32"),
        IF.replace("%p", "%true").replace("yield %b : index", "yield %x : f32"),
    ],
)
def test_the_verifier_checks_types_along_every_edge(text):
    with pytest.raises(payload_ir.Error, match=r"(?s)f32.*index|index.*f32"):
        region_op(text)
