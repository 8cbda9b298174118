"""Writing LLVM IR as text. Nothing here knows of payload ops."""
