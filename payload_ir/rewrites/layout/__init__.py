"""Rewrites that change where an operand's elements lie: padding and packing."""
