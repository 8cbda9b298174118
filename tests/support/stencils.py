"""Payloads that are chains of stencils."""

BOX = [(row, column) for row in range(3) for column in range(3)]
COLUMN = [(row, 0) for row in range(3)]
STAGES = 'stages = match("linalg.generic")\nlast = stages[-1]\nbefore = stages[0:-1]\n'


def _type(shape):
    return f"tensor<{'x'.join('?' if size is None else str(size) for size in shape)}xf32>"


def pipeline(stages, rows, columns):
    """Each stage alternately adds and subtracts the taps of the one before. The result has these sizes."""
    halos = [[max(tap[axis] for tap in taps) for axis in (0, 1)] for taps in stages]
    shape = [size and size + sum(halo[axis] for halo in halos) for axis, size in enumerate((rows, columns))]
    lines = [f"func.func @main(%s0: {_type(shape)}) -> {_type((rows, columns))} {{"]
    for axis in (0, 1):
        lines += [
            f"%c{axis} = arith.constant {axis} : index",
            f"%n0_{axis} = tensor.dim %s0, %c{axis} : {_type(shape)}",
        ]
    for at, (taps, halo) in enumerate(zip(stages, halos, strict=True), 1):
        source, shape = _type(shape), [size and size - extra for size, extra in zip(shape, halo, strict=True)]
        type, names = _type(shape), [f"%t{at}_{tap}" for tap in range(len(taps))]
        sizes = [str(size or f"%n{at}_{axis}") for axis, size in enumerate(shape)]
        for axis, extra in enumerate(halo):
            lines.append(f"%n{at}_{axis} = affine.apply affine_map<(n) -> (n - {extra})>(%n{at - 1}_{axis})")
        for name, tap in zip(names, taps, strict=True):
            part = f"{list(tap)} [{', '.join(sizes)}] [1, 1]"
            lines.append(f"{name} = tensor.extract_slice %s{at - 1}{part} : {source} to {type}")
        maps = ", ".join(["affine_map<(i, j) -> (i, j)>"] * (len(taps) + 1))
        lines += [
            f"%e{at} = tensor.empty({', '.join(size for size in sizes if '%' in size)}) : {type}",
            f'%s{at} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}',
            f"ins({', '.join(names)} : {', '.join([type] * len(taps))}) outs(%e{at} : {type}) {{",
            f"^bb0(%a0: f32, {''.join(f'%x{tap}: f32, ' for tap in range(1, len(taps)))}%out: f32):",
            *(f"%a{tap} = arith.{('add', 'sub')[tap % 2]}f %a{tap - 1}, %x{tap} : f32" for tap in range(1, len(taps))),
            f"linalg.yield %a{len(taps) - 1} : f32 }} -> {type}",
        ]
    return "\n".join([*lines, f"return %s{len(stages)} : {_type(shape)} }}"])
