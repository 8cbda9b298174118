"""One transformation per file. Each changes the IR through a Rewriter, or raises Refusal."""

import payload_ir.dialects  # noqa: F401 (declares the ops that are built here)
