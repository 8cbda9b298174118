"""Rules of `docs/architecture.md` that import-linter cannot see."""

import ast
from collections import defaultdict
from pathlib import Path

import payload_ir.dialects  # noqa: F401
from payload_ir.core.definition import DEFINITIONS

ROOT = Path(__file__).parents[1]


def nodes_in(*folders):
    for path in (path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))):
        yield from ((node, f"{path.relative_to(ROOT)}") for node in ast.walk(ast.parse(path.read_text())))


def op_named(node):
    return node.value if isinstance(node, ast.Constant) and node.value in DEFINITIONS else None


def is_arithmetic(name):
    return name.startswith(("arith.", "math.")) or name == "affine.apply"


def test_analyses_name_no_op_but_arithmetic():
    named = {(name, path) for node, path in nodes_in("payload_ir/analysis") if (name := op_named(node))}
    assert named
    assert [(name, path) for name, path in named if not is_arithmetic(name)] == []


def test_no_family_of_ops_is_listed_twice():
    places = defaultdict(list)
    for node, path in nodes_in("payload_ir", "transform_script"):
        names = frozenset(filter(None, map(op_named, getattr(node, "elts", ()))))
        if len(names) > 1 and not all(map(is_arithmetic, names)):
            places[names].append(path)
    assert places
    assert [(sorted(names), paths) for names, paths in places.items() if len(paths) > 1] == []
