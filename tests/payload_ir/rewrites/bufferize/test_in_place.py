from pathlib import Path

import numpy as np
import pytest

import payload_ir
from payload_ir.call_convention import find_entry
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.rewrites.bufferize import bufferize
from tests.support.bufferizing import Bufferized, payload

WORKLOADS = sorted((Path(__file__).parents[4] / "workloads").glob("*.mlir"))


def test_a_write_goes_in_place_and_marks_the_argument():
    done = Bufferized("""func.func @main(%t: T8, %u: T8) -> T8 {
      %r = linalg.add ins(%t, %u : T8, T8) outs(%t : T8) -> T8
      return %r : T8 }""")
    assert done.work == (0, 0)
    assert done.function("main").count("payload.copy_on_entry") == 1


def test_a_later_read_forces_a_copy_that_names_both_ops():
    done = Bufferized("""func.func @main(%t: T8, %v: f32, %i: index) -> (T8, f32) {
      %new = tensor.insert %v into %t[%i] : T8
      %old = tensor.extract %t[%i] : T8
      return %new, %old : T8, f32 }""")
    ((op, cause),) = done.copies
    assert (op.name, cause.write.line, cause.read.line) == ("memref.copy", 2, 3)
    assert "copy_on_entry" not in done.text


def test_a_read_in_the_other_branch_is_no_conflict():
    done = Bufferized("""func.func @main(%t: T8, %c: i1) -> T8 { CONSTANTS
      %r = scf.if %c -> T8 {
        %a = tensor.insert %one into %t[%c0] : T8
        scf.yield %a : T8
      } else {
        %x = tensor.extract %t[%c0] : T8
        %b = tensor.insert %x into %t[%c1] : T8
        scf.yield %b : T8
      }
      return %r : T8 }""")
    assert done.work == (0, 0)


def test_a_read_on_the_next_trip_is_a_conflict():
    done = Bufferized("""func.func @main(%t: T8) -> f32 { CONSTANTS
      %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %one) -> f32 {
        %x = tensor.extract %t[%c0] : T8
        %u = tensor.insert %sum into %t[%c0] : T8
        %y = tensor.extract %u[%i] : T8
        %s = arith.addf %x, %y : f32
        scf.yield %s : f32
      }
      return %r : f32 }""")
    assert done.work == (1, 1)


def test_an_overwritten_destination_is_not_copied():
    done = Bufferized("""func.func @main(%t: T8) -> (T8, T8) {
      %r = linalg.exp ins(%t : T8) outs(%t : T8) -> T8
      return %r, %t : T8, T8 }""")
    assert done.work == (1, 0)


def test_elementwise_ops_run_on_their_dying_input():
    done = Bufferized("""func.func @main(%t: T8) -> T8 {
      %e = tensor.empty() : T8
      %a = linalg.exp ins(%t : T8) outs(%e : T8) -> T8
      %b = linalg.negf ins(%a : T8) outs(%e : T8) -> T8
      %c = arith.addf %b, %t : T8
      return %c : T8 }""")
    assert done.work == (1, 0)
    assert "copy_on_entry" not in done.text


def test_a_transpose_does_not_run_on_its_input():
    done = Bufferized("""func.func @main(%t: T4x4) -> T4x4 {
      %r = linalg.transpose ins(%t : T4x4) outs(%t : T4x4) permutation = [1, 0]
      return %r : T4x4 }""")
    assert done.work == (1, 0)


@pytest.mark.parametrize(
    "start", ["arith.constant dense<1.0> : T4x4", "linalg.fill ins(%one : f32) outs(%e : T4x4) -> T4x4"]
)
def test_a_shared_start_value_is_filled_again(start):
    done = Bufferized(f"""func.func @main(%x: T4x4) -> T4x4 {{ CONSTANTS
      %e = tensor.empty() : T4x4
      %start = {start}
      %a = linalg.matmul ins(%x, %x : T4x4, T4x4) outs(%start : T4x4) -> T4x4
      %b = linalg.matmul ins(%a, %x : T4x4, T4x4) outs(%start : T4x4) -> T4x4
      return %b : T4x4 }}""")
    assert (done.work, done.counts["linalg.fill"]) == ((2, 0), 2)


