"""The transform ops that test payload ops. A test that fails is a refusal, which `first_of` goes on after."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.analysis.loop_roles import ContractionRoles, ConvolutionRoles
from payload_ir.core.attributes import ArrayAttr, StringAttr, SymbolRefAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.dialects.transform.matchers import PREDICATES
from payload_ir.interfaces.arguments import function_type
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.named import call_sequence, find_sequence, has_body, suppresses
from transform_script.language.upstream.translator import (
    Plain,
    Translator,
    flag,
    holds_values,
    is_list,
    number,
    translates,
)

_COMPARISONS = dict(zip(PREDICATES, ("==", "!=", "<", "<=", ">", ">="), strict=True))


def _strings(op: Operation, name: str) -> list[str]:
    return [item.value for item in op.attribute(name, ArrayAttr).items if isinstance(item, StringAttr)]


def _sequences(op: Operation, name: str) -> list[Operation]:
    return [find_sequence(op, item) for item in op.attribute(name, ArrayAttr).items if isinstance(item, SymbolRefAttr)]


def _positions(op: Operation, name: str = "raw_position_list") -> dict[str, Plain]:
    return {} if flag(op, "is_all") else {"but" if flag(op, "is_inverted") else "at": op.integers(name)}


def _require_count(out: Translator, items: Plain, symbol: str, count: Plain, reason: str) -> None:
    out.require(out.operator(symbol, out.call("len", items), count), reason)


# Walking the payload with matchers


def _candidates(out: Translator, ops: Plain, matchers: Sequence[Operation]) -> t.Expression:
    """Leave out the ops that every matcher's first test refuses: on a whole model, that is most."""
    firsts = [
        op
        for matcher in matchers
        if has_body(matcher) and (op := matcher.body.first) and op.operands == matcher.body.arguments[:1]
    ]
    if len(firsts) == len(matchers):
        if all(op.name == "transform.match.operation_name" for op in firsts):
            return out.call("select", ops, [name for op in firsts for name in _strings(op, "op_names")])
        if all(op.name == "transform.match.structured" and not suppresses(op) for op in firsts):
            return out.call("select", ops, kind="structured")
    return out.expression(ops)


def _items(out: Translator, given: t.Variable, count: int) -> list[Plain]:
    """Each result of a sequence, from what its call gave."""
    return [given] if count == 1 else [out.operator("[]", given, position) for position in range(count)]


def _gather(out: Translator, op: Operation, results: Sequence[Value], call: t.Call, count: int) -> None:
    """Call a sequence of `count` results, and add them to the op's."""
    if not any(result.uses for result in results):
        out.add(t.Run(call))
        return
    items = _items(out, out.temporary("found", call), count)
    out.bind_each(op, results, [out.operator("+", *pair) for pair in zip(results, items, strict=False)])


@translates("collect_matching", becomes="a `for` that tries the matcher's `def` in a `first_of`")
def _collect(out: Translator, op: Operation) -> None:
    matcher, each = find_sequence(op, op.attribute("matcher", SymbolRefAttr)), t.Variable(out.fresh("op"))
    out.bind_each(op, op.results, [[]] * len(function_type(matcher).results))
    call = call_sequence(out, op, matcher, [each])
    attempt = out.attempt(out.nested(lambda: _gather(out, op, op.results, call, len(op.results))))
    out.add(t.For(each.name, _candidates(out, out.call("walk", op.operand("target")), [matcher]), (attempt,)))


