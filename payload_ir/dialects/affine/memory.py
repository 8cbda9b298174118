"""Loads, stores and prefetches whose subscripts are an affine map."""

from __future__ import annotations

from typing import Any

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import ANY, Effect, EffectKind, Resource, always
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.core.types import I32, element_of
from payload_ir.dialects import declare as d
from payload_ir.dialects.affine import syntax
from payload_ir.dialects.affine.operands import APPLIED_MAPS, Applied, results_of, verify_operands
from payload_ir.dialects.declare import AFFINE_MAP, INDEX_TYPE, RANKED_MEMREF, VECTOR, op, require
from payload_ir.dialects.memref.syntax import PREFETCH_HINTS
from payload_ir.interfaces.accesses import use_of

_PLACE = {"memref": RANKED_MEMREF, "indices*": INDEX_TYPE}
_AT = "$memref `` custom<Subscripts>($indices, $map)"


def _maps(op: Operation) -> list[Applied]:
    return [(op.attribute("map", AffineMapAttr).value, op.group("indices"))]


def subscripts_of(op: Operation) -> list[Linear]:
    return results_of(*_maps(op))


def _verify(op: Operation) -> None:
    buffer = op.operand("memref").shaped
    count = len(op.attribute("map", AffineMapAttr).value.results)
    require(op, count == buffer.rank, f"needs {buffer.rank} subscripts for `{buffer}`, not {count}")
    verify_operands(op)


def _verify_vector(op: Operation) -> None:
    buffer, vector = op.operand("memref").shaped, (op.results or op.group("value"))[0].shaped
    require(
        op, buffer.element == vector.element and vector.rank <= buffer.rank, f"cannot access `{buffer}` as `{vector}`"
    )
    _verify(op)


def _declare(name: str, form: str, **record: Any) -> None:
    APPLIED_MAPS.of(name)(_maps)
    record["properties"] = {"map": AFFINE_MAP, **record.get("properties", {})}
    custom = {"Subscripts": syntax.SUBSCRIPTS, "Hints": PREFETCH_HINTS}
    # With a `finish`, no line is read by the pattern of another: its map depends on which names are the same.
    op(name, form, custom=custom, finish=lambda op: None, **record)


def _declare_access(name: str, form: str, is_vector: bool, is_write: bool, **record: Any) -> None:
    def access(op: Operation) -> Access:
        stored, rank = use_of(op, "value") if is_write else None, op.operand("memref").shaped.rank
        lanes = (stored.value if stored else op.result).shaped.rank if is_vector else 0
        return Access(use_of(op, "memref"), subscripts_of(op), stored, tuple(range(rank - lanes, rank)))

    def effects(op: Operation) -> list[Effect]:
        return [Effect(EffectKind.WRITE if is_write else EffectKind.READ, op.operand("memref"))]

    verify = _verify_vector if is_vector else _verify
    _declare(name, form, access=access, effects=effects, may_trap=always, verify=verify, **record)


_declare_access(
    "affine.load",
    f"{_AT} attr-dict `:` type($memref)",
    is_vector=False,
    is_write=False,
    operands=_PLACE,
    results={"result": ANY},
    types={"result": ("memref", element_of)},
)
_declare_access(
    "affine.store",
    f"$value `,` {_AT} attr-dict `:` type($memref)",
    is_vector=False,
    is_write=True,
    operands={"value": ANY, **_PLACE},
    types={"value": ("memref", element_of)},
)
_declare_access(
    "affine.vector_load",
    f"{_AT} attr-dict `:` type($memref) `,` type($result)",
    is_vector=True,
    is_write=False,
    operands=_PLACE,
    results={"result": VECTOR},
)
_declare_access(
    "affine.vector_store",
    f"$value `,` {_AT} attr-dict `:` type($memref) `,` type($value)",
    is_vector=True,
    is_write=True,
    operands={"value": VECTOR, **_PLACE},
)
_declare(
    "affine.prefetch",
    f"{_AT} `,` custom<Hints>($isWrite, $localityHint, $isDataCache) attr-dict `:` type($memref)",
    operands=_PLACE,
    properties={"isWrite": d.BOOLEAN, "localityHint": d.integer(I32), "isDataCache": d.BOOLEAN},
    effects=lambda op: [Effect(EffectKind.WRITE, op.operand("memref"), Resource.CACHE)],
    verify=_verify,
)
