import random

import numpy as np
import pytest

import payload_ir
from payload_ir.call_convention import random_arguments
from tests.support import scheduling
from tests.support.linalg import named
from tests.support.native import OTHER_CPUS, assert_matches_reference, compiled, function, runnable_cpus


def vector(shape, element="f32"):
    return f"vector<{''.join(f'{size}x' for size in shape)}{element}>"


def check(inputs, op, result, **options):
    parameters = ", ".join(f"%{name}: {type}" for name, type in zip("abcd", inputs, strict=False))
    *before, last = op.format(*inputs, r=result).split(";")
    assert_matches_reference(function(parameters, "\n".join([*before, f"%r = {last}"]), {"%r": result}), **options)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((8, 8), (1, 0)),
        ((16, 16), (1, 0)),
        ((6, 16), (1, 0)),
        ((17, 3), (1, 0)),
        ((2, 9), (1, 0)),
        ((3, 5, 9), (2, 0, 1)),
        ((4, 1, 6), (1, 2, 0)),
    ],
)
def test_transposes(shape, order):
    check(
        [vector(shape)],
        f"vector.transpose %a, {list(order)} : {{0}} to {{r}}",
        vector([shape[i] for i in order]),
        cpus=runnable_cpus(),
    )


@pytest.mark.parametrize(("cpu", "size", "most"), [("haswell", 8, 24), ("znver5", 16, 64)])
def test_a_transpose_is_a_shuffle_network(cpu, size, most):
    type = vector((size, size))
    text = function(f"%a: {type}", f"%r = vector.transpose %a, [1, 0] : {type} to {type}", {"%r": type})
    llvm = compiled(text, cpu=cpu).llvm
    assert "extractelement" not in llvm
    assert llvm.count("= shufflevector") <= most


MOVES = [
    (["vector<3x1xf32>"], "vector.broadcast %a : {0} to {r}", "vector<2x3x10xf32>"),
    (["f32"], "vector.broadcast %a : {0} to {r}", "vector<f32>"),
    (["vector<6x5xf64>"], "vector.shape_cast %a : {0} to {r}", "vector<2x15xf64>"),
    (["vector<9xi32>", "vector<3xi32>"], "vector.shuffle %a, %b [11, 0, 8, 8, 9, 3] : {0}, {1}", "vector<6xi32>"),
    (["vector<2x9xf32>"] * 2, "vector.interleave %a, %b : {0} -> {r}", "vector<2x18xf32>"),
    (["vector<20xf32>"], "%x, %y = vector.deinterleave %a : {0} -> {r}; arith.subf %x, %y : {r}", "vector<10xf32>"),
    (["vector<3x20xf32>"], "vector.extract %a[1, 17] : f32 from {0}", "f32"),
    (["vector<3x20xf32>", "index"], "vector.extract %a[%b] : {r} from {0}", "vector<20xf32>"),
    (["f32", "vector<3x20xf32>", "index"], "vector.insert %a, %b[2, %c] : f32 into {r}", "vector<3x20xf32>"),
    (["vector<20xf32>", "vector<3x20xf32>"], "vector.insert %a, %b[1] : {0} into {r}", "vector<3x20xf32>"),
    (["vector<4x20xf32>"], "vector.extract_strided_slice %a {{offsets = [1, 3], sizes = [2, 11], strides = [1, 1]}} : {0} to {r}", "vector<2x11xf32>"),
    (["vector<9xf32>", "vector<3x20xf32>"], "vector.insert_strided_slice %a, %b {{offsets = [1, 5], strides = [1]}} : {0} into {r}", "vector<3x20xf32>"),
    (["f32", "f32"], "vector.from_elements %a, %b, %b, %a, %a, %a : {r}", "vector<2x3xf32>"),
    (["vector<3xf32>"], "%x:3 = vector.to_elements %a : {0}; arith.subf %x#2, %x#0 : f32", "f32"),
    (["vector<2x6xf32>"], "vector.bitcast %a : {0} to {r}", "vector<2x24xi8>"),
    (["vector<16xi1>"], "vector.bitcast %a : {0} to {r}", "vector<2xi8>"),
    (["index"], "vector.step : {r}", "vector<19xindex>"),
    (["index", "index"], "vector.create_mask %a, %b : {r}", "vector<3x10xi1>"),
    (["index"], "vector.constant_mask [2, 9] : {r}", "vector<3x10xi1>"),
    (["vector<5xf32>", "vector<19xf32>", "vector<5x19xf32>"], "vector.outerproduct %a, %b, %c : {0}, {1}", "vector<5x19xf32>"),
    (["vector<5xf32>", "f32", "vector<5xf32>"], "vector.outerproduct %a, %b, %c {{kind = #vector.kind<maximumf>}} : {0}, {1}", "vector<5xf32>"),
    (["vector<3x5xf32>", "vector<3xf32>"], "%x, %y = vector.scan <add>, %a, %b {{inclusive = false, reduction_dim = 1}} : {0}, {1}; arith.negf %x : {r}", "vector<3x5xf32>"),
    (["vector<19xf32>", "f32", "vector<19xi1>"], "vector.mask %c {{ vector.reduction <minimumf>, %a, %b : {0} into f32 }} : {2} -> f32", "f32"),
]  # fmt: skip