def test_disjoint_slices_are_updated_side_by_side():
    done = Bufferized("""func.func @main(%t: T8) -> T8 {
      %a = tensor.extract_slice %t[0] [4] [1] : T8 to T4
      %b = tensor.extract_slice %t[4] [4] [1] : T8 to T4
      %x = linalg.exp ins(%a : T4) outs(%a : T4) -> T4
      %y = linalg.negf ins(%b : T4) outs(%b : T4) -> T4
      %u = tensor.insert_slice %x into %t[0] [4] [1] : T4 into T8
      %v = tensor.insert_slice %y into %u[4] [4] [1] : T4 into T8
      return %v : T8 }""")
    assert done.work == (0, 0)


def test_an_overlapping_move_sets_only_the_tile_aside():
    done = Bufferized("""func.func @main(%t: T8) -> T8 {
      %a = tensor.extract_slice %t[0] [4] [1] : T8 to T4
      %u = tensor.insert_slice %a into %t[1] [4] [1] : T4 into T8
      return %u : T8 }""")
    assert done.work == (1, 2)
    assert "memref.alloc() {alignment = 64 : i64} : memref<4xf32>" in done.text


NEST = """func.func @main(%x: T7x8, %out: T7x8) -> T7x8 { CONSTANTS
  %r = scf.forall (%j) = (0) to (8) step (4) shared_outs(%all = %out) -> T7x8 {
    %columns = tensor.extract_slice %all[0, %j] [7, 4] [1, 1] : T7x8 to T7x4
    %c7 = arith.constant 7 : index
    %done = scf.for %i = %c0 to %c7 step %c3 iter_args(%block = %columns) -> T7x4 {
      %n = affine.min affine_map<(i) -> (3, 7 - i)>(%i)
      %in = tensor.extract_slice %x[%i, %j] [%n, 4] [1, 1] : T7x8 to T?x4
      BODY
      %next = tensor.insert_slice %tile into %block[%i, 0] [%n, 4] [1, 1] : T?x4 into T7x4
      scf.yield %next : T7x4
    }
    scf.forall.in_parallel { tensor.parallel_insert_slice %done into %all[0, %j] [7, 4] [1, 1] : T7x4 into T7x8 }
  }
  return %r : T7x8 }"""
OLD_TILE = "%old = tensor.extract_slice %block[%i, 0] [%n, 4] [1, 1] : T7x4 to T?x4\n"
BODIES = {
    "update": OLD_TILE + "%tile = linalg.add ins(%in, %old : T?x4, T?x4) outs(%old : T?x4) -> T?x4",
    "empty": "%e = tensor.empty(%n) : T?x4\n%tile = linalg.exp ins(%in : T?x4) outs(%e : T?x4) -> T?x4",
    "vector": OLD_TILE
    + """%v = vector.transfer_read %in[%c0, %c0], %one : T?x4, vector<3x4xf32>
      %tile = vector.transfer_write %v, %old[%c0, %c0] : vector<3x4xf32>, T?x4""",
    "cast": OLD_TILE
    + """%loose = tensor.cast %old : T?x4 to T?x?
      %new = linalg.exp ins(%in : T?x4) outs(%loose : T?x?) -> T?x?
      %tile = tensor.cast %new : T?x? to T?x4""",
    "reshape": OLD_TILE
    + """%wide = tensor.expand_shape %old [[0], [1, 2]] output_shape [%n, 2, 2] : T?x4 into T?x2x2
      %new = tensor.insert %one into %wide[%c0, %c1, %c0] : T?x2x2
      %tile = tensor.collapse_shape %new [[0], [1, 2]] : T?x2x2 into T?x4""",
    "row": OLD_TILE
    + """%row = tensor.extract_slice %old[0, 0] [1, 4] [1, 1] : T?x4 to T4
      %new = linalg.exp ins(%row : T4) outs(%row : T4) -> T4
      %tile = tensor.insert_slice %new into %old[0, 0] [1, 4] [1, 1] : T4 into T?x4""",
}


