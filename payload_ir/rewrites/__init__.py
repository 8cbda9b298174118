"""One transformation per file. Each changes the IR through a Rewriter, or raises Refusal."""