@pytest.mark.parametrize(("inputs", "op", "result"), MOVES)
def test_ops_on_registers(inputs, op, result):
    check(inputs, op, result)


@pytest.mark.parametrize("seed", range(16))
def test_reductions(seed):
    generator = random.Random(seed)
    shape = [generator.choice([1, 2, 3, 6, 8, 17]) for _ in range(generator.randint(1, 3))]
    dims = sorted(generator.sample(range(len(shape)), generator.randint(1, len(shape))))
    kind, element = generator.choice(
        [("add", "f32"), ("add", "f64"), ("maximumf", "f32"), ("minnumf", "f32"), ("add", "i32"), ("xor", "i8")]
    )
    kept = [size for i, size in enumerate(shape) if i not in dims]
    result = vector(kept, element) if kept else element
    check(
        [vector(shape, element), result],
        f"vector.multi_reduction <{kind}>, %a, %b {dims} : {{0}} to {{r}}",
        result,
        cpus=runnable_cpus(),
    )


@pytest.mark.parametrize(
    ("operands", "element"),
    [("ik,kj,ij", "f32"), ("ki,jk,ji", "f32"), ("ik,k,i", "f32"), ("jk,kj,", "f32"), ("ik,kj,ij", "bf16")],
)
def test_contractions(operands, element):
    sizes, parts = {"i": 3, "j": 10, "k": 5}, operands.split(",")
    loops = sorted(set("".join(parts)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(part)})>" for part in parts)
    kinds = ", ".join('"parallel"' if loop in parts[2] else '"reduction"' for loop in loops)
    inputs = [vector([sizes[loop] for loop in part], element) for part in parts[:2]]
    result = vector([sizes[loop] for loop in parts[2]]) if parts[2] else "f32"
    op = f"vector.contract {{{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}}} %a, %b, %c : {{0}}, {{1}} into {{r}}"
    check([*inputs, result], op, result)


