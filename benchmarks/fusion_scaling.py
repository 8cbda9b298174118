"""How the time to tile, fuse and pack grows with the payload: ten times the ops should take at most twelve times as long."""

import gc
import time

import payload_ir
import transform_script
from payload_ir.core.ir import Operation

TYPE = "tensor<64x64xf32>"


def payload(layers: int, with_matmuls: bool) -> Operation:
    lines = [
        f"func.func @main(%x0: {TYPE}, %w: {TYPE}) -> {TYPE} {{",
        f"%zero = arith.constant 0.0 : f32\n%empty = tensor.empty() : {TYPE}",
    ]
    for layer in range(layers):
        source = f"%x{layer}"
        if with_matmuls:
            lines += [
                f"%f{layer} = linalg.fill ins(%zero : f32) outs(%empty : {TYPE}) -> {TYPE}",
                f"%m{layer} = linalg.matmul ins({source}, %w : {TYPE}, {TYPE}) outs(%f{layer} : {TYPE}) -> {TYPE}",
            ]
            source = f"%m{layer}"
        lines.append(f"%x{layer + 1} = linalg.exp ins({source} : {TYPE}) outs(%empty : {TYPE}) -> {TYPE}")
    return payload_ir.parse("\n".join([*lines, f"return %x{layers} : {TYPE}", "}"]))


EACH_LAYER = """
for op in match("linalg.exp") {
  matmul = producer(op, operand=0)
  fill = producer(matmul, operand=2)
  blocks = tile(op, sizes=[0, 32], parallel=true)
  tiles = tile(op, sizes=[6, 16])
  fuse_producer(matmul, into=tiles[-1])
  fuse_producer(fill, into=tiles[-1])
  pack_operand(matmul, operand=1, at=blocks)
}"""
ONE_CHAIN = 'tile_and_fuse(match("linalg.exp")[-1], sizes=[6, 16])'


def seconds(layers: int, with_matmuls: bool, text: str) -> float:
    module, schedule = payload(layers, with_matmuls), transform_script.parse(text)
    gc.collect()
    start = time.process_time()
    transform_script.apply(module, schedule)
    return time.process_time() - start


def main() -> None:
    for name, layers, with_matmuls, text in [
        ("a nest per layer", 50, True, EACH_LAYER),
        ("one chain", 300, False, ONE_CHAIN),
    ]:
        small, large = (seconds(count, with_matmuls, text) for count in (layers, 10 * layers))
        print(f"{name}: {layers} layers {small:.2f} s, {10 * layers} layers {large:.2f} s, {large / small:.1f} times")


if __name__ == "__main__":
    main()
