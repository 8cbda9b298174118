"""The native engine: LLVM IR through llvmlite, run in this process or written as an object file.

Importing this package or `targets` loads neither NumPy nor llvmlite; `kernel` and `objects` do.
"""
