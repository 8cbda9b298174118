"""Loop nests, written as Python and spelled out in the scf dialect."""

import ast
import itertools
import textwrap

import numpy as np

import payload_ir
from payload_ir import evaluate
from payload_ir.evaluate.numbers import dtype_for

_SIGNS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq"}


def nest(body, element="i32", **shapes):
    """`@main` on buffers of these shapes, as in `a="8x?"`. A name with the shape "" is an index argument."""
    writer = _Writer(element, shapes)
    writer.block(ast.parse(textwrap.dedent(body)).body)
    parameters = ", ".join(f"%{name}: {writer.type(name) if shape else 'index'}" for name, shape in shapes.items())
    return "\n".join([f"func.func @main({parameters}) {{", *writer.lines, "return", "}"])


def outcomes(before, after, n):
    """The buffers after a run of `before` on the reference engine, and of `after` on both. They start as small whole
    numbers, whose sums are exact in any order, and each index argument is `n`."""
    reference = evaluate.prepare(before)
    for kernel in (reference, evaluate.prepare(after), payload_ir.compile(after, threads=2)):
        random = np.random.default_rng(0)
        arguments = [
            random.integers(-3, 4, type_.shape).astype(dtype_for(type_)) if hasattr(type_, "shape") else n
            for type_ in (argument.type for argument in before.body.first.body.arguments)
        ]
        kernel(*arguments)
        yield arguments


class _Writer:
    def __init__(self, element, shapes):
        self.element, self.shapes, self.lines, self.numbers = element, shapes, [], itertools.count()
        self.is_float = element[0] != "i"

    def type(self, name):
        return f"memref<{self.shapes[name]}x{self.element}>"

    def op(self, text):
        self.lines.append(f"%v{(number := next(self.numbers))} = {text}")
        return f"%v{number}"

    def index(self, node):
        if isinstance(node, ast.Name):
            return f"%{node.id}"
        if isinstance(node, ast.Subscript):
            return self.op(f"arith.index_cast {self.value(node)} : {self.element} to index")
        if isinstance(node, ast.Call):
            return self.op(f"arith.{node.func.id}si {', '.join(map(self.index, node.args))} : index")
        if isinstance(node, ast.BinOp):
            name = {ast.FloorDiv: "floordivs", ast.Mod: "rems", **_SIGNS}[type(node.op)]
            return self.op(f"arith.{name}i {self.index(node.left)}, {self.index(node.right)} : index")
        return self.op(f"arith.constant {ast.literal_eval(node)} : index")

    def place(self, node):
        subscripts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return f"%{node.value.id}[{', '.join(map(self.index, subscripts))}] : {self.type(node.value.id)}"

    def value(self, node):
        if isinstance(node, ast.Subscript):
            return self.op(f"memref.load {self.place(node)}")
        if isinstance(node, ast.Name):
            return self.op(f"arith.index_cast %{node.id} : index to {self.element}")
        if isinstance(node, ast.Call):
            name, operands = node.func.id + ("imumf" if self.is_float else "si"), node.args
        elif isinstance(node, ast.BinOp):
            name = {ast.Div: "div", ast.FloorDiv: "divs", **_SIGNS}[type(node.op)] + "if"[self.is_float]
            operands = node.left, node.right
        else:
            return self.op(f"arith.constant {ast.literal_eval(node)} : {self.element}")
        return self.op(f"arith.{name} {', '.join(map(self.value, operands))} : {self.element}")

    def condition(self, node):
        sides, predicate = (node.left, *node.comparators), _COMPARISONS[type(node.ops[0])]
        read, type_ = (self.value, self.element) if isinstance(node.left, ast.Subscript) else (self.index, "index")
        return self.op(f"arith.cmpi {'s' * (predicate != 'eq')}{predicate}, {', '.join(map(read, sides))} : {type_}")

    def block(self, statements):
        for node in statements:
            if isinstance(node, ast.For):
                given = node.iter.args
                bounds = [*[ast.Constant(0)] * (len(given) == 1), *given, ast.Constant(1)][:3]
                self.lines.append("scf.for %{} = {} to {} step {} {{".format(node.target.id, *map(self.index, bounds)))
            elif isinstance(node, ast.If):
                self.lines.append(f"scf.if {self.condition(node.test)} {{")
            else:
                is_update = isinstance(node, ast.AugAssign)
                target = node.target if is_update else node.targets[0]
                value = self.value(ast.BinOp(target, node.op, node.value) if is_update else node.value)
                self.lines.append(f"memref.store {value}, {self.place(target)}")
                continue
            self.block(node.body)
            if node.orelse:
                self.lines.append("} else {")
                self.block(node.orelse)
            self.lines.append("}")