@pytest.mark.parametrize("body", BODIES)
def test_a_tiled_nest_needs_no_copy_and_carries_nothing(body):
    done = Bufferized(NEST.replace("BODY", BODIES[body]))
    assert done.work == (0, 0)
    assert "iter_args" not in done.text
    assert "shared_outs" not in done.text


@pytest.mark.parametrize(("body", "copies"), [("empty", 0), ("update", 1)])
def test_a_read_only_destination_is_copied_only_if_the_nest_reads_it(body, copies):
    assert Bufferized(NEST.replace("BODY", BODIES[body]), read_only=True).work == (1, copies)


def test_a_slice_of_an_empty_tensor_is_a_small_buffer():
    done = Bufferized("""func.func @main(%x: T4) -> f32 { CONSTANTS
      %e = tensor.empty() : T4096
      %s = tensor.extract_slice %e[8] [4] [1] : T4096 to T4
      %t = linalg.exp ins(%x : T4) outs(%s : T4) -> T4
      %v = tensor.extract %t[%c1] : T4
      return %v : f32 }""")
    assert "4096" not in done.text


def test_the_parts_of_a_concatenation_are_computed_in_it():
    done = Bufferized("""func.func @main(%x: T4) -> T8 {
      %a = math.exp %x : T4
      %b = arith.negf %x : T4
      %r = tensor.concat dim(0) %a, %b : (T4, T4) -> T8
      return %r : T8 }""")
    assert done.work == (1, 0)


@pytest.mark.parametrize(("sizes", "type", "copies"), [("2, 4", "T2x4", 0), ("4, 2", "T4x2", 1)])
def test_a_collapse_is_a_view_if_the_data_is_contiguous(sizes, type, copies):
    done = Bufferized(f"""func.func @main(%x: T4x4) -> T8 {{
      %s = tensor.extract_slice %x[0, 0] [{sizes}] [1, 1] : T4x4 to {type}
      %r = tensor.collapse_shape %s [[0, 1]] : {type} into T8
      return %r : T8 }}""")
    assert done.work == (copies, copies)


def test_carried_tensors_change_places_without_a_copy():
    done = Bufferized("""func.func @main(%x: T8, %y: T8) -> T8 { CONSTANTS
      %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %y) -> (T8, T8) {
        %new = linalg.add ins(%a, %b : T8, T8) outs(%a : T8) -> T8
        scf.yield %b, %new : T8, T8
      }
      return %r#1 : T8 }""")
    assert done.work == (0, 0)


def test_equal_constants_share_one_global_and_its_bytes():
    text = """memref.global "private" @__constant_0 : memref<2xf32> = uninitialized
    func.func @main() -> T2 {
      %a = arith.constant dense<[1.0, 2.0]> : T2
      %b = arith.constant dense<[1.0, 2.0]> : T2
      %r = linalg.add ins(%a, %b : T2, T2) outs(%a : T2) -> T2
      return %r : T2 }"""
    assert Bufferized(text).counts["memref.global"] == 2
    module = payload(text)
    values = [op.attributes["value"] for op in module.walk() if op.name == "arith.constant"]
    bufferize(Rewriter(), module)
    assert any(op.attributes.get("initial_value") is values[0] for op in module.walk())


