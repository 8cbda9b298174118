import pytest

import payload_ir
import transform_script
from tests.support.models import stack
from transform_script.interpreter.statements import Interpreter

MODEL = stack(["dense", "norm", "wide", "dense"])


def found(expression, before=""):
    """Each op's layer and name."""
    interpreter = Interpreter(payload_ir.parse(MODEL))
    interpreter.run(transform_script.parse(f"{before}\nx = {expression}").body)
    return [f"{op.location.layer[6:7]}{op.name.partition('.')[2]}" for op in interpreter.handles()["x"]]


@pytest.mark.parametrize(
    ("expression", "ops"),
    [
        ('match(kind="contraction")', "0matmul 2matmul 2matmul 3matmul"),
        ('match(kind=["reduction", "elementwise"], source="block.1")', "1reduce 1generic"),
        ('match(kind="structured", rank=1)', "1fill"),
        ("match(sizes=[-1, 32, 48])", "2matmul"),
        ('match("tensor.empty", sizes=[12])', "empty"),
        ('match("linalg.tanh", element=f32, source="*.dense")', "0tanh 3tanh"),
        ('match("linalg.tanh", source=["block.[01].*", "block.3.dense"])', "0tanh 3tanh"),
        ("match(element=i8, allow_empty=true)", ""),
        ('select(match("linalg.matmul"), sizes=[12, 32, 32], source="block.3")', "3matmul"),
        ('match_chains(["contraction", "elementwise"], sizes=[12, 32, 32])[1]', "3matmul 3tanh"),
        ('match_chains(["contraction", "other", "reduction"])[0]', "0matmul 1reduce"),
        ('match_chains("contraction", skip=match(source="block.[02]"))[0]', "3matmul"),
        ('match_chains(["contraction", "elementwise", "contraction"])[0]', "2matmul 2tanh 3matmul"),
    ],
)
def test_what_is_found(expression, ops):
    assert found(expression) == ops.split()


def test_a_source_outlives_rewrites():
    before = 'fuse_elementwise(); tile(match(kind="contraction"), sizes=[4]); generalize(match(kind="contraction"))'
    assert found('match(["scf.for", "linalg.generic"], kind=["loop", "contraction"], source="block.3")', before) == [
        "3for",
        "3generic",
    ]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ('match(kind="contraction", sizes=[1, 2, 3])', r"they have \[12, 32, 32\], \[12, 48, 32\]"),
        ('match("linalg.matmul", source="blok.*")', "they have block.0.dense, block.2.wide"),
        ('match(kind="product")', 'must be one of "contraction"'),
        ('match_chains(["pooling"])', "no such chain of pooling"),
        ('match_chains(["reduction", "elementwise"], sizes=[1])', r"have the sizes \[12, 32\]"),
        ('match_chains(["copy", "other"])', "cannot end in"),
    ],
)
def test_finding_nothing_says_what_there_is(expression, message):
    with pytest.raises(payload_ir.Error, match=message):
        found(expression)