def random_transfers(generator):
    """A read from a strided view and a write to another, with any permutation, edges and masks."""
    element = generator.choice(["f32", "f32", "f32", "f64", "i8", "bf16"])
    rank = generator.randint(1, 3)
    shape = [generator.choice([1, 2, 3, 7, 8, 16, 19] if i == rank - 1 else [1, 2, 5, 8]) for i in range(rank)]
    lines = [f"%pad = arith.constant {'3' if element == 'i8' else '3.0'} : {element}"]
    parameters = ["%zero: index", "%one: index"]
    for name in ("in", "out"):
        dims = generator.sample(range(3), rank)
        if name == "in":
            dims = [None if generator.random() < 0.2 else dim for dim in dims]
        reach = dict(zip(dims, shape, strict=True))
        sizes = [max(2, reach.get(dim, 1) + generator.choice([-3, 0, 1, 1])) for dim in range(3)]
        step = generator.choice([1, 1, 1, 2, 3, 5])
        whole = f"memref<{sizes[0]}x{sizes[1]}x{sizes[2] * step}x{element}>"
        view = f"memref<{'x'.join(map(str, sizes))}x{element}, strided<[{sizes[1] * sizes[2] * step}, {sizes[2] * step}, {step}]>>"
        parameters.append(f"%{name}: {whole}")
        lines.append(f"%{name}_view = memref.subview %{name}[0, 0, 0] {sizes} [1, 1, {step}] : {whole} to {view}")
        lines.append(f"%{name}_0 = arith.constant 0 : index")
        starts = ", ".join(generator.choice([f"%{name}_0"] * 3 + ["%zero", "%one"]) for _ in range(3))
        mask, mask_type = "", vector([reach[dim] for dim in sorted(set(dims) - {None})], "i1")
        if None not in dims and generator.random() < 0.4:
            mask = f", %{name}_mask"
            if generator.random() < 0.5:
                parameters.append(f"%{name}_mask: {mask_type}")
            else:
                lines.append(f"%{name}_n = affine.apply affine_map<(i) -> (i + 4)>(%one)")
                lines.append(f"%{name}_mask = vector.create_mask {', '.join([f'%{name}_n'] * rank)} : {mask_type}")
        results = ", ".join("0" if dim is None else f"d{dim}" for dim in dims)
        in_bounds = ", ".join(str(dim is None).lower() for dim in dims)
        attributes = f"{{in_bounds = [{in_bounds}], permutation_map = affine_map<(d0, d1, d2) -> ({results})>}}"
        if name == "in":
            lines.append(
                f"%v = vector.transfer_read %in_view[{starts}], %pad{mask} {attributes} : {view}, {vector(shape, element)}"
            )
        else:
            lines.append(
                f"vector.transfer_write %v, %out_view[{starts}]{mask} {attributes} : {vector(shape, element)}, {view}"
            )
    return function(", ".join(parameters), "\n".join(lines), {})


def check_transfers(seed, cpus):
    text = random_transfers(random.Random(seed))
    arguments = random_arguments(compiled(text).signature, seed)
    assert_matches_reference(text, 0, 1, *arguments[2:], tolerance=0, cpus=cpus)


@pytest.mark.parametrize("seed", range(30))
def test_transfers(seed):
    check_transfers(seed, OTHER_CPUS if seed < 3 else [None])


def test_indexed_and_masked_access():
    assert_matches_reference(
        """
        func.func @main(%m: memref<5x6xf32>, %flat: memref<40xf32>, %at: vector<11xi32>, %on: vector<11xi1>, %v: vector<11xf32>)
            -> (vector<11xf32>, vector<11xf32>, vector<11xf32>) {
          %c1 = arith.constant 1 : index
          %c20 = arith.constant 20 : index
          %a = vector.gather %m[%c1, %c1][%at], %on, %v : memref<5x6xf32>, vector<11xi32>, vector<11xi1>, vector<11xf32> into vector<11xf32>
          %b = vector.expandload %flat[%c1], %on, %v : memref<40xf32>, vector<11xi1>, vector<11xf32> into vector<11xf32>
          %c = vector.maskedload %flat[%c20], %on, %v : memref<40xf32>, vector<11xi1>, vector<11xf32> into vector<11xf32>
          vector.scatter %m[%c1, %c1][%at], %on, %v : memref<5x6xf32>, vector<11xi32>, vector<11xi1>, vector<11xf32>
          vector.compressstore %flat[%c1], %on, %v : memref<40xf32>, vector<11xi1>, vector<11xf32>
          vector.maskedstore %flat[%c20], %on, %v : memref<40xf32>, vector<11xi1>, vector<11xf32>
          return %a, %b, %c : vector<11xf32>, vector<11xf32>, vector<11xf32>
        }""",
        np.arange(30, dtype="f4").reshape(5, 6),
        np.arange(40, dtype="f4"),
        np.array([3, 0, 999, 7, 1, 20, 2, -999, 4, 5, 6], "i4"),
        np.array([1, 1, 0, 1, 0, 1, 1, 0, 1, 1, 1], bool),
        -np.arange(11, dtype="f4"),
        cpus=[None, *OTHER_CPUS],
    )


