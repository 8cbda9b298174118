"""The IR itself: types, attributes, ops, their records and the one rewriter."""
