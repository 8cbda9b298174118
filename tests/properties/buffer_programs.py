"""Random programs on buffers that overlap: through views, selects, regions, branches, calls, globals and arguments."""

import random

import numpy as np

SIDE = 24
WHOLE = f"memref<{SIDE}x{SIDE}xi32>"
_PRELUDE = f"""
memref.global "private" @shared : {WHOLE} = dense<1>
func.func private @either(%p: i1, %x: {WHOLE}, %y: {WHOLE}) -> {WHOLE} {{
  cf.cond_br %p, ^done(%x : {WHOLE}), ^done(%y : {WHOLE})
^done(%r: {WHOLE}):
  return %r : {WHOLE}
}}"""
_CONSTANTS = [*(f"%c{n} = arith.constant {n} : index" for n in range(4)), "%three = arith.constant 3 : i32"]


class BufferWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.names = [], 0
        self.buffers = ["%a", "%b"]

    def program(self):
        """The text, and what makes its arguments. The work is done in `@main`, or in a function that it calls."""
        for _ in range(self.random.randint(0, 3)):
            self.buffers.append(self.random.choice([self.chosen, self.chosen, self.carried, self.own])())
        for _ in range(self.random.randint(1, 3)):
            self.random.choice([self.copy, self.combine, self.combine, self.row_sums, self.product, self.loop])()
        self.lines.append(f"linalg.add ins(%a, {self.buffer()} : {WHOLE}, {WHOLE}) outs(%a : {WHOLE})")
        parameters = f"(%a: {WHOLE}, %b: {WHOLE}, %p: i1, %n: index)"
        work = "\n".join([f"{parameters} {{", *_CONSTANTS, *self.lines, "return\n}"])
        if self.random.random() < 0.7:
            return f"{_PRELUDE}\nfunc.func @main{work}", self.arguments()
        call = f"func.call @work(%a, {self.random.choice(['%a', '%b'])}, %p, %n) : ({WHOLE}, {WHOLE}, i1, index) -> ()"
        main = f"func.func @main{parameters} {{\n{call}\nreturn\n}}"
        return f"{_PRELUDE}\nfunc.func private @work{work}\n{main}", self.arguments()

    def arguments(self):
        size, seed = SIDE * SIDE, self.random.getrandbits(32)
        shift = self.random.choice([0, 1, SIDE + 2, size - 1, size, size, size, size])
        flag, count, is_turned = self.random.random() < 0.5, self.random.randint(0, 3), self.random.random() < 0.5

        def make():
            memory = np.random.default_rng(seed).integers(-9, 10, 2 * size, np.int32)
            pair = [memory[start : start + size].reshape(SIDE, SIDE) for start in (0, shift)]
            return [*(pair[::-1] if is_turned else pair), flag, count]

        return make

    def emit(self, text):
        self.names += 1
        self.lines.append(f"%v{self.names} = {text}")
        return f"%v{self.names}"

    def buffer(self):
        return self.random.choice([self.buffers[-1], self.random.choice(self.buffers)])

    def chosen(self):
        x, y = self.buffer(), self.buffer()
        forms = [
            f"arith.select %p, {x}, {y} : {WHOLE}",
            f"scf.if %p -> {WHOLE} {{ scf.yield {x} : {WHOLE} }} else {{ scf.yield {y} : {WHOLE} }}",
            f"func.call @either(%p, {x}, {y}) : (i1, {WHOLE}, {WHOLE}) -> {WHOLE}",
        ]
        return self.emit(self.random.choice(forms))

    def carried(self):
        head = f"scf.for %i = %c0 to %n step %c1 iter_args(%held = {self.buffer()}) -> {WHOLE}"
        return self.emit(f"{head} {{ scf.yield {self.buffer()} : {WHOLE} }}")

    def own(self):
        """A temporary, or the global, which then has two names."""
        is_global = self.random.random() < 0.6
        text = f"memref.get_global @shared : {WHOLE}" if is_global else f"memref.alloca() : {WHOLE}"
        name = self.emit(text)
        self.lines.append(f"memref.copy %b, {name} : {WHOLE} to {WHOLE}")
        self.buffers.append(name)
        return self.emit(text) if is_global else name

    def part(self, *shape):
        """A view, with its type. Parts start near each other, so that they often overlap."""
        is_turned = self.random.random() < 0.15
        sizes = shape[::-1] if is_turned else shape
        steps = [self.random.choice([1, 1, 1, 2]) if size <= 10 else 1 for size in sizes]
        starts = self.random.choices([0, 0, 1, 2, 3, "%n"], k=2)
        offset, strides = "?" if "%n" in starts else starts[0] * SIDE + starts[1], [steps[0] * SIDE, steps[1]]
        type = f"memref<{sizes[0]}x{sizes[1]}xi32, strided<{strides}, offset: {offset}>>"
        view = self.emit(
            f"memref.subview {self.buffer()}[{starts[0]}, {starts[1]}] {list(sizes)} {steps} : {WHOLE} to {type}"
        )
        if not is_turned:
            return view, type
        turned = f"memref<{shape[0]}x{shape[1]}xi32, strided<{strides[::-1]}, offset: {offset}>>"
        return self.emit(f"memref.transpose {view} (i, j) -> (j, i) : {type} to {turned}"), turned

    def shape(self):
        return self.random.choice([1, 3, 9]), self.random.choice([5, 8, 19])

    def operands(self, inputs, output):
        names, types = map(", ".join, zip(*inputs, strict=True))
        return f"ins({names} : {types}) outs({output[0]} : {output[1]})"

    def copy(self):
        shape = self.shape()
        self.lines.append(f"linalg.copy {self.operands([self.part(*shape)], self.part(*shape))}")

    def product(self):
        (m, n), k = self.shape(), self.random.choice([2, 7])
        self.lines.append(f"linalg.matmul {self.operands([self.part(m, k), self.part(k, n)], self.part(m, n))}")

    def generic(self, source, target, maps, inner):
        listed = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
        self.lines += [
            f'linalg.generic {{indexing_maps = [{listed}], iterator_types = ["parallel", "{inner}"]}}',
            f"{self.operands([source], target)} {{ ^bb0(%x: i32, %old: i32):",
            "%scaled = arith.muli %x, %three : i32\n%new = arith.addi %scaled, %old : i32\nlinalg.yield %new : i32 }",
        ]

    def combine(self):
        shape = self.shape()
        target = self.part(*shape)
        source = target if self.random.random() < 0.3 else self.part(*shape)
        self.generic(source, target, [self.random.choice(["i, j", f"i, {shape[1] - 1} - j"]), "i, j"], "parallel")

    def row_sums(self):
        shape = self.shape()
        self.generic(self.part(*shape), self.part(shape[0], 1), ["i, j", "i, 0"], "reduction")

    def loop(self):
        """It updates one vector on each trip, which is tempting to keep in a register."""
        (source, source_type), (target, target_type) = self.part(4, 8), self.part(4, 8)
        row, vector = self.random.choice(["%c0", "%c1", "%i"]), "vector<8xi32>"
        self.lines += [
            "scf.for %i = %c0 to %c3 step %c1 {",
            f"%x = vector.transfer_read {source}[{row}, %c0], %three : {source_type}, {vector}",
            f"%old = vector.transfer_read {target}[%c0, %c0], %three : {target_type}, {vector}",
            f"%new = arith.addi %x, %old : {vector}",
            f"vector.transfer_write %new, {target}[%c0, %c0] : {vector}, {target_type} }}",
        ]