def test_a_masked_load_stays_before_a_store_to_its_elements():
    body = """
      %c0 = arith.constant 0 : index
      %old = vector.maskedload %m[%c0], %on, %v : memref<32xf32>, vector<32xi1>, vector<32xf32> into vector<32xf32>
      vector.maskedstore %m[%c0], %on, %v : memref<32xf32>, vector<32xi1>, vector<32xf32>"""
    text = function("%m: memref<32xf32>, %on: vector<32xi1>, %v: vector<32xf32>", body, {"%old": "vector<32xf32>"})
    assert_matches_reference(text, cpus=[None, *OTHER_CPUS])


STREAM = """
func.func @main(%a: memref<4x32xf32>, %b: memref<4x48xf32>, %j: index) {
  %c0 = arith.constant 0 : index
  %pad = ub.poison : f32
  %v = vector.transfer_read %a[%c0, %c0], %pad {in_bounds = [true, true], prefetch = 512} : memref<4x32xf32>, vector<4x32xf32>
  vector.transfer_write %v, %b[%c0, %j] {in_bounds = [true, true], nontemporal} : vector<4x32xf32>, memref<4x48xf32>
  return
}"""


def test_hints_reach_the_assembly_and_keep_results_at_any_alignment():
    assembly = compiled(STREAM, cpu="haswell").assembly
    assert (assembly.count("prefetcht0"), assembly.count("vmovntps"), assembly.count("sfence")) == (8, 16, 1)
    a, memory = np.arange(128, dtype="f4").reshape(4, 32), np.zeros((4, 48), "f4")
    for cpu in runnable_cpus():
        kernel = compiled(STREAM, cpu=cpu)
        for j in range(16):
            np.testing.assert_array_equal(kernel(a, memory, j)[1][:, j : j + 32], a)


def test_where_streaming_is_slow_the_lines_to_write_are_prefetched():
    assembly = compiled(STREAM, cpu="skylake-avx512").assembly
    assert (assembly.count("prefetcht0"), assembly.count("movnt"), assembly.count("sfence")) == (16, 0, 0)


MICROKERNEL = """
func.func @main(%a: memref<6x256xf32>, %b: memref<256xWIDTHxf32>, %c: vector<6xWIDTHxf32>) -> vector<6xWIDTHxf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 256 : index
  %pad = ub.poison : f32
  %r = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %c) -> vector<6xWIDTHxf32> {
    %x = vector.transfer_read %a[%c0, %k], %pad {in_bounds = [true, true], permutation_map = affine_map<(i, k) -> (i, 0)>} : memref<6x256xf32>, vector<6xWIDTHxf32>
    %y = vector.transfer_read %b[%k, %c0], %pad {in_bounds = [true, true], permutation_map = affine_map<(k, j) -> (0, j)>} : memref<256xWIDTHxf32>, vector<6xWIDTHxf32>
    %p = arith.mulf %x, %y fastmath<contract> : vector<6xWIDTHxf32>
    %s = arith.addf %sum, %p fastmath<contract> : vector<6xWIDTHxf32>
    scf.yield %s : vector<6xWIDTHxf32>
  }
  return %r : vector<6xWIDTHxf32>
}"""


