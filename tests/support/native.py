"""Running payloads natively, beside the reference engine."""

import functools

import payload_ir
from payload_ir import evaluate
from payload_ir.call_convention import compare, random_arguments, tolerance_of
from payload_ir.native.runtime.compiling import compile_module
from payload_ir.native.targets import host, named, runs_here

OTHER_CPUS = ("x86-64", "haswell", "znver5", "neoverse-n1")


def compiled(text, **options):
    return compile_module(payload_ir.parse(text), **options)


@functools.cache
def runnable_cpus():
    """This processor, and one with narrower vectors if it can run that."""
    narrower = [cpu for cpu in OTHER_CPUS if runs_here(named(cpu)) and named(cpu).vector_bytes < host().vector_bytes]
    return [None, *narrower[-1:]]


def assert_matches_reference(text, *arguments, sizes=(), tolerance=None, cpus=(None,), threads=2):
    """Without arguments, they are random. A processor whose code cannot run here is only compiled for."""
    module = payload_ir.parse(text)
    reference = evaluate.prepare(module)
    signature = reference.signature
    arguments = arguments or random_arguments(signature, 0, sizes)
    expected = signature.observe(reference, arguments)
    for cpu in cpus:
        kernel = compile_module(module, cpu=cpu, threads=threads)
        if runs_here(named(cpu)):
            limit = tolerance_of(module) if tolerance is None else tolerance
            difference = compare(signature.observe(kernel, arguments), expected, limit)
            assert difference is None, f"on {cpu or 'this processor'}, {difference}"
        else:
            assert "ts.run" in kernel.assembly


def function(parameters, body, results):
    """`@main` around some ops. `results` maps the names of those to return to their types."""
    types = ", ".join(results.values())
    returned = f"{', '.join(results)} : {types}" if results else ""
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {returned}\n}}"


# Each trip has a temporary, which would be corrupted if two threads shared it.
PARALLEL = """
func.func @main(%x: tensor<?x600xi32>) -> tensor<?x600xi32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x600xi32>
  %empty = tensor.empty(%rows) : tensor<?x600xi32>
  %r = scf.forall (%i, %j) = (0, 0) to (%rows, 600) step (1, 300) shared_outs(%out = %empty) -> tensor<?x600xi32> {
    %part = tensor.extract_slice %x[%i, %j] [1, 300] [1, 1] : tensor<?x600xi32> to tensor<300xi32>
    %thousand = arith.constant dense<1000> : tensor<300xi32>
    %quotient = arith.divsi %thousand, %part : tensor<300xi32>
    %tile = tensor.extract_slice %out[%i, %j] [1, 300] [1, 1] : tensor<?x600xi32> to tensor<300xi32>
    %reversed = linalg.generic {indexing_maps = [affine_map<(k) -> (299 - k)>, affine_map<(k) -> (k)>], iterator_types = ["parallel"]}
        ins(%quotient : tensor<300xi32>) outs(%tile : tensor<300xi32>) {
    ^bb0(%in: i32, %old: i32):
      linalg.yield %in : i32
    } -> tensor<300xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %reversed into %out[%i, %j] [1, 300] [1, 1] : tensor<300xi32> into tensor<?x600xi32>
    }
  }
  return %r : tensor<?x600xi32>
}"""


def parallel_result(x):
    return (1000 // x).reshape(-1, 2, 300)[..., ::-1].reshape(x.shape)
