"""Random graphs of tileable ops on small integer tensors, and helpers that schedule a payload and check it."""

import math
import random
import re
from pathlib import Path

import numpy as np

import payload_ir
import transform_script
from payload_ir import evaluate
from payload_ir.core.types import F32, ShapedType
from payload_ir.interfaces.loops import is_loop

MAX_SIZE = 40


def results_of(module, arguments):
    results = evaluate.prepare(module)(*(np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments))
    return results if isinstance(results, tuple) else (results,)


def assert_same(before, after, arguments):
    """`after` also has to print and parse back, which verifies it."""
    expected, actual = results_of(before, arguments), results_of(payload_ir.parse(str(after)), arguments)
    for wanted, got in zip(expected, actual, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def ops_named(module, name):
    return [op for op in module.walk() if op.name == name]


def depth_of(op):
    return sum(map(is_loop, op.ancestors()))


def depths(module, name):
    """How many loops are around each op of that name."""
    return [depth_of(op) for op in ops_named(module, name)]


class GraphWriter:
    """Each value is a name and a shape. In a dynamic graph, every size but 1 is an argument."""

    element, seven = "i32", "7"

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dynamic = self.random.random() < 0.3
        self.lines, self.parameters, self.arguments, self.values = [], [], [], []
        self.names = 0
        self.sizes = {}

    def graph(self):
        kinds = [self.elementwise] * 3 + [self.reduce, self.contract, self.window, self.pad, self.slice, self.stencil]
        kinds += [self.expand, self.collapse, self.odd_map, self.two_results, self.transpose, self.normalise]
        kinds += [] if self.dynamic else [self.pack]
        self.values.append(
            self.argument([self.random.choice([1, 4, 5, 6, 8]) for _ in range(self.random.randint(1, 3))])
        )
        for _ in range(self.random.randint(1, 5)):
            source = self.random.choice(self.values[-2:])
            if math.prod(source[1]) < 400:
                self.values.append(self.random.choice(kinds)(*source) or source)
        results = [self.last(), *self.random.sample(self.values, self.random.random() < 0.3)]
        types = ", ".join(self.type(shape) for _, shape in results)
        header = f"func.func @main({', '.join(self.parameters)}) -> ({types}) {{"
        returned = f"return {', '.join(name for name, _ in results)} : {types}"
        seven = f"%seven = arith.constant {self.seven} : {self.element}"
        return "\n".join([header, seven, *self.lines, returned, "}"]), self.arguments

    def last(self):
        return self.random.choice([self.elementwise, self.elementwise, self.contract, self.window])(*self.values[-1])

    def type(self, shape):
        return f"tensor<{''.join('?x' if self.dynamic and size != 1 else f'{size}x' for size in shape)}{self.element}>"

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def size(self, size):
        if not self.dynamic or size == 1:
            return str(size)
        if size not in self.sizes:
            self.sizes[size] = f"%n{size}"
            self.parameters.append(f"%n{size}: index")
            self.arguments.append(size)
        return self.sizes[size]

    def emit(self, text, shape):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name, list(shape)

    def argument(self, shape):
        name = self.name()
        self.parameters.append(f"{name}: {self.type(shape)}")
        self.arguments.append(self.data(shape))
        return name, list(shape)

    def data(self, shape):
        return np.random.default_rng(self.names).integers(-9, 10, shape, dtype=np.int32)

    def empty(self, shape):
        sizes = ", ".join(self.size(size) for size in shape if self.dynamic and size != 1)
        return self.emit(f"tensor.empty({sizes}) : {self.type(shape)}", shape)

    def like(self, shape):
        """An earlier value of this shape, or else a new argument."""
        found = [value for value in self.values if value[1] == list(shape)]
        return self.random.choice(found) if found else self.argument(shape)

    def start(self, shape):
        if self.random.random() < 0.4:
            return self.like(shape)
        type = self.type(shape)
        return self.emit(
            f"linalg.fill ins(%seven : {self.element}) outs({self.empty(shape)[0]} : {type}) -> {type}", shape
        )

    def generic(self, rank, inputs, outputs, reductions=(), reads_output=True):
        """Operands are pairs of a value and its map's results."""
        counters = ", ".join(f"d{loop}" for loop in range(rank))
        maps = ", ".join(f"affine_map<({counters}) -> ({', '.join(map)})>" for _, map in inputs + outputs)
        kinds = ", ".join('"reduction"' if loop in reductions else '"parallel"' for loop in range(rank))
        body = []

        def add(text):
            body.append(f"%t{len(body)} = {text}")
            return f"%t{len(body) - 1}"

        elements = [f"%a{position}" for position in range(len(inputs + outputs))]
        yielded = self.body(add, rank, elements[: len(inputs)], elements[len(inputs) :], reductions, reads_output)

        def listed(operands):
            names, types = (
                ", ".join(part) for part in zip(*((n, self.type(s)) for (n, s), _ in operands), strict=True)
            )
            return f"{names} : {types}"

        names = [self.name() for _ in outputs]
        self.lines += [
            f"{', '.join(names)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"ins({listed(inputs)}) outs({listed(outputs)}) {{",
            f"^bb0({', '.join(f'%a{position}: {self.element}' for position in range(len(inputs + outputs)))}):",
            *body,
            f"linalg.yield {', '.join(yielded)} : {', '.join([self.element] * len(outputs))}",
            f"}} -> ({', '.join(self.type(shape) for (_, shape), _ in outputs)})",
        ]
        return [(name, shape) for name, ((_, shape), _) in zip(names, outputs, strict=True)]

    def body(self, add, rank, terms, outputs, reductions, reads_output):
        """What to yield. Each result mixes all inputs, and maybe a counter."""
        if rank and self.random.random() < 0.3:
            counter = add(f"linalg.index {self.random.randrange(rank)} : index")
            terms = [*terms, add(f"arith.index_cast {counter} : index to i32")]
        total, yielded = "%seven", []
        for term in terms:
            total = add(f"arith.addi {add(f'arith.muli {total}, %seven : i32')}, {term} : i32")
        for output in outputs:
            running = output if reads_output else "%seven"
            if reads_output and self.random.random() < 0.2:  # now the order of the terms matters
                running = add(f"arith.muli {running}, %seven : i32")
            yielded.append(add(f"arith.addi {running}, {total} : i32"))
        return yielded

    def plain(self, shape):
        return [f"d{loop}" for loop in range(len(shape))]

    def combine(self, shape, inputs):
        reads = self.random.random() < 0.3
        start = self.start(shape) if reads or self.random.random() < 0.2 else self.empty(shape)
        return self.generic(len(shape), inputs, [(start, self.plain(shape))], reads_output=reads)[0]

    def elementwise(self, name, shape):
        return self.combine(shape, [((name, shape), self.plain(shape)), (self.like(shape), self.plain(shape))])

    def transpose(self, name, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        turned = [shape[dimension] for dimension in order]
        operands = f"ins({name} : {self.type(shape)}) outs({self.empty(turned)[0]} : {self.type(turned)})"
        return self.emit(f"linalg.transpose {operands} permutation = {order}", turned)

    def reduced(self, shape, axes):
        """The start and the map of a reduction's result, which keeps its first axis at size 1."""
        kept = [axis for axis in range(len(shape)) if axis not in axes[1:]]
        map = ["0" if axis in axes else f"d{axis}" for axis in kept]
        return self.start([1 if axis in axes else shape[axis] for axis in kept]), map

    def axes(self, shape):
        return self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))

    def reduce(self, name, shape):
        axes = self.axes(shape)
        return self.generic(len(shape), [((name, shape), self.plain(shape))], [self.reduced(shape, axes)], axes)[0]

    def normalise(self, name, shape):
        axes, whole = self.axes(shape), ((name, shape), self.plain(shape))
        start, map = self.reduced(shape, axes)
        return self.combine(shape, [whole, (self.generic(len(shape), [whole], [(start, map)], axes)[0], map)])

    def two_results(self, name, shape):
        axes, whole = self.axes(shape), ((name, shape), self.plain(shape))
        outputs = [(self.start(shape), self.plain(shape)), self.reduced(shape, axes)]
        first, second = self.generic(len(shape), [whole], outputs, axes)
        self.values.append(second)
        return self.combine(shape, [(first, self.plain(shape)), (second, outputs[1][1])]) if axes[0] else first

    def contract(self, name, shape):
        rank, columns = len(shape), self.random.choice([3, 4, 7])
        other, loops = self.argument([columns, shape[-1]]), self.plain(shape)
        other = self.transpose(*other) if self.random.random() < 0.5 else other
        other_map = [f"d{rank}", loops[-1]] if other[1] == [columns, shape[-1]] else [loops[-1], f"d{rank}"]
        output = self.start([*shape[:-1], columns]), [*loops[:-1], f"d{rank}"]
        return self.generic(rank + 1, [((name, shape), loops), (other, other_map)], [output], [rank - 1])[0]

    def window(self, name, shape):
        rank, axis = len(shape), self.random.randrange(len(shape))
        taps, stride = min(shape[axis], self.random.randint(2, 3)), self.random.randint(1, 2)
        smaller, map = list(shape), self.plain(shape)
        smaller[axis], map[axis] = (shape[axis] - taps) // stride + 1, f"d{axis} * {stride} + d{rank}"
        inputs = [((name, shape), map), (self.argument([taps]), [f"d{rank}"])]
        return self.generic(rank + 1, inputs, [(self.start(smaller), self.plain(shape))], [rank])[0]

    def odd_map(self, name, shape):
        axis = self.random.randrange(len(shape))
        size, larger, map = shape[axis], list(shape), self.plain(shape)
        larger[axis], map[axis] = self.random.choice(
            [
                (size, f"{size - 1} - d{axis}"),
                (size * 2, f"d{axis} floordiv 2"),
                (size * 2, f"d{axis} mod {size}"),
                (max(size - 1, 1), f"d{axis} + {min(size - 1, 1)}"),
            ]
        )
        return self.combine(larger, [((name, shape), map)]) if larger[axis] <= MAX_SIZE else None

    def pad(self, name, shape):
        low, high = ([self.random.randrange(4) * (size != 1) for size in shape] for _ in range(2))
        larger = [sum(parts) for parts in zip(low, shape, high, strict=True)]
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(shape)))
        bodies = ["tensor.yield %seven", "%p = arith.index_cast %i0 : index to i32\ntensor.yield %p"]
        body = f"{self.random.choice(bodies if self.element == 'i32' else bodies[:1])} : {self.element}"
        types = f"{self.type(shape)} to {self.type(larger)}"
        return self.emit(f"tensor.pad {name} low{low} high{high} {{ ^bb0({indices}):\n{body} }} : {types}", larger)

    def part(self, name, shape, offsets, sizes, strides, drop=False):
        kept = [size for size in sizes if size != 1 or not drop] or [1]
        place = f"{offsets} [{', '.join(map(self.size, sizes))}] {strides}"
        return self.emit(f"tensor.extract_slice {name}{place} : {self.type(shape)} to {self.type(kept)}", kept)

    def slice(self, name, shape):
        offsets, strides = (
            [self.random.randrange(min(size, 3)) for size in shape],
            self.random.choices([1, 1, 2], k=len(shape)),
        )
        most = [(size - offset - 1) // stride + 1 for size, offset, stride in zip(shape, offsets, strides, strict=True)]
        sizes = [self.random.choice([1, size, size]) for size in most]
        return self.part(name, shape, offsets, sizes, strides, drop=self.random.random() < 0.5)

    def stencil(self, name, shape):
        sizes = [size - (size > 2) for size in shape]
        shifts = [[self.random.randint(0, size > 2) for size in shape] for _ in range(3)]
        return self.combine(
            sizes, [(self.part(name, shape, at, sizes, [1] * len(shape)), self.plain(shape)) for at in shifts]
        )

    def groups(self, rank, axis):
        return [[each + (each > axis)] + [axis + 1] * (each == axis) for each in range(rank)]

    def expand(self, name, shape):
        axis = self.random.randrange(len(shape))
        factor = self.random.choice([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
        split = [*shape[:axis], factor, shape[axis] // factor, *shape[axis + 1 :]]
        sizes, types = ", ".join(map(self.size, split)), f"{self.type(shape)} into {self.type(split)}"
        return self.emit(
            f"tensor.expand_shape {name} {self.groups(len(shape), axis)} output_shape [{sizes}] : {types}", split
        )

    def collapse(self, name, shape):
        if len(shape) < 2:
            return None
        axis = self.random.randrange(len(shape) - 1)
        merged = [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]
        types = f"{self.type(shape)} into {self.type(merged)}"
        return self.emit(f"tensor.collapse_shape {name} {self.groups(len(merged), axis)} : {types}", merged)

    def pack(self, name, shape):
        axes, order = self.axes(shape), self.random.sample(range(len(shape)), len(shape))
        blocks = self.random.choices([2, 3], k=len(axes))
        counts = [-(-size // blocks[axes.index(axis)]) if axis in axes else size for axis, size in enumerate(shape)]
        packed = [counts[axis] for axis in order] + blocks
        layout = f"outer_dims_perm = {order} inner_dims_pos = {axes} inner_tiles = {blocks}"
        into = f"into {self.empty(packed)[0]} : {self.type(shape)} -> {self.type(packed)}"
        value = self.emit(f"linalg.pack {name} padding_value(%seven : {self.element}) {layout} {into}", packed)
        if self.random.random() < 0.3:
            return value
        source = self.elementwise(*value)[0]
        into = f"into {self.empty(shape)[0]} : {self.type(packed)} -> {self.type(shape)}"
        return self.emit(f"linalg.unpack {source} {layout} {into}", shape)


def random_graph(seed):
    """The text of a payload, and arguments for it."""
    return GraphWriter(seed).graph()


def scheduled(payload, schedule, dynamic_size=7):
    """The payload after the schedule, checked to give the same results on whole numbers."""
    before = payload_ir.parse(payload)
    after = transform_script.apply(before, transform_script.parse(schedule))
    (function,) = ops_named(before, "func.func")
    generator, arguments = np.random.default_rng(0), []
    for type in (argument.type for argument in function.body.arguments):
        if isinstance(type, ShapedType):
            shape = [dynamic_size if size is None else size for size in type.shape]
            arguments.append(generator.integers(-4, 5, shape).astype(np.float32 if type.element == F32 else np.int32))
        else:
            arguments.append(3)
    assert_same(before, after, arguments)
    return after


def small_workload(name, sizes):
    """A workload with other sizes, which the reference engine runs in no time."""
    text = (Path(__file__).parents[2] / "workloads" / f"{name}.mlir").read_text()
    return re.sub(r"(?<=[ <x[])\d+(?![\d.])", lambda number: str(sizes.get(int(number[0]), number[0])), text)


def matmul(m=10, n=12, k=6):
    """A fill, a matmul and a negation, in that order."""
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""
    func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %one = arith.constant 1.0 : f32
      %start = linalg.fill ins(%one : f32) outs(%c : {c}) -> {c}
      %product = linalg.matmul ins(%a, %b : {a}, {b}) outs(%start : {c}) -> {c}
      %negated = linalg.negf ins(%product : {c}) outs(%c : {c}) -> {c}
      return %negated : {c}
    }}"""


HANDLES = 'fill = match("linalg.fill")\nmatmul = match("linalg.matmul")\nnegate = match("linalg.negf")\n'
"""Of the ops of `matmul()`."""