def test_the_other_tensor_ops():
    done = Bufferized("""func.func @main(%x: T2x4, %v: f32) -> (T4x2, T8, index, T8) { CONSTANTS
      %shape = tensor.from_elements %c4, %c2 : tensor<2xindex>
      %turned = tensor.reshape %x(%shape) : (T2x4, tensor<2xindex>) -> T4x2
      %any = tensor.cast %x : T2x4 to tensor<*xf32>
      %rank = tensor.rank %any : tensor<*xf32>
      %n = tensor.dim %any, %c1 : tensor<*xf32>
      %sum = arith.addi %rank, %n : index
      %splat = tensor.splat %v : T8
      %own = bufferization.alloc_tensor() copy(%splat) : T8
      %put = bufferization.materialize_in_destination %own in %splat : (T8, T8) -> T8
      %mask = vector.create_mask %c3 : vector<8xi1>
      %ones = vector.broadcast %one : f32 to vector<8xf32>
      %masked = vector.mask %mask { vector.transfer_write %ones, %put[%c0] : vector<8xf32>, T8 } : vector<8xi1> -> T8
      return %turned, %put, %sum, %masked : T4x2, T8, index, T8 }""")
    assert "tensor" not in done.text


def test_copies_can_be_linalg_ops():
    done = Bufferized(NEST.replace("BODY", BODIES["update"]), read_only=True, copy_op="linalg.copy")
    assert (done.counts["linalg.copy"], done.counts["memref.copy"]) == (1, 0)


def test_an_op_is_kept_or_names_its_successor():
    class Successors(Listener, dict):
        def succeeded(self, op, successors):
            self[op.name] = [successor.name for successor in successors]

    module, rewriter = payload(NEST.replace("BODY", BODIES["update"])), Rewriter()
    kept = [op for op in module.walk() if op.name in ("linalg.add", "scf.for", "scf.forall")]
    with rewriter.listening(successors := Successors()):
        bufferize(rewriter, module)
    assert all(map(module.contains, kept))
    assert successors["tensor.extract_slice"] == ["memref.subview"]


def test_it_can_be_undone():
    module, rewriter = payload(NEST.replace("BODY", BODIES["empty"])), Rewriter()
    before = str(module)
    with pytest.raises(KeyError), rewriter.transaction():
        bufferize(rewriter, module)
        raise KeyError
    assert str(module) == before


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_a_workload_copies_nothing_but_into_padding(path):
    module = payload_ir.load(path)
    pads = sum(op.name == "tensor.pad" for op in module.walk())
    assert len(bufferize(Rewriter(), module, entry=find_entry(module, None))) == pads
    assert "copy_on_entry" not in str(module)


def test_a_deep_nest():
    depth = 200
    lines = ["func.func @main(%t0: T8) -> T8 { CONSTANTS"]
    for n in range(depth):
        lines.append(f"%r{n} = scf.for %i{n} = %c0 to %c1 step %c1 iter_args(%a{n} = %t{n}) -> T8 {{")
        lines.append(f"%t{n + 1} = tensor.extract_slice %a{n}[%i{n}] [8] [1] : T8 to T8")
    lines.append(f"%r{depth} = tensor.insert %one into %t{depth}[%c0] : T8")
    for n in reversed(range(depth)):
        lines.append(f"%w{n} = tensor.insert_slice %r{n + 1} into %a{n}[%i{n}] [8] [1] : T8 into T8")
        lines.append(f"scf.yield %w{n} : T8 }}")
    assert Bufferized("\n".join([*lines, "return %r0 : T8 }"]), runs=False).work == (0, 0)


@pytest.mark.parametrize("destination", ["%low", "%both"])
def test_an_insert_whose_source_and_destination_grew_from_one_empty_tensor(destination):
    done = Bufferized(f"""func.func @main(%a: T4, %b: T4) -> T8 {{
      %empty = tensor.empty() : T8
      %low = tensor.insert_slice %a into %empty[0] [4] [1] : T4 into T8
      %both = tensor.insert_slice %b into %low[4] [4] [1] : T4 into T8
      %r = tensor.insert_slice %both into {destination}[0] [8] [1] : T8 into T8
      return %r : T8 }}""")
    result = payload_ir.compile(done.module)(np.arange(4, dtype=np.float32), np.arange(4, 8, dtype=np.float32))
    assert result.tolist() == list(range(8))
