"""The schedule's syntax tree, and its three spellings."""
