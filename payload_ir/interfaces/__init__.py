"""What may be asked of an op, whatever its name."""
