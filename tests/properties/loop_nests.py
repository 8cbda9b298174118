"""Random loop nests over buffers: triangular, strided and imperfect, in either dialect, with values carried too."""

import itertools
import random

import numpy as np

SIZE, MIDDLE = 40, 12  # the counters stay within a few steps of 0, so subscripts around the middle are in bounds
TYPE = f"memref<{SIZE}x{SIZE}xi32>"


def random_nests(seed):
    """A payload and its arguments."""
    writer = _Writer(random.Random(seed))
    numbers = np.random.default_rng(seed)
    arrays = [numbers.integers(-9, 9, (SIZE, SIZE), np.int32) for _ in "abc"]
    return writer.function(), [*arrays, int(numbers.integers(0, 7)), int(numbers.integers(1, 4))]


class _Writer:
    def __init__(self, choose):
        self.choose, self.lines, self.numbers = choose, [], itertools.count()
        self.is_affine = choose.random() < 0.6

    def function(self):
        total = self.op("arith.constant 1 : i32")
        for _ in range(self.choose.randint(1, 3)):
            carries = self.choose.random() < 0.25
            result = self.loop([], self.choose.choice([1, 2, 2, 2, 3]), total if carries else None)
            total = result or total
            if self.choose.random() < 0.15:
                self.statement([])
        head = f"func.func @main(%a: {TYPE}, %b: {TYPE}, %c: {TYPE}, %n: index, %s: index) -> i32 {{"
        return "\n".join([head, *self.lines, f"return {total} : i32", "}"])

    def name(self):
        return f"%v{next(self.numbers)}"

    def op(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def applied(self, forms, counters):
        dims = ", ".join(f"d{depth}" for depth in range(len(counters)))
        return f"affine_map<({dims})[n] -> ({', '.join(forms)})>({', '.join(counters)})[%n]"

    def bound(self, counters, numbers, others):
        choices = [str(self.choose.choice(numbers)), *others]
        for depth in range(len(counters)):
            choices += [f"d{depth} + {self.choose.randint(0, 1)}"]
        if counters and self.choose.random() < 0.1:
            choices += ["d0 floordiv 2", "4 - d0"]
        return self.choose.sample(choices, 2) if len(choices) > 1 and self.choose.random() < 0.15 else [
            choices[0] if self.choose.random() < 0.5 else self.choose.choice(choices)
        ]  # fmt: skip

    def loop(self, counters, depth, carried):
        choose, counter, running = self.choose, self.name(), carried and self.name()
        lower, upper = self.bound(counters, [0, 0, 1, -1], []), self.bound(counters, [3, 4, 5, 6], ["n"])
        step, type = choose.choice([1, 1, 1, 1, 2, 3]), "index"
        if self.is_affine:
            head = f"affine.for {counter} = max {self.applied(lower, counters)} to min {self.applied(upper, counters)} step {step}"
        else:
            ends = [
                self.op(
                    f"affine.{kind} {self.applied(forms, counters)}"
                    if len(forms) > 1
                    else f"affine.apply {self.applied(forms, counters)}"
                )
                for kind, forms in (("max", lower), ("min", upper))
            ]
            bounds = [*ends, "%s" if choose.random() < 0.1 else self.op(f"arith.constant {step} : index")]
            if (type := choose.choice(["index"] * 8 + ["i32", "i64"])) != "index":
                bounds = [self.op(f"arith.index_cast {bound} : index to {type}") for bound in bounds]
            head = "scf.for {} = {} to {} step {}".format(counter, *bounds)
        result = carried and self.name()
        head = f"{result} = {head} iter_args({running} = {carried}) -> (i32)" if carried else head
        self.lines.append(f"{head}{f' : {type}' * (type != 'index')} {{")
        inside = [*counters, counter if type == "index" else self.op(f"arith.index_cast {counter} : {type} to index")]
        yielded = self.body(inside, depth - 1, running)
        self.lines += [f"{'affine' if self.is_affine else 'scf'}.yield {yielded} : i32"] if carried else []
        self.lines.append("}")
        return result

    def body(self, counters, depth, running):
        choose = self.choose
        if depth == 0:
            for _ in range(choose.choice([0, 1] if running else [1, 1, 1, 2, 3])):
                self.statement(counters)
            return running and self.update(running, self.load(choose.choice("abc"), self.subscripts(counters)))
        if choose.random() < 0.2:
            self.statement(counters)
        running = self.loop(counters, depth, running)
        if choose.random() < 0.15:
            self.loop(counters, 1, None)
        if choose.random() < 0.15:
            self.statement(counters)
        if choose.random() < 0.1:  # a sum of its own, stored afterwards
            total = self.loop(counters, 1, self.op("arith.constant 0 : i32"))
            self.store(total, choose.choice("abc"), self.subscripts(counters))
        return running

    def update(self, running, term):
        """A reduction, or a hash, in which the order shows."""
        name = self.choose.choice(["addi", "addi", "maxsi", "hash"])
        if name == "hash":
            running = self.op(f"arith.muli {running}, {self.op('arith.constant 3 : i32')} : i32")
        return self.op(f"arith.{name.replace('hash', 'xori')} {running}, {term} : i32")

    def subscripts(self, counters):
        dims = [f"d{depth}" for depth in range(len(counters))]
        usual = ["0", "0", *dims][-2:]
        odd = [
            self.choose.choice(["0", *dims, *(f"{a} + {b}" for a, b in itertools.combinations(dims, 2))]) for _ in "ij"
        ]
        return [
            f"{each} + {MIDDLE + self.choose.choice([0, 0, 0, 0, 1, -1])}"
            for each in self.choose.choice([usual, usual, odd])
        ], counters

    def place(self, array, subscripts):
        forms, counters = subscripts
        indices = [self.op(f"affine.apply {self.applied([form], counters)}") for form in forms]
        return f"%{array}[{', '.join(indices)}] : {TYPE}"

    def load(self, array, subscripts):
        return self.op(f"{'affine' if self.is_affine else 'memref'}.load {self.place(array, subscripts)}")

    def store(self, value, array, subscripts):
        place = self.place(array, subscripts)
        self.lines.append(f"{'affine' if self.is_affine else 'memref'}.store {value}, {place}")

    def statement(self, counters):
        choose = self.choose
        is_guarded = self.is_affine and counters and choose.random() < 0.1
        if is_guarded:
            self.lines.append(f"affine.if affine_set<(i, j) : (i + j >= 3)>({counters[0]}, {counters[-1]}) {{")
        target, subscripts = choose.choice("abc"), self.subscripts(counters)
        term = self.load(choose.choice("abc"), self.subscripts(counters))
        self.store(self.update(self.load(target, subscripts), term), target, subscripts)
        self.lines += ["}"] if is_guarded else []
