"""The exported functions around `@ts.main`: one pair that Python calls, or one function that C calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from payload_ir.native.codegen.entry import Port, Program
from payload_ir.native.codegen.support import pool_source, source
from payload_ir.native.executable import ALIGNMENT, Data
from payload_ir.native.targets import ARCHITECTURES
from payload_ir.target import Target

OUT_OF_MEMORY, WRONG_PROCESSOR = -1, -2
_POOL = "declare i32 @ts.parallel(ptr, ptr, i64, i64) nounwind"
_DIMENSIONS_FIELD = 16  # past `data`, in NumPy's C ABI


def _typed(arguments: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{type} {value}" for type, value in arguments)


def _launcher(program: Program, loads: Sequence[str]) -> str:
    """`@ts.launch` runs `@ts.main` in a workspace. `loads` define each port from `%ports`."""
    passed = [("ptr", "%scratch"), ("ptr", "%call"), *((port.type.name, f"%{port.name}") for port in program.ports)]
    return source(
        "launch.ll",
        loads="\n  ".join(loads),
        passed=_typed(passed),
        arena_start=ALIGNMENT,
        stacks_start=ALIGNMENT + program.arena_bytes,
    )


def python_module(program: Program, arguments: int) -> str:
    """`ts.run` takes the addresses of NumPy arrays, the results last, and a workspace. `ts.finish` frees its heap.

    It reads each array's `data` and `dimensions` itself, since asking Python takes microseconds. `ts.data_field` holds
    the offset of `data`, which depends on how Python was built.
    """
    loads = ["%data.field = load i64, ptr @ts.data_field"]
    for port in program.ports:
        name, array = f"%{port.name}", f"%{port._replace(dimension=None).name}.at"
        if port.dimension is None:
            loads += [
                f"{name}.item = getelementptr ptr, ptr %ports, i64 {port.position + arguments * port.is_result}",
                f"{name}.object = load ptr, ptr {name}.item, align 1",
                f"{name}.at = getelementptr i8, ptr {name}.object, i64 %data.field",
            ]
        else:
            loads += [
                f"{name}.field = getelementptr i8, ptr {array}, i64 {_DIMENSIONS_FIELD}",
                f"{name}.all = load ptr, ptr {name}.field",
                f"{name}.at = getelementptr i64, ptr {name}.all, i64 {port.dimension}",
            ]
        loads.append(f"{name} = load {port.type.name}, ptr {name}.at")
    data = (f"@{each.symbol} = external {_kind(each)} [0 x i8], align {each.alignment}" for each in program.unit.data)
    imports = (external.declaration() for external in program.unit.externals.values())
    return "\n".join([str(program.unit), _launcher(program, loads), _POOL, source("python.ll"), *data, *imports])


def c_module(program: Program, symbol: str, by_value: Mapping[Port, str]) -> str:
    """The function `symbol` takes the ports in order. `by_value` has the LLVM type of each scalar argument."""
    unit, parameters, stores, loads = program.unit, [], [], []
    for i, port in enumerate(program.ports):
        name, word = f"%{port.name}", f"%{port.name}.at = getelementptr i64, ptr %ports, i64 {i}"
        parameters.append((by_value.get(port, port.type.name), name))
        stores += [word, f"store {parameters[-1][0]} {name}, ptr {name}.at"]
        loads += [word, f"{name} = " + ("getelementptr i8" if port in by_value else f"load {port.type.name}")]
        loads[-1] += f", ptr {name}.at"
    exported = source(
        "object.ll",
        symbol=symbol,
        parameters=_typed(parameters),
        count=len(program.ports),
        stores="\n  ".join(stores),
        alignment=ALIGNMENT,
        workspace_bytes=program.needs.workspace_bytes,
        has_variables=int(any(each.is_variable for each in unit.data)),
        tests="\n".join(_feature_tests(unit.target)),
        out_of_memory=OUT_OF_MEMORY,
        wrong_processor=WRONG_PROCESSOR,
    )
    pool = pool_source(unit.target, "internal") if unit.is_parallel else _POOL
    probe = ARCHITECTURES[unit.target.architecture].probe
    others = [*map(_definition, unit.data), *(external.bound_by_name() for external in unit.externals.values())]
    return "\n".join([str(unit), _launcher(program, loads), pool, probe, exported, *others])


def _feature_tests(target: Target) -> list[str]:
    """Blocks that go to `%lacking` at the first flag that is not set."""
    features = ARCHITECTURES[target.architecture].features
    flags = [flag for feature, flags in features.items() if feature in target.features for flag in flags]
    return [
        f"  %word{i} = call i32 @ts.probe({_typed(('i32', str(number)) for number in flag.word)})\n"
        f"  %shifted{i} = lshr i32 %word{i}, {flag.bit}\n"
        f"  %set{i} = trunc i32 %shifted{i} to i1\n"
        f"  br i1 %set{i}, label %passed{i}, label %lacking\n"
        f"passed{i}:"
        for i, flag in enumerate(flags)
    ]


def _kind(data: Data) -> str:
    return "global" if data.is_variable else "constant"


def _definition(data: Data) -> str:
    value = 'c"\\' + data.contents.hex("\\") + '"' if data.contents else "zeroinitializer"
    return f"@{data.symbol} = internal {_kind(data)} [{data.size} x i8] {value}, align {data.alignment}"
