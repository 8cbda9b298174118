"""How much one run of a payload may use."""

MAX_RUN_BYTES = 4 << 30
"""Of tensors and buffers that are alive at once."""

MAX_CALL_DEPTH = 10_000
