"""From lowered IR to LLVM IR."""
