"""Readers and builders for the ops that many rewrites share, over their generic form."""
