import pytest

from tests.support.cleaning import canonical, checked, computed, main, outline


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%u = affine.apply affine_map<(d) -> (d + 1)>(%a)\n%r = affine.apply affine_map<(d) -> (d * 2)>(%u)", "apply"),
        ("%r = affine.apply affine_map<(d, e) -> (d + e - 4)>(%a, %c4)", ""),
        ("%r = affine.min affine_map<(d) -> (d, d + 1)>(%a)", ""),
        ("%r = affine.max affine_map<(d) -> (d, d + 1)>(%a)", "apply"),
        ("%u = affine.min affine_map<(d) -> (d, 4)>(%a)\n%r = affine.min affine_map<(d, e) -> (d, e)>(%u, %b)", "min"),
        (
            "%u = affine.max affine_map<(d) -> (d, 4)>(%a)\n%r = affine.min affine_map<(d, e) -> (d, e)>(%u, %b)",
            "max min",
        ),
    ],
)
def test_maps_compose_and_simplify(body, expected):
    body = "%small = memref.dim %any, %c0 : M?\n" + body.replace("%a", "%small")  # a size cannot wrap
    assert outline(canonical(body + "\nreturn %r : index", "%any: M?")) == f"dim {expected}".strip()


@pytest.mark.parametrize(("step", "expected"), [(4, "for{store}"), (3, "for{min store}")])
def test_the_size_of_a_tile_that_divides_is_constant(step, expected):
    size = f"%size = affine.min affine_map<(d) -> ({step}, 8 - d)>(%i)"
    assert (
        outline(canonical(f"scf.for %i = %c0 to %c8 step %c{step} {{ {size}\nmemref.store %x, %m[%size] : M8 }}"))
        == expected
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("tensor.empty(%c5) : T?", []),
        ("linalg.exp ins(%t : T?) outs(%t : T?) -> T?", ["%r = tensor.dim %t, 0 : tensor<?xf32>"]),
    ],
)
def test_a_size_is_asked_where_it_comes_from(source, expected):
    assert computed(canonical(f"%u = {source}\n%r = tensor.dim %u, %c0 : T?\nreturn %r : index", "%t: T?")) == expected


def test_a_long_chain_of_divisions_gives_maps_of_bounded_size():
    links = (f"%v{n + 1} = affine.apply affine_map<(d)[s] -> (d floordiv 2 + s)>(%v{n})[%b]" for n in range(150))
    last = "%at = arith.andi %v150, %c7 : index\nmemref.store %x, %m[%at] : M8"
    module = checked(main("\n".join(["%v0 = arith.maxsi %a, %n : index", *links, last])), "canonicalize()")
    assert 1 < max(line.count("floordiv") for line in str(module).splitlines()) < 32
