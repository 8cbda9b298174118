import pytest

from tests.support.cleaning import canonical, outline

SOURCE = "%v = vector.transfer_read %t[%c0, %c0, %c0], %y : T2x3x4, V2x3x4\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("shape_cast %v : V2x3x4 to V24", "shape_cast %u : V24 to V6x4", "shape_cast"),
        ("broadcast %v : V2x3x4 to V1x2x3x4", "broadcast %u : V1x2x3x4 to V2x2x3x4", "broadcast"),
        ("transpose %v, [1, 0, 2] : V2x3x4 to V3x2x4", "transpose %u, [0, 2, 1] : V3x2x4 to V3x4x2", "transpose"),
    ],
)
def test_two_movements_become_one(first, second, expected):
    body = f"{SOURCE}%u = vector.{first}\n%r = vector.{second}\nreturn %r : {second.split()[-1]}"
    assert outline(canonical(body, "%t: T2x3x4")) == f"transfer_read {expected}"


def test_positions_join():
    body = f"{SOURCE}%u = vector.extract %v[%n, 2] : V4 from V2x3x4\n%r = vector.extract %u[%a] : f32 from V4\nreturn %r : f32"
    assert outline(canonical(body, "%t: T2x3x4", n=1)).count("extract") == 1


@pytest.mark.parametrize(
    ("movement", "type", "expected"),
    [("extract %u[1, 2] : f32 from V2x4", "f32", ""), ("transpose %u, [1, 0] : V2x4 to V4x2", "V4x2", "broadcast")],
)
def test_equal_lanes_are_not_moved(movement, type, expected):
    assert (
        outline(canonical(f"%u = vector.broadcast %x : f32 to V2x4\n%r = vector.{movement}\nreturn %r : {type}"))
        == expected
    )
