"""Steps that make functions and calls."""

from __future__ import annotations

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import lookup, name_of
from payload_ir.rewrites.functions import calls, signatures
from payload_ir.rewrites.functions import outline as outlining
from payload_ir.support.errors import Error, Refusal
from transform_script.steps.declaration import Counts, Flag, Name, Op, Ops, Scope, step
from transform_script.steps.inspection import Values
from transform_script.steps.navigation import near


@step(example='helper = match_function("helper")')
def match_function(name: Name, within: Scope) -> list[Operation]:
    """The function of this name."""
    functions = [op for root in within for op in root.walk() if op.has(Trait.FUNCTION)]
    if found := [op for op in functions if name_of(op) == name.removeprefix("@")]:
        return found
    raise Error(f"there is no function `{name}` here", help=near(name, filter(None, map(name_of, functions))))


@step(example='function, call = outline(loops[-1], "inner")')
def outline(rewriter: Rewriter, target: Ops, name: Name) -> tuple[list[Operation], list[Operation]]:
    """Move each op into a private function of its own, and return the functions and their calls.

    A name that is taken gets a number. The arguments are the values that the op uses, with those that it updates last.

        for i: f(a, i)   ->   def inner(a): for i: f(a, i)
                              inner(a)
    """
    made = [outlining.outline(rewriter, op, _symbol(name)) for op in target]
    return [function for function, _ in made], [call for _, call in made]


@step(example='replace_by_call(matmul, "tile_product")')
def replace_by_call(rewriter: Rewriter, target: Ops, function: Name) -> None:
    """Replace each linalg op, or each call that `outline` made, by a call of your own function. Handles hold the call.

    That it computes the same is your promise, which nothing checks. It is given what the op reads, and then what it
    updates. If the payload has no function of that name, it is declared, for C code to supply (docs/microkernels.md).

        c = matmul(a, b, into=c)   ->   c = tile_product(a, b, c)
    """
    for op in target:
        calls.replace_by_call(rewriter, op, _symbol(function))


@step(example='insert_call(match_function("fast_exp"), exp, inputs=operands(exp), outputs=results(exp))')
def insert_call(
    rewriter: Rewriter,
    function: Op,
    at: Op,
    inputs: Values | None = None,
    outputs: Values | None = None,
    after: Flag = False,
) -> Operation:
    """Call a function of the payload before an op, or `after` it, and use the results in place of `outputs`.

    That they are equal is your promise, which nothing checks. Arrays are cast to more or fewer known sizes.

        y = exp(x); f(y)   ->   z = fast_exp(x); y = exp(x); f(z)
    """
    if not function.has(Trait.FUNCTION) or lookup(at, name_of(function) or "") is not function:
        raise Refusal(f"this `{function.name}` is not a function that can be called there", function.location)
    if not any(outer.has(Trait.FUNCTION) for outer in at.ancestors()) or (after and at.has(Trait.TERMINATOR)):
        raise Refusal(f"no call can stand {'after' if after else 'before'} this `{at.name}`", at.location)
    with rewriter.after(at) if after else rewriter.before(at):
        return calls.insert_call(rewriter, function, inputs or [], outputs or [])


@step(example='change_signature(match_function("helper"), arguments=[1, 0])')
def change_signature(
    rewriter: Rewriter, target: Ops, arguments: Counts | None = None, results: Counts | None = None, merge: Flag = False
) -> None:
    """Reorder the arguments and results of private functions, and of all their calls.

    Each list has the old position for each new one. `merge` then keeps only the first of the arguments to which every
    call gives one value.

        def f(a, b): ...; f(x, y)   ->   def f(b, a): ...; f(y, x)
    """
    for function in target:
        signatures.reorder(rewriter, function, arguments, results)
        if merge:
            signatures.merge_arguments(rewriter, function)


def _symbol(name: str) -> str:
    if not name.removeprefix("@"):
        raise Error("a function needs a name")
    return name.removeprefix("@")