@translates("foreach_match", becomes="a `for` that tries each matcher in a `first_of`, then calls its action")
def _foreach_match(out: Translator, op: Operation) -> None:
    """The ops to try are found before any action runs. An action that fails ends the walk. Results are flattened."""
    matchers, actions = _sequences(op, "matchers"), _sequences(op, "actions")
    if len(matchers) != len(actions):
        raise Error("`transform.foreach_match` needs one action for each matcher", op.location)
    target, each, (updated, *outputs) = op.operand("target"), t.Variable(out.fresh("op")), op.results
    out.bind_each(op, outputs, [[]] * len(outputs))

    def attempt(matcher: Operation, hits: t.Variable) -> None:
        call = call_sequence(out, op, matcher, [each, *op.group("forwarded_inputs")])
        if not function_type(matcher).results:
            out.add(t.Run(call))
        out.add(t.Run(out.expression([call if function_type(matcher).results else each]), (hits.name,)))

    def act(matcher: Operation, action: Operation, hit: t.Variable) -> None:
        call = call_sequence(out, op, action, _items(out, hit, len(function_type(matcher).results)))
        _gather(out, op, outputs, call, len(function_type(action).results))

    def visit() -> None:
        # The action runs outside the `first_of`, which would silence its failure too.
        hits = [out.temporary("hits", []) for _ in matchers]
        out.add(t.FirstOf((*(out.nested(partial(attempt, *pair)) for pair in zip(matchers, hits, strict=True)), ())))
        for matcher, action, items in zip(matchers, actions, hits, strict=True):
            hit = t.Variable(out.fresh("hit" if function_type(matcher).results else "_hit"))
            out.add(t.For(hit.name, items, out.nested(partial(act, matcher, action, hit))))

    ops: Plain = target if flag(op, "restrict_root") else out.call("walk", target, inside=True)
    out.add(t.For(each.name, _candidates(out, ops, matchers), out.nested(visit)))
    out.follow(updated, target)


# Values and their types


@translates("get_operand", "get_result", becomes="`operands`, `results`")
def _values(out: Translator, op: Operation) -> None:
    step = f"{op.name.removeprefix('transform.get_')}s"
    out.bind(op.results, out.call(step, op.operand("target"), **_positions(op)), ["values"])


@translates("get_defining_op", becomes="`defining_op`")
def _defining_op(out: Translator, op: Operation) -> None:
    out.bind_ops(op.result, out.call("defining_op", op.operand("target")), "producer")


@translates("get_type", becomes="`type_of`")
def _type(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("type_of", op.operand("target"), element=flag(op, "elemental") or None), ["types"])


@translates("match.structured.elemental_bitwidth", becomes="`bit_width`")
def _bit_width(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("bit_width", op.operand("target")), ["bits"])


# Tests of any op


@translates("match.operation_name", becomes="`require` and `select`")
def _name(out: Translator, op: Operation) -> None:
    names = _strings(op, "op_names")
    named = out.call("select", op.operand("target"), names)
    _require_count(out, named, "==", 1, f"this is not one `{'` or `'.join(names)}`")


@translates("match.operation_empty", becomes="`require` and `len`")
def _empty(out: Translator, op: Operation) -> None:
    _require_count(out, op.operand("target"), "==", 0, "this handle is not empty")


@translates("match.param.cmpi", becomes="`require`")
def _compare(out: Translator, op: Operation) -> None:
    symbol, (left, right) = _COMPARISONS[PREDICATES[number(op, "predicate") or 0]], op.operands
    reason = f"`{out.name(left)} {symbol} {out.name(right)}` does not hold"
    if symbol == "==":
        out.require(out.operator("==", left, right), reason)
        return
    _require_count(out, left, "==", out.call("len", right), "these params differ in length")
    position = t.Variable(out.fresh("position"))
    holds = out.operator(symbol, *(out.operator("[]", side, position) for side in (left, right)))
    positions = out.call("range", 0, out.call("len", left))
    out.add(t.For(position.name, positions, out.nested(lambda: out.require(holds, reason))))


# Tests of a structured op


@translates("match.structured", becomes="`require`, then its statements")
def _structured(out: Translator, op: Operation) -> None:
    """With `failures(suppress)`, all its results are empty if any test fails."""

    def tests() -> None:
        structured = out.call("select", op.operand("target"), kind="structured")
        _require_count(out, structured, "==", 1, "this is not one structured op")
        out.inline_region(op, op.body, op.operands)

    if suppresses(op):
        out.add(out.attempt(out.nested(tests), op.results))
    else:
        tests()


