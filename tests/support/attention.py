"""Attention in the many ways that it is written."""

import random
from typing import NamedTuple

import numpy as np

MINUS_INFINITY = "0xFF800000"
CONDITIONS = {
    # What lets key `%j` through for row `%i`.
    "causal": "%ok = arith.cmpi sle, %j, %at : index",
    "future": "%no = arith.cmpi slt, %j, %at : index\n%ok = arith.xori %no, %true : i1",
    "window": """%gap = arith.subi %at, %j : index
        %near = arith.cmpi slt, %gap, %c3 : index
        %past = arith.cmpi sge, %gap, %c0 : index
        %ok = arith.andi %near, %past : i1""",
    "boolean": "%ok = arith.cmpf ogt, %given, %zero : f32",
}
MASKS = [None, "added", *CONDITIONS]
GUARDS = [None, "maximum", "all", "none counts"]


class Attention(NamedTuple):
    rows: int = 11
    keys: int = 10
    depth: int = 4
    heads: int = 2
    group: int = 1
    """How many heads share their keys and values."""
    is_dynamic: bool = False
    mask: str | None = "causal"
    shift: int = 0
    """Added to the row's position."""
    hidden: str = MINUS_INFINITY
    guard: str | None = None
    """How a row of -inf is found, to give zeros."""
    total: str = "f32"
    rounded: str | None = None
    adds_total: bool = False
    """Whether the softmax's sum has a second user."""

    @property
    def tolerance(self):
        return 2e-2 if self.rounded else 1e-4

    def arguments(self, seed=0):
        """Queries, keys, values and the mask."""
        shared, numbers = (self.heads // self.group, self.keys, self.depth), np.random.default_rng(seed)
        shapes = (self.heads, self.rows, self.depth), shared, shared, (self.rows, self.keys)
        q, k, v, given = (numbers.standard_normal(shape, np.float32) for shape in shapes)
        if seed % 3 == 1 and self.keys:
            q[0, -1, 0], given[0] = np.nan, -np.inf
            if self.mask in (None, "added") or (self.mask == "causal" and self.shift >= 0):  # these terms count
                v[-1, 0, 0], k[0, 0, 1] = np.inf, -np.inf
        return [q, k, v, given]

    def text(self):
        writer = _Writer(self)
        return writer.function(writer.result(writer.weights(writer.scores())))


def random_attention(seed):
    choose = random.Random(seed).choice
    return Attention(
        rows=choose([1, 5, 9, 17]),
        keys=choose([1, 4, 9, 13]),
        heads=4,
        group=choose([1, 2, 4]),
        is_dynamic=choose([False, False, True]),
        mask=choose([*MASKS, "causal", "window"]),
        shift=choose([0, 0, -3, 4]),
        hidden=choose([MINUS_INFINITY] * 4 + ["-1.0e9", "0xFF7FFFFF"]),
        guard=choose(GUARDS),
        total=choose(["f32", "f32", "f64"]),
        rounded=choose([None, None, None, "f16"]),
        adds_total=choose([False, False, True]),
    )


class _Writer:
    """A tensor is its name, the letters of its axes and its element type."""

    def __init__(self, case):
        self.case, self.lines = case, []
        rows, keys = ("?", "?") if case.is_dynamic else (case.rows, case.keys)
        self.sizes = {"h": case.heads, "s": case.heads // case.group, "g": case.group, "i": rows, "j": keys}
        self.sizes["d"] = case.depth
        self.q, self.k, self.v = ("%q", "hid", "f32"), ("%k", "sjd", "f32"), ("%v", "sjd", "f32")
        self.given = ("%mask", "ij", "f32")

    def type(self, tensor):
        return "tensor<" + "x".join([*(str(self.sizes[axis]) for axis in tensor[1]), tensor[2]]) + ">"

    def new(self, axes, element, op):
        tensor = (f"%t{len(self.lines)}", axes, element)
        self.lines.append(f"{tensor[0]} = {op} {self.type(tensor)}")
        return tensor

    def group(self, word, tensors):
        return f"{word}({', '.join(each[0] for each in tensors)} : {', '.join(map(self.type, tensors))})"

    def start(self, axes, element, value=None):
        sizes = ", ".join(f"%count_{axis}" for axis in axes if self.sizes[axis] == "?")
        empty = self.new(axes, element, f"tensor.empty({sizes}) :")
        fill = f"linalg.fill ins({value} : {element}) {self.group('outs', [empty])} ->"
        return self.new(axes, element, fill) if value else empty

    def generic(self, inputs, axes, element, body, first=None):
        """`inputs` are by the names of their elements. The body gives `%y`, and the running value is `%r`."""
        out = self.start(axes, element, first)
        loops = list(dict.fromkeys(axes + "".join(each[1] for each in inputs.values())))
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(each[1])})>" for each in (*inputs.values(), out))
        kinds = ('"parallel"' if loop in axes else '"reduction"' for loop in loops)
        elements = "".join(f"%{name}: {each[2]}, " for name, each in inputs.items())
        return self.new(
            axes,
            element,
            f"""linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
              {self.group("ins", inputs.values())} {self.group("outs", [out])} {{
            ^bb0({elements}%r: {element}):
              {body}
              linalg.yield {"%y" if body else "%x"} : {element}
            }} ->""",
        )

    def repeated(self, tensor, axes):
        wide = self.generic({"x": tensor}, "sg" + axes, "f32", "")
        return self.new(
            "h" + axes, "f32", f"tensor.collapse_shape {wide[0]} [[0, 1], [2], [3]] : {self.type(wide)} into"
        )

    def product(self, left, right, axes):
        zeros = self.start(axes, "f32", "%zero")
        return self.new(
            axes, "f32", f"linalg.batch_matmul {self.group('ins', [left, right])} {self.group('outs', [zeros])} ->"
        )

    def scores(self):
        mask, inputs = self.case.mask, {"x": self.product(self.q, self.repeated(self.k, "dj"), "hij")}
        if mask is None:
            return self.generic(inputs, "hij", "f32", "%y = arith.mulf %x, %scale : f32")
        body = "%s = arith.mulf %x, %scale : f32\n"
        if mask == "added":
            body += "%y = arith.addf %s, %given : f32"
        else:
            body += f"""%i = linalg.index 1 : index
                %j = linalg.index 2 : index
                %at = arith.addi %i, %shift : index
                {CONDITIONS[mask]}
                %y = arith.select %ok, %s, %hidden : f32"""
        return self.generic(inputs | {"given": self.given}, "hij", "f32", body)

    def weights(self, scores):
        case = self.case
        most = self.generic({"x": scores}, "hi", "f32", "%y = arith.maximumf %x, %r : f32", "%lowest")
        body = "%less = arith.subf %x, %m : f32\n%y = math.exp %less : f32"
        powers = self.generic({"x": scores, "m": most}, "hij", "f32", body)
        if case.total == "f64":
            body = "%w = arith.extf %x : f32 to f64\n%y = arith.addf %w, %r : f64"
            wide = self.generic({"x": powers}, "hi", "f64", body, "%wide_zero")
            self.total = self.generic({"x": wide}, "hi", "f32", "%y = arith.truncf %x : f64 to f32")
        else:
            self.total = self.generic({"x": powers}, "hi", "f32", "%y = arith.addf %x, %r : f32", "%zero")
        weights = self.generic({"x": powers, "t": self.total}, "hij", "f32", "%y = arith.divf %x, %t : f32")
        if case.guard:
            inputs = {"x": weights, "e": self.emptiness(scores, most)}
            weights = self.generic(inputs, "hij", "f32", "%y = arith.select %e, %zero, %x : f32")
        if case.rounded:
            weights = self.generic({"x": weights}, "hij", case.rounded, f"%y = arith.truncf %x : f32 to {case.rounded}")
        return weights

    def emptiness(self, scores, most):
        test = "arith.cmpf oeq, %x, %lowest : f32"
        if self.case.guard == "maximum":
            return self.generic({"x": most}, "hi", "i1", f"%y = {test}")
        if self.case.guard == "all":
            return self.generic({"x": scores}, "hi", "i1", f"%e = {test}\n%y = arith.andi %e, %r : i1", "%true")
        body = f"%e = {test}\n%n = arith.cmpi eq, %e, %false : i1\n%y = arith.ori %n, %r : i1"
        counts = self.generic({"x": scores}, "hi", "i1", body, "%false")
        return self.generic({"x": counts}, "hi", "i1", "%y = arith.xori %x, %true : i1")

    def result(self, weights):
        mixed = self.product(weights, self.repeated(self.v, "jd"), "hid")
        if self.case.adds_total:
            return self.generic({"x": mixed, "t": self.total}, "hid", "f32", "%y = arith.addf %x, %t : f32")
        return mixed

    def function(self, result):
        arguments = ", ".join(f"{each[0]}: {self.type(each)}" for each in (self.q, self.k, self.v, self.given))
        body = "\n".join(self.lines)
        return f"""func.func @main({arguments}) -> {self.type(result)} {{
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %c3 = arith.constant 3 : index
            %shift = arith.constant {self.case.shift} : index
            %true = arith.constant true
            %false = arith.constant false
            %zero = arith.constant 0.0 : f32
            %wide_zero = arith.constant 0.0 : f64
            %scale = arith.constant 0.5 : f32
            %lowest = arith.constant {MINUS_INFINITY} : f32
            %hidden = arith.constant {self.case.hidden} : f32
            %count_i = tensor.dim %q, %c1 : {self.type(self.q)}
            %count_j = tensor.dim %k, %c1 : {self.type(self.k)}
            {body}
            return {result[0]} : {self.type(result)}
        }}"""
