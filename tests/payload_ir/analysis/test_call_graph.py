import payload_ir
from payload_ir.analysis.call_graph import CallGraph
from payload_ir.core.symbols import name_of


def components(calls):
    bodies = {name: " ".join(f"call @{callee}() : () -> ()" for callee in callees) for name, callees in calls.items()}
    graph = CallGraph(
        payload_ir.parse("\n".join(f"func.func @{f}() {{ {body} return }}" for f, body in bodies.items()))
    )
    return [(sorted(map(name_of, found)), graph.is_recursive(found)) for found in graph.components()]


def test_callees_come_first_and_cycles_together():
    found = components({"a": "bd", "b": "c", "c": "be", "d": "de", "e": ""})
    assert found == [(["e"], False), (["b", "c"], True), (["d"], True), (["a"], False)]


def test_a_long_cycle():
    ((names, recursive),) = components({f"f{n}": [f"f{(n + 1) % 2000}"] for n in range(2000)})
    assert (len(names), recursive) == (2000, True)
