"""Random programs that update, slice, carry and pass a few small tensors in every way that invites aliasing."""

import random

WHOLE, HALF, SQUARE = "tensor<8xi32>", "tensor<4xi32>", "tensor<2x4xi32>"
_SAME, _REVERSED = "affine_map<(i) -> (i)>", "affine_map<(i) -> ({} - i)>"
_PRELUDE = [f"%c{n} = arith.constant {n} : index" for n in range(5)]


class ProgramWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.names = 0
        self.functions = []

    def program(self):
        for number in range(self.random.randrange(3)):
            self.function(f"helper{number}", "private ", self.random.randint(1, 4))
        self.function("main", "", self.random.randint(2, 9))
        return "\n".join(self.lines)

    def function(self, name, visibility, length):
        inputs, results = [WHOLE, HALF, *self.types()], self.types()
        scope = [(self.name(), type) for type in inputs]
        parameters = ", ".join(f"{value}: {type}" for value, type in scope)
        self.lines += [
            f"func.func {visibility}@{name}({parameters}, %n: index) -> ({', '.join(results)}) {{",
            *_PRELUDE,
        ]
        scope += [(f"%c{n}", "index") for n in range(4)] + [("%n", "index")]
        self.emit(scope, "i32", f"arith.constant {self.random.randint(1, 9)} : i32")
        if visibility and self.random.random() < 0.2:
            self.recursion(scope, name, inputs, results)
        self.statements(scope, length, depth=3 if name == "main" else 1)
        self.finish("return", scope, results)
        self.lines.append("}")
        self.functions.append((name, inputs, results))

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def types(self):
        return self.random.choices([WHOLE, WHOLE, HALF], k=self.random.randint(1, 3))

    def pick(self, scope, type):
        values = [value for value, its_type in scope if its_type == type]
        return self.random.choice(values[-2:] if self.random.random() < 0.5 else values)

    def emit(self, scope, type, text):
        value = self.name()
        self.lines.append(f"{value} = {text}")
        scope.append((value, type))
        return value

    def open(self, types, text):
        results = [(self.name(), type) for type in types]
        self.lines.append(f"{', '.join(value for value, _ in results)} = {text}")
        return results

    def passed(self, scope, types):
        return f"{', '.join(self.pick(scope, type) for type in types)} : {', '.join(types)}"

    def finish(self, terminator, scope, types):
        self.lines.append(f"{terminator} {self.passed(scope, types)}")

    def condition(self, scope):
        return self.emit([], "i1", f"arith.cmpi ult, {self.pick(scope, 'index')}, {self.pick(scope, 'index')} : index")

    def statements(self, scope, count, depth):
        simple = [self.fill, self.generic, self.generic, self.insert, self.extract, self.slice, self.insert_slice]
        simple += [self.tile, self.constant, self.select, self.reshape, self.transfer, self.call, self.cast]
        nested = [self.branch, self.loop, self.loop, self.while_loop, self.forall, self.blocks, self.tiled_loop]
        for _ in range(count):
            if depth and self.random.random() < 0.3:
                self.random.choice(nested)(scope, depth - 1)
            else:
                self.random.choice(simple)(scope, self.random.choice([WHOLE, HALF]))

    def body(self, scope, depth):
        self.statements(scope, self.random.randint(0, 3), depth)
        return scope

    def destination(self, scope, type):
        return self.emit([], type, f"tensor.empty() : {type}") if self.random.random() < 0.4 else self.pick(scope, type)

    def fill(self, scope, type):
        outs = self.destination(scope, type)
        self.emit(scope, type, f"linalg.fill ins({self.pick(scope, 'i32')} : i32) outs({outs} : {type}) -> {type}")

    def generic(self, scope, type, outs=None):
        updates = self.random.random() < 0.5
        outs = outs or (self.pick(scope, type) if updates else self.destination(scope, type))
        read = self.random.choice([_SAME, _SAME, _REVERSED.format(7 if type == WHOLE else 3)])
        return self.emit(
            scope,
            type,
            f'linalg.generic {{indexing_maps = [{read}, {_SAME}], iterator_types = ["parallel"]}} '
            f"ins({self.pick(scope, type)} : {type}) outs({outs} : {type}) {{ ^bb0(%x: i32, %y: i32):\n"
            f"%sum = arith.addi %x, {'%y' if updates else self.pick(scope, 'i32')} : i32\n"
            f"linalg.yield %sum : i32 }} -> {type}",
        )

    def insert(self, scope, type):
        place = f"{self.pick(scope, type)}[{self.pick(scope, 'index')}]"
        self.emit(scope, type, f"tensor.insert {self.pick(scope, 'i32')} into {place} : {type}")

    def extract(self, scope, type):
        self.emit(scope, "i32", f"tensor.extract {self.pick(scope, type)}[{self.pick(scope, 'index')}] : {type}")

    def part(self, scope):
        return self.random.choice(
            ["[0] [4] [1]", "[4] [4] [1]", "[1] [4] [2]", f"[{self.pick(scope, 'index')}] [4] [1]"]
        )

    def slice(self, scope, _, whole=None, part=None):
        place = f"{whole or self.pick(scope, WHOLE)}{part or self.part(scope)}"
        return self.emit(scope, HALF, f"tensor.extract_slice {place} : {WHOLE} to {HALF}")

    def insert_slice(self, scope, _, whole=None, part=None):
        place = f"{whole or self.pick(scope, WHOLE)}{part or self.part(scope)}"
        return self.emit(
            scope, WHOLE, f"tensor.insert_slice {self.pick(scope, HALF)} into {place} : {HALF} into {WHOLE}"
        )

    def tile(self, scope, _, whole=None, part=None):
        whole, part = whole or self.pick(scope, WHOLE), part or self.part(scope)
        self.generic(scope, HALF, self.slice(scope, HALF, whole, part))
        self.statements(scope, self.random.randrange(2), depth=0)
        return self.insert_slice(scope, WHOLE, whole, part)

    def constant(self, scope, type):
        numbers = self.random.choices(range(9), k=8 if type == WHOLE else 4)
        self.emit(scope, type, f"arith.constant dense<{self.random.choice([numbers, numbers[0]])}> : {type}")

    def select(self, scope, type):
        choices = f"{self.pick(scope, type)}, {self.pick(scope, type)}"
        self.emit(scope, type, f"arith.select {self.condition(scope)}, {choices} : {type}")

    def cast(self, scope, type):
        loose = self.emit([], "", f"tensor.cast {self.pick(scope, type)} : {type} to tensor<?xi32>")
        changed = self.emit([], "", f"tensor.insert {self.pick(scope, 'i32')} into {loose}[%c1] : tensor<?xi32>")
        self.emit(scope, type, f"tensor.cast {changed} : tensor<?xi32> to {type}")

    def reshape(self, scope, type):
        whole = self.pick(scope, WHOLE)
        square = self.emit([], "", f"tensor.expand_shape {whole} [[0, 1]] output_shape [2, 4] : {WHOLE} into {SQUARE}")
        if type == WHOLE:
            changed = self.emit([], "", f"tensor.insert {self.pick(scope, 'i32')} into {square}[%c1, %c2] : {SQUARE}")
            self.emit(scope, WHOLE, f"tensor.collapse_shape {changed} [[0, 1]] : {SQUARE} into {WHOLE}")
        elif self.random.random() < 0.5:
            self.emit(scope, HALF, f"tensor.extract_slice {square}[1, 0] [1, 4] [1, 1] : {SQUARE} to {HALF}")
        else:
            block = self.emit(
                [], "", f"tensor.extract_slice {square}[0, 1] [2, 2] [1, 1] : {SQUARE} to tensor<2x2xi32>"
            )
            self.emit(scope, HALF, f"tensor.collapse_shape {block} [[0, 1]] : tensor<2x2xi32> into {HALF}")

    def transfer(self, scope, type):
        source, target = (f"{self.pick(scope, type)}[{self.pick(scope, 'index')}]" for _ in range(2))
        vector = self.emit([], "", f"vector.transfer_read {source}, {self.pick(scope, 'i32')} : {type}, vector<4xi32>")
        self.emit(scope, type, f"vector.transfer_write {vector}, {target} : vector<4xi32>, {type}")

    def call(self, scope, _, callee=None, count="%n"):
        if callee or self.functions:
            name, inputs, results = callee or self.random.choice(self.functions)
            arguments = ", ".join(self.pick(scope, type) for type in inputs)
            signature = f"({', '.join(inputs)}, index) -> ({', '.join(results)})"
            scope += self.open(results, f"func.call @{name}({arguments}, {count}) : {signature}")

    def recursion(self, scope, name, inputs, results):
        deeper = self.emit([], "i1", "arith.cmpi ugt, %n, %c0 : index")
        joined, inner = self.open(results, f"scf.if {deeper} -> ({', '.join(results)}) {{"), self.body([*scope], 0)
        self.call(inner, None, (name, inputs, results), self.emit([], "", "arith.subi %n, %c1 : index"))
        self.finish("scf.yield", inner, results)
        self.lines.append("} else {")
        self.finish("scf.yield", scope, results)
        self.lines.append("}")
        scope += joined

    def branch(self, scope, depth):
        types = self.types()
        results = self.open(types, f"scf.if {self.condition(scope)} -> ({', '.join(types)}) {{")
        for closing in ("} else {", "}"):
            self.finish("scf.yield", self.body([*scope], depth), types)
            self.lines.append(closing)
        scope += results

    def carry(self, scope, types):
        carried = [(self.name(), type) for type in types]
        return carried, ", ".join(f"{value} = {self.pick(scope, type)}" for value, type in carried)

    def loop(self, scope, depth):
        types, counter = self.types(), self.name()
        carried, inits = self.carry(scope, types)
        header = f"scf.for {counter} = %c0 to {self.pick(scope, 'index')} step %c1 iter_args({inits})"
        results = self.open(types, f"{header} -> ({', '.join(types)}) {{")
        self.finish("scf.yield", self.body([*scope, (counter, "index"), *carried], depth), types)
        self.lines.append("}")
        scope += results

    def tiled_loop(self, scope, _):
        counter, (((carried, _),), init) = self.name(), self.carry(scope, [WHOLE])
        results = self.open([WHOLE], f"scf.for {counter} = %c0 to %c2 step %c1 iter_args({init}) -> ({WHOLE}) {{")
        offset = self.emit([], "", f"arith.muli {counter}, %c4 : index")
        self.lines += [f"scf.yield {self.tile([*scope], None, carried, f'[{offset}] [4] [1]')} : {WHOLE}", "}"]
        scope += results

    def forall(self, scope, depth):
        counter, (((shared, _),), init) = self.name(), self.carry(scope, [WHOLE])
        trips = self.random.choice([1, 2, 2])
        results = self.open([WHOLE], f"scf.forall ({counter}) in ({trips}) shared_outs({init}) -> ({WHOLE}) {{")
        inner, offset = [*scope, (counter, "index")], self.emit([], "", f"arith.muli {counter}, %c4 : index")
        self.slice(inner, HALF, shared, f"[{offset}] [4] [1]")
        tile = self.pick(self.body(inner, depth), HALF)
        insert = f"tensor.parallel_insert_slice {tile} into {shared}[{offset}] [4] [1] : {HALF} into {WHOLE}"
        self.lines += [f"scf.forall.in_parallel {{ {insert} }}", "}"]
        scope += results

    def arguments(self, types):
        values = [(self.name(), type) for type in types]
        return values, ", ".join(f"{value}: {type}" for value, type in values)

    def while_loop(self, scope, depth):
        before, after, counter, last = self.types(), self.types(), self.name(), self.name()
        carried, inits = self.carry(scope, before)
        signature = f"(index, {', '.join(before)}) -> (index, {', '.join(after)})"
        results = self.open(["index", *after], f"scf.while ({counter} = %c0, {inits}) : {signature} {{")
        goes_on = self.emit([], "", f"arith.cmpi ult, {counter}, {self.pick(scope, 'index')} : index")
        inner = self.body([*scope, *carried], depth)
        values = ", ".join(self.pick(inner, type) for type in after)
        received, listed = self.arguments(after)
        self.lines.append(f"scf.condition({goes_on}) {counter}, {values} : index, {', '.join(after)}")
        self.lines.append(f"}} do {{ ^bb0({last}: index, {listed}):")
        inner = self.body([*scope, *received], depth)
        values = ", ".join(self.pick(inner, type) for type in before)
        following = self.emit([], "", f"arith.addi {last}, %c1 : index")
        self.lines += [f"scf.yield {following}, {values} : index, {', '.join(before)}", "}"]
        scope += results[1:]

    def blocks(self, scope, depth):
        """A loop made of branches, with a side exit."""
        types, carried_types, counter = self.types(), self.types(), self.name()
        results = self.open(types, f"scf.execute_region -> ({', '.join(types)}) {{")
        head, again, done = (self.name().replace("%", "^") for _ in range(3))

        def jump(inner, count):
            values = ", ".join(self.pick(inner, type) for type in carried_types)
            return f"{head}({count}, {values} : index, {', '.join(carried_types)})"

        entry = self.body([*scope], depth)
        self.lines.append(
            f"cf.cond_br {self.condition(entry)}, {done}({self.passed(entry, types)}), {jump(entry, '%c0')}"
        )
        carried, listed = self.arguments(carried_types)
        self.lines.append(f"{head}({counter}: index, {listed}):")
        inner = self.body([*entry, *carried], depth)
        goes_on = self.emit([], "", f"arith.cmpi ult, {counter}, %n : index")
        self.lines += [f"cf.cond_br {goes_on}, {again}, {done}({self.passed(inner, types)})", f"{again}:"]
        inner = self.body(inner, depth)
        self.lines.append(f"cf.br {jump(inner, self.emit([], '', f'arith.addi {counter}, %c1 : index'))}")
        received, listed = self.arguments(types)
        self.lines.append(f"{done}({listed}):")
        self.finish("scf.yield", self.body([*entry, *received], depth), types)
        self.lines.append("}")
        scope += results


def random_program(seed):
    """The text of a module. `@main` takes tensors of `i32` and, last, an index from 0 to 3."""
    return ProgramWriter(seed).program()
