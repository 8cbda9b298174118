"""Bufferize a payload, check that it still computes the same, and count what is left."""

import re
from collections import Counter

import payload_ir
from payload_ir import evaluate
from payload_ir.call_convention import compare, find_entry, random_arguments
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.bufferize import bufferize

CONSTANTS = "\n".join(
    [*(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8)), "%one = arith.constant 1.0 : f32"]
)


def payload(text):
    """`T8` is `tensor<8xf32>`, `M4x?` is `memref<4x?xf32>`, and `CONSTANTS` defines `%c0`, `%one` and so on."""
    text = re.sub(r"\b([TM])([\d?][\d?x]*)", lambda m: f"{'tensor' if m[1] == 'T' else 'memref'}<{m[2]}xf32>", text)
    return payload_ir.parse(text.replace("CONSTANTS", CONSTANTS))


class Bufferized:
    def __init__(self, text, runs=True, read_only=False, **options):
        self.module = payload(text)
        if read_only:
            options["entry"] = find_entry(self.module, "main")
        self.copies = bufferize(Rewriter(), self.module, **options)
        self.text = str(self.module)
        reread = payload_ir.parse(self.text)
        if runs:
            before, after = evaluate.prepare(payload(text)), evaluate.prepare(reread, check_leaks=True)
            for seed in range(3):
                arguments = random_arguments(before.signature, seed)
                assert compare(*(before.signature.observe(kernel, arguments) for kernel in (after, before))) is None
        self.counts = Counter(op.name for op in self.module.walk())

    @property
    def work(self):
        """Allocations and copies."""
        return self.counts["memref.alloc"], self.counts["memref.copy"]

    def function(self, name):
        return next(line for line in self.text.splitlines() if "func.func" in line and f"@{name}(" in line)