@pytest.mark.parametrize(
    ("cpu", "width", "fma"),
    [("haswell", 16, "vfmadd"), ("znver3", 16, "vfmadd"), ("znver5", 64, "vfmadd"), ("neoverse-n1", 16, "fmla")],
)
def test_accumulators_stay_in_registers(cpu, width, fma):
    text = MICROKERNEL.replace("WIDTH", str(width))
    assert_matches_reference(text, cpus=[cpu])
    assembly = compiled(text, cpu=cpu).assembly
    loop = assembly[assembly.index(fma) : assembly.rindex(fma)]
    assert loop.count(fma) + 1 == 48
    assert "rsp" not in loop
    assert "[sp" not in loop


def test_very_large_vectors_become_loops():
    text = """
    func.func @main(%a: tensor<70x50xf32>, %b: tensor<?x90xf32>, %c: tensor<70x90xf32>, %n: index) -> (tensor<70x90xf32>, f32) {
      %c0 = arith.constant 0 : index
      %c60 = arith.constant 60 : index
      %zero = arith.constant 0.0 : f32
      %x = vector.transfer_read %a[%c0, %c0], %zero {in_bounds = [true, true]} : tensor<70x50xf32>, vector<70x50xf32>
      %y = vector.transfer_read %b[%c0, %c0], %zero : tensor<?x90xf32>, vector<50x90xf32>
      %z = vector.transfer_read %c[%c0, %c0], %zero {in_bounds = [true, true]} : tensor<70x90xf32>, vector<70x90xf32>
      %p = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
                            iterator_types = ["parallel", "parallel", "reduction"]} %x, %y, %z : vector<70x50xf32>, vector<50x90xf32> into vector<70x90xf32>
      %xs = vector.broadcast %x : vector<70x50xf32> to vector<90x70x50xf32>
      %xt = vector.transpose %xs, [1, 2, 0] : vector<90x70x50xf32> to vector<70x50x90xf32>
      %ys = vector.broadcast %y : vector<50x90xf32> to vector<70x50x90xf32>
      %products = arith.mulf %xt, %ys : vector<70x50x90xf32>
      %q = vector.multi_reduction <add>, %products, %p [1] : vector<70x50x90xf32> to vector<70x90xf32>
      %mask = vector.create_mask %c60, %n : vector<70x90xi1>
      %r = vector.mask %mask { vector.transfer_write %q, %c[%c0, %c0] : vector<70x90xf32>, tensor<70x90xf32> } : vector<70x90xi1> -> tensor<70x90xf32>
      %flat = vector.shape_cast %q : vector<70x90xf32> to vector<6300xf32>
      %most = vector.reduction <maximumf>, %flat : vector<6300xf32> into f32
      return %r, %most : tensor<70x90xf32>, f32
    }"""
    arguments = random_arguments(compiled(text).signature, 0, [45])
    assert_matches_reference(text, *arguments[:3], 77)
    assert compiled(text).llvm.count("\n") < 3000


PASSED = {
    "returned twice": "%r = arith.select %on, %a, %b : V",
    "swapped in a loop": """
        %r, %s = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (V, V) {
          %z = ADD %x, %y : V
          scf.yield %y, %z : V, V
        }""",
    "while": """
        %k, %r = scf.while (%i = %c0, %x = %a) : (index, V) -> (index, V) {
          %more = arith.cmpi slt, %i, %n : index
          scf.condition(%more) %i, %x : index, V
        } do {
        ^bb0(%j: index, %y: V):
          %z = ADD %y, %b : V
          %next = arith.addi %j, %c1 : index
          scf.yield %next, %z : index, V
        }""",
    "branches": """
        %c = scf.if %on -> V { %z = ADD %a, %b : V  scf.yield %z : V } else { scf.yield %a : V }
        %d = memref.alloca_scope -> V { %z = ADD %c, %b : V  memref.alloca_scope.return %z : V }
        cf.br ^loop(%c0, %d : index, V)
      ^loop(%i: index, %x: V):
        %y = ADD %x, %a : V
        %next = arith.addi %i, %c1 : index
        %more = arith.cmpi slt, %next, %n : index
        cf.cond_br %more, ^loop(%next, %y : index, V), ^end(%x : V)
      ^end(%r: V):""",
    "recursion": """
        %end = arith.cmpi eq, %n, %c0 : index
        %r = scf.if %end -> V { scf.yield %b : V } else {
          %m = arith.subi %n, %c1 : index
          %x:2 = func.call @main(%b, %a, %m, %on) : (V, V, index, i1) -> (V, V)
          %z = ADD %x#0, %a : V
          scf.yield %z : V
        }""",
}


