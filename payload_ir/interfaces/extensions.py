"""The casts that make a number wider and keep its value. Each has the operand `in`."""

INTEGER_EXTENSIONS = ("arith.extsi", "arith.extui")
EXTENSIONS = ("arith.extf", *INTEGER_EXTENSIONS)
SIGNED_EXTENSIONS = ("arith.extf", "arith.extsi")
"""The ones that a `vector.contract` does by itself to its narrow factors."""
