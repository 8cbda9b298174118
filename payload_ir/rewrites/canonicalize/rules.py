"""The set of patterns that every file in this folder adds to, by `@rule("op.name", ...)`."""

from payload_ir.rewrites.driver import Patterns

RULES = Patterns()
rule = RULES.on