@translates("match.structured.body", becomes="`body_is`")
def _body(out: Translator, op: Operation) -> None:
    """A reduction needs a combiner that is known to be associative."""
    named: dict[str, Plain | None] = {"result": number(op, "reduction_position")}
    if "contraction" in op.attributes:
        named.update(zip(("times", "plus"), _strings(op, "contraction"), strict=False))
    kinds = {"passthrough": "copy", "elementwise": "elementwise", "contraction": "contraction"}
    kind = next((kind for name, kind in kinds.items() if name in op.attributes), "reduction")
    out.require(out.call("body_is", op.operand("target"), kind, **named), f"this op's body is not of the kind `{kind}`")


@translates("match.structured.classify_contraction_dims", becomes="`dimensions`")
def _contraction_loops(out: Translator, op: Operation) -> None:
    for result, role in zip(op.results, ContractionRoles._fields, strict=True):
        out.bind([result], out.call("dimensions", op.operand("target"), role), [role])


@translates("match.structured.classify_convolution_dims", becomes="`dimensions`, `strides`")
def _convolution_loops(out: Translator, op: Operation) -> None:
    target, (*loops, strides, dilations) = op.operand("target"), op.results
    for result, role in zip(loops, ConvolutionRoles._fields, strict=True):
        out.bind([result], out.call("dimensions", target, role), [role])
    out.bind([strides], out.call("strides", target), ["strides"])
    out.bind([dilations], out.call("strides", target, "window"), ["dilations"])


@translates("match.structured.dim", becomes="`extents`, `dimensions`")
def _loops(out: Translator, op: Operation) -> None:
    """A dynamic size is -1."""
    target, positions = op.operand("target"), _positions(op, "raw_dim_list")
    for wanted, other in (("parallel", "reduction"), ("reduction", "parallel")):
        if flag(op, wanted):
            _require_count(out, out.call("dimensions", target, other, **positions), "==", 0, f"a loop is not {wanted}")
    out.bind(op.results, out.call("extents", target, **positions), ["sizes"])


@translates("match.structured.rank", becomes="`dimensions`")
def _rank(out: Translator, op: Operation) -> None:
    out.bind(op.results, [out.call("len", out.call("dimensions", op.operand("target")))], ["rank"])


def _group(op: Operation) -> str:
    return "inputs" if "input" in op.name else "outputs"


@translates("match.structured.num_inputs", "match.structured.num_inits", becomes="`operands`")
def _operand_count(out: Translator, op: Operation) -> None:
    out.bind(op.results, [out.call("len", out.call("operands", op.operand("target"), _group(op)))], ["count"])


@translates("match.structured.input", "match.structured.init", becomes="`operands`, `indexing_maps`, `defining_op`")
def _operands(out: Translator, op: Operation) -> None:
    target, positions = op.operand("target"), _positions(op)
    must_be = next((name for name in ("permutation", "projected_permutation") if flag(op, name)), None)
    maps = out.call("indexing_maps", target, _group(op), **positions, must_be=must_be)
    if all(is_list(result) and not holds_values(result) for result in op.results):
        out.bind(op.results, maps, ["maps"])
        return
    if must_be:
        out.add(t.Run(maps))
    values = out.call("operands", target, _group(op), **positions)
    out.bind(op.results, values if holds_values(op.result) else out.call("defining_op", values), [_group(op)])


@translates("match.structured.result", becomes="`results`, `consumers`")
def _result(out: Translator, op: Operation) -> None:
    """Of `any` users, it takes the first in program order."""
    target, position = op.operand("target"), number(op, "position") or 0
    if holds_values(op.result):
        out.bind(op.results, out.call("results", target, at=[position]), ["result"])
        return
    from_end = out.operator("-", out.call("len", out.call("results", target)), -position)
    users = out.temporary("users", out.call("consumers", target, result=position if position >= 0 else from_end))
    _require_count(out, users, "==" if flag(op, "single") else ">=", 1, "this result has no user, or too many")
    out.bind(op.results, out.operator("[]", users, 0), ["user"])