@pytest.mark.parametrize(
    ("how", "type", "add"),
    [*((how, "vector<300x70x9xi16>", "arith.addi") for how in PASSED), ("while", "vector<5001xi1>", "arith.xori")],
)
def test_very_large_vectors_are_passed_in_memory(how, type, add):
    text = f"""func.func @main(%a: V, %b: V, %n: index, %on: i1) -> (V, V) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {PASSED[how]}
      return %r, %r : V, V
    }}""".replace("V", type).replace("ADD", add)
    kernel = compiled(text)
    assert_matches_reference(text, *random_arguments(kernel.signature, 0)[:2], 3, True)
    assert kernel._module.text.count("\n") < 3000


@pytest.mark.parametrize(("element", "lanes"), [("i8", 32), ("i16", 16), ("i32", 8), ("i64", 4)])
def test_a_register_holds_as_many_lanes_as_fit(element, lanes):
    payload = named("add", "1000", "1000", "1000", element=element)
    after = scheduling.check(payload, "vectorize()", cpu="haswell")
    assert f"add <{lanes} x {element}>" in payload_ir.compile(after, cpu="haswell").llvm


def test_ops_on_elements_of_several_widths_meet_in_one_loop():
    assert_matches_reference(
        """
    func.func @main(%a: memref<?xi8>, %b: memref<?xf64>, %n: vector<45xi16>) -> (vector<45xi8>, vector<45xi1>, i8) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %byte = arith.constant 5 : i8
      %real = arith.constant 0.5 : f64
      %x = vector.transfer_read %a[%c0], %byte : memref<?xi8>, vector<45xi8>
      %y = vector.transfer_read %b[%c0], %real : memref<?xf64>, vector<45xf64>
      %none = arith.constant dense<false> : vector<45xi1>
      %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %x, %seen = %none) -> (vector<45xi8>, vector<45xi1>) {
        %wide = arith.sitofp %v : vector<45xi8> to vector<45xf64>
        %less = arith.cmpf olt, %wide, %y : vector<45xf64>
        %short = arith.trunci %n : vector<45xi16> to vector<45xi8>
        %sum = arith.addi %v, %short : vector<45xi8>
        %grew = arith.cmpi sgt, %sum, %v : vector<45xi8>
        %either = arith.ori %grew, %seen : vector<45xi1>
        %next = arith.select %less, %sum, %x : vector<45xi1>, vector<45xi8>
        vector.transfer_write %wide, %b[%c1], %grew : vector<45xf64>, memref<?xf64>
        vector.transfer_write %short, %a[%c1], %less : vector<45xi8>, memref<?xi8>
        scf.yield %next, %either : vector<45xi8>, vector<45xi1>
      }
      %steps = arith.constant dense<2> : vector<45xi64>
      %picked = vector.gather %a[%c1] [%steps], %r#1, %r#0 : memref<?xi8>, vector<45xi64>, vector<45xi1>, vector<45xi8> into vector<45xi8>
      %total = vector.reduction <add>, %picked : vector<45xi8> into i8
      return %picked, %r#1, %total : vector<45xi8>, vector<45xi1>, i8
    }""",
        sizes=(41,),
        cpus=(*runnable_cpus(), "znver5", "neoverse-n1"),
    )
