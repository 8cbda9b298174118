"""Running machine code in this process, or writing it as an object file."""
