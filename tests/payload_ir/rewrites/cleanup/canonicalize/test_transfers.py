import pytest

from tests.support.cleaning import canonical, outline

ARGUMENTS = "%t: T8, %s: T8"
SOURCE = "%v = vector.transfer_read %s[%c0], %y {in_bounds = [true]} : T8, V4\n"


def write(name, base, at):
    return f"{name} = vector.transfer_write %v, {base}[{at}] : V4, T8\n"


def read(at, type="V4"):
    return f"%r = vector.transfer_read %w[{at}], %x : T8, {type}\nreturn %r : {type}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (write("%w", "%t", "%c2") + read("%c2"), ""),
        (write("%w", "%t", "%c2") + read("%c3", "V2"), "extract_strided_slice"),
        (write("%u", "%t", "%c0") + write("%w", "%u", "%c4") + read("%c0"), ""),
        (write("%w", "%t", "%c2") + read("%c3"), "transfer_write transfer_read"),
        (
            write("%u", "%t", "%c0") + write("%w", "%u", "%a") + read("%c0"),
            "transfer_write transfer_write transfer_read",
        ),
        (write("%w", "%t", "%c2") + "%r = tensor.extract %w[%c3] : T8\nreturn %r : f32", "extract"),
        (write("%u", "%t", "%a") + write("%w", "%u", "%a") + "return %w : T8", "cmpi assert transfer_write"),
    ],
)
def test_what_was_written_is_passed_on(body, expected):
    assert outline(canonical(SOURCE + body, ARGUMENTS)) == f"transfer_read {expected}".strip()


def test_lanes_past_the_end_still_get_the_padding():
    assert "transfer_write" not in outline(canonical(SOURCE + write("%w", "%t", "%b") + read("%b"), ARGUMENTS, b=6))


def test_a_read_of_a_fill_is_a_broadcast():
    assert (
        outline(canonical("%w = linalg.fill ins(%y : f32) outs(%t : T8) -> T8\n" + read("%c2"), ARGUMENTS))
        == "broadcast"
    )


def test_a_broadcast_read_takes_the_order_of_its_transpose():
    body = """%v = vector.transfer_read %t[%c0], %x {in_bounds = [true, true], permutation_map = affine_map<(d) -> (0, d)>} : T8, V2x4
    %r = vector.transpose %v, [1, 0] : V2x4 to V4x2
    return %r : V4x2"""
    assert outline(canonical(body, ARGUMENTS)) == "transfer_read"
