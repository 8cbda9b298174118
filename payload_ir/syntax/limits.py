"""How large a payload's text may be."""

MAX_PAYLOAD_BYTES = 4 << 30

MAX_NESTING = 512
"""Of regions, types and attributes inside each other."""

MAX_AFFINE_TERMS = 200
"""In one result of an affine map."""

MAX_ALIAS_GROWTH, MAX_ALIAS_SLACK = 16, 64 << 20
"""All uses of aliases may stand for this many times the file's length, plus this many characters."""
