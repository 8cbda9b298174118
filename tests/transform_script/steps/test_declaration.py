"""Steps as the author of a plugin writes them."""

import pytest

import payload_ir
import transform_script
from payload_ir import Operation
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, count, refusal
from transform_script import plugin
from transform_script.steps import all_steps
from transform_script.steps.declaration import Step


@pytest.fixture
def declare(monkeypatch):
    return lambda function: monkeypatch.setitem(all_steps(), function.__name__, Step(function.__name__, function, ""))


def test_a_step_calls_others(declare):
    def block(steps: plugin.Steps, target: plugin.Op, factor: plugin.Count) -> Operation:
        held = steps.run("tile", target, [2, 8], order=None)
        steps.run("unroll", held[-1:], factor=factor)
        return held[0]

    declare(block)
    start = 'm = match("linalg.matmul")\n'
    assert count(check(PAYLOAD, start + "rows = block(m, 2); require len(m) == 2 and len(rows) == 1"), "scf.for") == 1
    assert refusal(PAYLOAD, start + "block(m, 0)").startswith("<schedule>:2:1: error: `factor` of `unroll` must be")
    assert count(check(PAYLOAD, start + "first_of { block(m, 0) } or {}"), "scf.for") == 0


def test_a_step_edits_through_the_rewriter(declare):
    def renew(rewriter: plugin.Rewriter, target: plugin.Op) -> None:
        value = {"value": plugin.parse_attribute("0.0 : f32"), "new": plugin.parse_attribute("unit")}
        with rewriter.before(target):
            rewriter.replace(target, rewriter.create("arith.constant", [], [plugin.parse_type("f32")], value))

    declare(renew)
    after = check(PAYLOAD, 'zero = match("arith.constant"); renew(zero); require zero == match(attribute="new")')
    assert count(after, "arith.constant") == 1


@pytest.mark.parametrize("text", ["", "f33x", "f32 f32"])
def test_text_that_is_no_type(text):
    with pytest.raises(payload_ir.Error, match="is not an MLIR type"):
        plugin.parse_type(text)


def test_a_name_that_is_taken():
    with pytest.raises(ValueError, match="already a step called `tile`"):
        transform_script.step(name="tile")(lambda: None)


def test_a_parameter_without_a_kind():
    with pytest.raises(TypeError, match="`size` of the step `mine` needs an annotation"):
        _ = Step("mine", lambda size: None, "").parameters
