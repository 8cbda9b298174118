import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from payload_ir.core.affine import AffineMap, Binary, Dim, dim, flatten, unflatten

OPERATORS = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "ceildiv": lambda a, b: -(-a // b),
}
EXPRESSIONS = st.recursive(
    st.integers(-9, 9) | st.builds(Dim, st.integers(0, 1)),
    lambda inner: (
        st.builds(Binary, st.sampled_from("+*"), inner, inner)
        | st.builds(Binary, st.sampled_from(["floordiv", "ceildiv", "mod"]), inner, st.integers(1, 8))
    ),
    max_leaves=8,
)


def value_of(expression, point):
    if isinstance(expression, Binary):
        return OPERATORS[expression.kind](value_of(expression.left, point), value_of(expression.right, point))
    return point[expression.position] if isinstance(expression, Dim) else expression


@settings(derandomize=True, max_examples=300, deadline=None)
@given(EXPRESSIONS, st.tuples(st.integers(-30, 30), st.integers(-30, 30)))
def test_the_normal_form_keeps_the_value(expression, point):
    assert value_of(unflatten(flatten(expression)), point) == value_of(expression, point)
    assert AffineMap(2, 0, (expression,)).apply(point) == [value_of(expression, point)]


def test_whole_multiples_leave_a_division():
    assert (dim(0) * 8 + dim(1)) // 4 == dim(0) * 2 + dim(1) // 4
    assert (dim(0) * 8 + 5) % 4 == 1


def test_a_permutation_composed_with_its_inverse_is_the_identity():
    map = AffineMap.projection(3, [2, 0, 1])
    assert map.is_permutation and not map.is_identity
    assert map.inverse().compose(map).is_identity
