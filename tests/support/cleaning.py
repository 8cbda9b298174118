"""Short payloads for the clean-up steps, and their golden text."""

import re

import numpy as np

import payload_ir
from tests.support.scheduling import check, scheduled

PARAMETERS = {
    "a": "index",
    "b": "index",
    "n": "index",
    "p": "i1",
    "q": "i1",
    "x": "f32",
    "y": "f32",
    "m": "M8",
    "o": "M8",
}
_KINDS = {"T": "tensor", "M": "memref", "V": "vector"}
_SAMPLES = [
    {"a": 3, "b": 5, "n": 4, "p": True, "q": False, "x": 1.5, "y": -2.0},
    {"a": 1, "b": 1, "n": 0, "p": False, "q": True, "x": 0.25, "y": 3.0},
]


def spelled_out(text):
    """`T8` is `tensor<8xf32>`, and `M4x?` and `V4` are a memref and a vector."""
    return re.sub(r"\b([TMV])([\d?][\d?x]*)", lambda m: f"{_KINDS[m[1]]}<{m[2]}xf32>", text)


def main(body, extra="", others=""):
    """`@main` around a body. It takes `extra` and the `PARAMETERS` that the body names, and defines `%c4`, `%cm1`, `%true`."""
    names = set(re.findall(r"%(\w+)", body))
    parameters = [f"%{name}: {type}" for name, type in PARAMETERS.items() if name in names] + [extra] * bool(extra)
    constants = [
        f"%{n} = arith.constant {n[1:].replace('m', '-')} : index" for n in sorted(names) if re.fullmatch(r"cm?\d+", n)
    ]
    constants += [f"%{name} = arith.constant {name}" for name in ("true", "false") if name in names]
    returns = re.findall(r"(?<!\.)\breturn\b(?: .*? : (.*))?", body)
    lines = [f"func.func @main({', '.join(parameters)}) -> ({returns[0] if returns else ''}) {{", *constants, body]
    return spelled_out("\n".join([*lines, "" if returns else "return", "}", others]))


def checked(payload, schedule, **given):
    """`check` with both values of each flag, and with a loop to `%n` that runs and one that does not."""
    module = payload_ir.parse(payload)
    function = next(op for op in module.walk() if op.name == "func.func")
    random = np.random.default_rng(0)
    for sample in _SAMPLES if any(value.name in _SAMPLES[0] for value in function.body.arguments) else [{}]:
        known = sample | given
        arguments = [
            known[value.name]
            if value.name in known
            else random.random([size or 8 for size in value.type.shape], np.float32)
            for value in function.body.arguments
        ]
        after = check(module, schedule, *arguments)
    return after


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


def outline(module):
    """The names of the ops in `@main` without their dialects, constants and terminators; regions are in braces."""

    def of_region(region):
        return " ".join(filter(None, (of_op(op) for block in region.blocks for op in block)))

    def of_op(op):
        name = op.name.split(".")[-1]
        regions = [] if op.name.startswith("linalg.") and name != "generic" else op.regions
        hidden = name in ("constant", "yield", "return", "condition", "in_parallel") or op.name == "scf.reduce"
        return "" if hidden else name + "".join(f"{{{of_region(region)}}}" for region in regions if region.blocks)

    return of_region(ops(module, "func.func")[0].regions[0])


def body_text(module):
    """The printed lines of the first function's body, without indentation."""
    return [line.strip() for line in str(ops(module, "func.func")[0]).splitlines()[1:-1]]


def lines(text):
    return [line.strip() for line in spelled_out(text).strip().splitlines()]


def is_left_alone(payload, schedule):
    return str(scheduled(payload, schedule)) == str(payload_ir.parse(payload))


def canonical(body, extra="", **given):
    """The canonical form of a body, which must compute the same and be a fixed point."""
    module = checked(main(body, extra), "canonicalize()", **given)
    assert is_left_alone(str(module), "canonicalize()")
    return module


def computed(module):
    """`body_text` less the constants, which are written where they are used, and the `return`."""
    text = "\n".join(body_text(module)[:-1])
    for line, name, number in re.findall(r"^((%\w+) = arith.constant (\S+).*\n?)", text, re.M):
        text = re.sub(rf"{name}\b", number, text.replace(line, "", 1))
    return text.splitlines()
