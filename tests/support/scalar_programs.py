"""Random integer programs, full of repeated arithmetic, branches, loops, and loads and stores that may alias."""

import random

import numpy as np

BUFFER = "memref<4xindex>"
_ARITHMETIC = ["addi", "addi", "muli", "subi", "andi", "xori", "minsi", "maxsi"]
_CONSTANTS = {f"%c{n}".replace("-", "m"): n for n in (-2, 0, 1, 2, 3, 4)}


class ScalarWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.names, self.repeatable = [], 0, []

    def program(self):
        self.lines = [f"func.func @main(%a: index, %b: index, %p: i1, %m: {BUFFER}) -> (index, index, index) {{"]
        self.lines += [f"{name} = arith.constant {number} : index" for name, number in _CONSTANTS.items()]
        self.lines += [
            "%true = arith.constant true",
            "%false = arith.constant false",
            f"%own = memref.alloca() : {BUFFER}",
        ]
        self.lines += [
            f"memref.copy %m, %own : {BUFFER} to {BUFFER}",
            f"%either = arith.select %p, %m, %own : {BUFFER}",
        ]
        scope = ["%a", "%b"]
        self.statements(scope, self.random.randint(3, 8), depth=3)
        self.lines += [f"return {self.passed(scope, 3)}", "}"]
        return "\n".join(self.lines)

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def pick(self, scope):
        return self.random.choice(self.random.choice([scope[-2:], scope[-2:], scope, list(_CONSTANTS)]))

    def emit(self, text):
        value = self.name()
        self.lines.append(f"{value} = {text}")
        return value

    def passed(self, scope, count):
        return f"{', '.join(self.pick(scope) for _ in range(count))} : {self.types(count)}"

    def types(self, count):
        return ", ".join(["index"] * count)

    def open(self, text, count):
        results = [self.name() for _ in range(count)]
        self.lines.append(f"{', '.join(results)} = {text}")
        return results

    def condition(self, scope):
        predicate = self.random.choice(["eq", "ne", "slt", "sge", "ult"])
        value = self.random.choice(["%p", "%p", "%true", "%false", None, None, None])
        value = value or self.emit(f"arith.cmpi {predicate}, {self.pick(scope)}, {self.pick(scope)} : index")
        return self.emit(f"arith.xori {value}, %true : i1") if self.random.random() < 0.2 else value

    def small(self, scope):
        return self.random.choice([*_CONSTANTS, "%a", "%b", None]) or self.emit(
            f"arith.andi {self.pick(scope)}, %c3 : index"
        )

    def statements(self, scope, count, depth):
        simple = [
            self.arithmetic,
            self.arithmetic,
            self.again,
            self.again,
            self.load,
            self.store,
            self.select,
            self.divide,
        ]
        nested = [self.branch, self.branch, self.loop, self.loop, self.while_loop, self.switch, self.blocks]
        for _ in range(count):
            self.random.choice(simple + nested * (depth > 0))(scope, depth - 1)

    def body(self, scope, depth, count, terminator="scf.yield"):
        self.statements(scope, self.random.choice([0, 0, 1, 2, 3]), depth)
        self.lines.append(f"{terminator} {self.passed(scope, count)}")

    def remember(self, scope, text, operands):
        self.repeatable.append((text, operands))
        scope.append(self.emit(text))

    def arithmetic(self, scope, _):
        a, b = self.pick(scope), self.pick(scope)
        self.remember(scope, f"arith.{self.random.choice(_ARITHMETIC)} {a}, {b} : index", [a, b])

    def again(self, scope, _):
        visible = [text for text, operands in self.repeatable if all(v in scope or v in _CONSTANTS for v in operands)]
        scope += [self.emit(self.random.choice(visible))] if visible else []

    def place(self):
        return f"{self.random.choice(['%m', '%own', '%either'])}[%c{self.random.randrange(2)}] : {BUFFER}"

    def load(self, scope, _):
        self.remember(scope, f"memref.load {self.place()}", [])

    def store(self, scope, _):
        self.lines.append(f"memref.store {self.pick(scope)}, {self.place()}")

    def select(self, scope, _):
        scope.append(self.emit(f"arith.select {self.condition(scope)}, {self.pick(scope)}, {self.pick(scope)} : index"))

    def divide(self, scope, _):
        divisor = self.pick(scope)
        (result,) = self.open(f"scf.if {self.emit(f'arith.cmpi ne, {divisor}, %c0 : index')} -> index {{", 1)
        self.lines += [
            f"scf.yield {self.emit(f'arith.divui {self.pick(scope)}, {divisor} : index')} : index",
            "} else {",
        ]
        self.lines += [f"scf.yield {self.passed(scope, 1)}", "}"]
        scope.append(result)

    def branch(self, scope, depth):
        count = self.random.randint(1, 2)
        results = self.open(f"scf.if {self.condition(scope)} -> ({self.types(count)}) {{", count)
        for end in ("} else {", "}"):
            self.body(list(scope), depth, count)
            self.lines.append(end)
        scope += results

    def switch(self, scope, depth):
        results = self.open(f"scf.index_switch {self.small(scope)} -> index", 1)
        for case in ("case 1", "case 3", "default"):
            self.lines.append(f"{case} {{")
            self.body(list(scope), depth, 1)
            self.lines.append("}")
        scope += results

    def carry(self, scope, count):
        carried = [self.name() for _ in range(count)]
        return carried, ", ".join(f"{name} = {self.pick(scope)}" for name in carried)

    def loop(self, scope, depth):
        count, counter, step = self.random.randint(1, 3), self.name(), f"%c{self.random.randint(1, 3)}"
        carried, inits = self.carry(scope, count)
        header = f"scf.for {counter} = {self.small(scope)} to {self.small(scope)} step {step} iter_args({inits})"
        results = self.open(f"{header} -> ({self.types(count)}) {{", count)
        for _ in range(self.random.randrange(3)):  # the counter's only user, as range folding wants it
            other = self.random.choice([counter, self.small(scope)])
            counter = self.emit(f"arith.{self.random.choice(['addi', 'muli'])} {counter}, {other} : index")
        self.body([*scope, counter, *carried], depth, count)
        self.lines.append("}")
        scope += results

    def while_loop(self, scope, depth):
        count, passed, (trip, next_trip) = (
            self.random.randint(1, 2),
            self.random.randint(1, 3),
            (self.name(), self.name()),
        )
        carried, inits = self.carry(scope, count)
        types = f"({self.types(count + 1)}) -> ({self.types(passed + 1)})"
        results = self.open(f"scf.while ({trip} = %c0, {inits}) : {types} {{", passed + 1)
        inner = [*scope, *carried]
        going = self.emit(f"arith.cmpi slt, {trip}, {self.small(scope)} : index")
        self.statements(inner, self.random.randrange(2), depth)
        if self.random.random() < 0.3:
            guarded = self.open(f"scf.if {going} -> index {{", 1)
            self.body(list(inner), 0, 1)
            self.lines += ["} else {", f"scf.yield {self.passed(inner, 1)}", "}"]
            inner += guarded
        self.lines.append(f"scf.condition({going}) {trip}, {self.passed(inner, passed)}, index")
        arguments = [self.name() for _ in range(passed)]
        self.lines += ["} do {", f"^bb0({', '.join(f'{name}: index' for name in (next_trip, *arguments))}):"]
        self.body([*scope, *arguments], depth, count, f"scf.yield {self.emit(f'arith.addi {next_trip}, %c1 : index')},")
        self.lines[-1] += ", index"
        self.lines.append("}")
        scope += results

    def blocks(self, scope, depth):
        """A diamond inside a loop of two trips."""
        head, left, right, join, end = (self.name().replace("%", "^") for _ in range(5))
        trip, carried, merged = self.name(), self.name(), self.name()
        results = self.open("scf.execute_region -> index {", 1)
        self.lines += [
            f"cf.br {head}(%c0, {self.passed(scope, 1)}, index)",
            f"{head}({trip}: index, {carried}: index):",
        ]
        inner = [*scope, carried]
        self.statements(inner, self.random.randrange(2), 0)
        self.lines.append(f"cf.cond_br {self.condition(inner)}, {left}, {right}")
        for block in (left, right):
            self.lines.append(f"{block}:")
            self.body(list(inner), min(depth, 1), 1, f"cf.br {join}(")
            self.lines[-1] += ")"
        self.lines.append(f"{join}({merged}: index):")
        inner.append(merged)
        self.statements(inner, self.random.randrange(2), 0)
        again, following = (
            self.emit(f"arith.cmpi eq, {trip}, %c0 : index"),
            self.emit(f"arith.addi {trip}, %c1 : index"),
        )
        self.lines += [f"cf.cond_br {again}, {head}({following}, {self.passed(inner, 1)}, index), {end}", f"{end}:"]
        self.lines += [f"scf.yield {self.passed(inner, 1)}", "}"]
        scope += results


def random_scalar_program(seed):
    numbers = random.Random(seed)
    arguments = [
        numbers.randint(-2, 5),
        numbers.randint(-2, 5),
        numbers.random() < 0.5,
        np.array(numbers.sample(range(9), 4)),
    ]
    return ScalarWriter(seed).program(), arguments
