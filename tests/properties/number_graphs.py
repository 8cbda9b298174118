"""Random graphs whose arithmetic shows a careless rewrite: floats that round, and integers that divide by zero."""

import numpy as np

from tests.support.fusing import GraphWriter

_TIES = [0.5, 1.5, -2.5, 7, 21, 41, 61, 30.5, 255, 3, 3, 1, -1, 2]
_EXTREMES = [0, -0.0, np.inf, -np.inf, np.nan, 1e10, -1e10, 3e38, 6e4, 1e-40, 1e-7]
_BINARY = ["addf", "addf", "subf", "subf", "mulf", "mulf", "divf", "divf", "maximumf", "minimumf", "maxnumf"]
_EXACT = ["arith.negf", "math.absf", "math.roundeven", "math.round", "math.floor", "math.sqrt"]
_APPROXIMATED = ["math.exp", "math.tanh", "math.erf", "math.log", "math.rsqrt", "math.sin"]


class FloatWriter(GraphWriter):
    """A wide sum may be reordered, so its terms are eighths, whose sum is exact. Only the last op's may be any."""

    seven = "7.0"

    def __init__(self, seed):
        super().__init__(seed)
        self.element = self.random.choice(["f32", "f32", "f32", "f64", "f16", "bf16"])
        self.is_wide = self.element in ("f32", "f64")
        self.extremes = self.random.choice([0, 0.02, 0.2])
        self.tolerance, self.approximates = 0, False
        self.filled, self.is_last, self.starts_exactly = set(), False, False

    def data(self, shape):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        data = np.where(numbers.random(shape) < 0.4, numbers.choice(_TIES, shape), numbers.normal(0, 4, shape))
        data = np.where(numbers.random(shape) < self.extremes, numbers.choice(_EXTREMES, shape), data)
        with np.errstate(over="ignore"):
            data = data.astype({"f16": "f2", "f64": "f8"}.get(self.element, "f4"))
        return (data.view("u4") & 0xFFFF0000).view("f4") if self.element == "bf16" else data

    def last(self):
        self.is_last = True
        return super().last()

    def start(self, shape):
        start = super().start(shape)
        if self.lines and self.lines[-1].startswith(f"{start[0]} = linalg.fill"):
            self.filled.add(start[0])
        return start

    def generic(self, rank, inputs, outputs, reductions=(), reads_output=True):
        self.starts_exactly = all(name in self.filled for (name, _), _ in outputs[-1:])
        return super().generic(rank, inputs, outputs, reductions, reads_output)

    def body(self, add, rank, terms, outputs, reductions, reads_output):
        choose, type = self.random, self.element

        def apply(name, *operands):
            return add(f"{name} {', '.join(operands)} : {type}")

        def number(value):
            return apply("arith.constant", repr(float(value)))

        def bounded(value):
            """NaN stays."""
            return apply("arith.maximumf", apply("arith.minimumf", value, number(4)), number(-4))

        def eighths(value):
            whole = apply("math.roundeven", apply("arith.mulf", bounded(value), number(8)))
            return apply("arith.divf", whole, number(8))

        def sum_into(running, total):
            is_exact = self.is_wide and not (self.is_last and choose.random() < 0.5)
            tame = eighths if is_exact else bounded if self.is_wide else lambda value: value
            term = tame(total) if choose.random() < 0.5 else apply("arith.mulf", tame(total), tame(terms[-1]))
            self.tolerance = 0 if is_exact or not self.is_wide else {"f32": 1e-4, "f64": 1e-12}[type]
            return apply("arith.addf", running, term)

        values = list(terms)
        for _ in range(choose.randint(1, 4)):
            values.append(self.operation(add, apply, number, values))
        yielded = []
        for output in outputs:
            if not reads_output:
                yielded.append(values[-1])
            elif not reductions or output is not outputs[-1]:
                yielded.append(apply(f"arith.{choose.choice(_BINARY)}", output, values[-1]))
            elif (self.starts_exactly or not self.is_wide) and choose.random() < 0.8:
                yielded.append(sum_into(output, values[-1]))
            else:
                yielded.append(apply(f"arith.{choose.choice(['maximumf', 'minnumf', 'subf'])}", output, values[-1]))
        return yielded

    def operation(self, add, apply, number, values):
        choose, type = self.random, self.element
        last, other = values[-1], choose.choice([*values, *values, None]) or number(choose.choice(_TIES))
        kind = choose.choices(["binary", "exact", "approximated", "power", "select", "integer"], [9, 3, 2, 1, 1, 1])[0]
        self.approximates |= kind in ("approximated", "power")
        if kind == "binary":
            return apply(f"arith.{choose.choice(_BINARY)}", last, other)
        if kind == "power":
            return apply("math.powf", last, other)
        if kind == "select":
            test = add(f"arith.cmpf {choose.choice(['oeq', 'olt', 'uge'])}, {last}, {other} : {type}")
            return apply("arith.select", test, other, values[0])
        if kind == "integer":  # within range, since the rest is poison
            fitting = apply("arith.maxnumf", apply("arith.minnumf", last, number(1024)), number(-1024))
            return add(f"arith.sitofp {add(f'arith.fptosi {fitting} : {type} to i32')} : i32 to {type}")
        return apply(choose.choice(_EXACT if kind == "exact" else _APPROXIMATED), last)


class DividingWriter(GraphWriter):
    """About half of these graphs divide by zero somewhere."""

    def __init__(self, seed):
        super().__init__(seed)
        self.zeros = self.random.choice([0, 0.03])

    def data(self, shape):
        numbers = np.random.default_rng(self.random.getrandbits(32))
        nonzero = numbers.choice([-9, -2, 1, 3, 4, 7, 2**31 - 1], shape)
        return np.where(numbers.random(shape) < self.zeros, 0, nonzero).astype(np.int32)

    def body(self, add, rank, terms, outputs, reductions, reads_output):
        if self.random.random() < 0.6:
            name = self.random.choice(["divsi", "remsi", "divui", "floordivsi"])
            terms = [*terms, add(f"arith.{name} %seven, {self.random.choice(terms)} : i32")]
        return super().body(add, rank, terms, outputs, reductions, reads_output)
