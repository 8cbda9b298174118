"""Payloads that are shaped like models: a stack of layers, each of which reads the one before."""

import numpy as np

_PLANE = "affine_map<(i, j) -> (i, j)>"
_ROW = "affine_map<(i, j) -> (i)>"


def _product(name, source, weights, rows, depth, columns, at):
    type = f"tensor<{rows}x{columns}xf32>"
    return f"""
      %{name}e = tensor.empty() : {type}
      %{name}f = linalg.fill ins(%zero : f32) outs(%{name}e : {type}) -> {type} {at}
      %{name}p = linalg.matmul ins({source}, {weights} : tensor<{rows}x{depth}xf32>, tensor<{depth}x{columns}xf32>) outs(%{name}f : {type}) -> {type} {at}
      %{name} = linalg.tanh ins(%{name}p : {type}) outs(%{name}e : {type}) -> {type} {at}"""


def _layer(kind, name, source, rows, at):
    type, row = f"tensor<{rows}x32xf32>", f"tensor<{rows}xf32>"
    match kind:
        case "dense":
            return _product(name, source, "%w", rows, 32, 32, at)
        case "learnt":
            return _product(name, source, "%constant", rows, 32, 32, at)
        case "wide":
            return _product(f"{name}u", source, "%up", rows, 32, 48, at) + _product(
                name, f"%{name}u", "%down", rows, 48, 32, at
            )
        case "turn":
            return f"""
      %{name}s = tensor.extract_slice {source}[0, 0] [1, 32] [1, 1] : {type} to tensor<1x32xf32>
      %{name} = tensor.insert_slice %{name}s into {source}[1, 0] [1, 32] [1, 1] : tensor<1x32xf32> into {type} {at}"""
    return f"""
      %{name}e = tensor.empty() : {row}
      %{name}f = linalg.fill ins(%zero : f32) outs(%{name}e : {row}) -> {row} {at}
      %{name}s = linalg.reduce {{ arith.addf }} ins({source} : {type}) outs(%{name}f : {row}) dimensions = [1] {at}
      %{name} = linalg.generic {{indexing_maps = [{_PLANE}, {_ROW}, {_PLANE}], iterator_types = ["parallel", "parallel"]}}
          ins({source}, %{name}s : {type}, {row}) outs({source} : {type}) {{
        ^bb0(%element: f32, %sum: f32, %out: f32):
          %difference = arith.subf %element, %sum : f32
          linalg.yield %difference : f32
      }} -> {type} {at}"""


def stack(kinds, rows=12, named=True):
    """Each kind is dense, learnt (with constant weights), wide (two products), norm or turn (a copy of a row)."""
    type, weights = f"tensor<{rows}x32xf32>", np.arange(1024, dtype="<f4") % 3 / 16
    layers = (
        _layer(kind, f"x{n + 1}", f"%x{n}", rows, f'loc("block.{n}.{kind}")' * named) for n, kind in enumerate(kinds)
    )
    return f"""func.func @main(%x0: {type}, %w: tensor<32x32xf32>, %up: tensor<32x48xf32>, %down: tensor<48x32xf32>) -> {type} {{
      %zero = arith.constant 0.0 : f32
      %constant = arith.constant dense<"0x{weights.tobytes().hex()}"> : tensor<32x32xf32>{"".join(layers)}
      return %x{len(kinds)} : {type}
    }}"""
