"""ONNX files give the results of ONNX's reference evaluator, or are refused."""

import numpy as np
import pytest

import payload_ir

onnx = pytest.importorskip("onnx")
pytest.importorskip("torch_mlir")
reference = pytest.importorskip("onnx.reference")

ROWS = np.random.default_rng(0).standard_normal((3, 200)).astype(np.float32)


def model_of(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')


def loaded(model, folder, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return payload_ir.load(folder / "model.onnx")


def test_weights_names_and_sizes(tmp_path):
    model = model_of("(float[n, 3] x, float[n, 200] z) => (float[n, 200] y) { t = MatMul(x, w) y = Add(t, z) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(ROWS, "w"))
    model.graph.node[0].name = "/encoder/layer.0/MatMul"
    module = loaded(model, tmp_path, save_as_external_data=True)
    assert [op.location.layer for op in module.walk() if op.name == "linalg.matmul"] == ["encoder.layer.0"]
    kernel, x = payload_ir.compile(module), np.eye(3, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x, z=ROWS), 2 * ROWS)
    with pytest.raises(payload_ir.Error, match=r"dimension 0 of .* must"):
        kernel(x, ROWS[:1])


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_scans_sorts_scatters_and_repaired_ops(tmp_path):
    model = model_of("""
        (float[3, 200] x, float[4] odd, uint8[2, 3] q, int64[2] large) => (
            float[3, 200] sums, float[3, 2] top, int64[3, 2] places, float[3, 200] put, float[3, 200] gelu,
            float[4] clipped, float[2, 3] real, float16[1] total, int64[2] third, int64[2] opposite,
            float[4] inverse, uint8[2, 3] magnitude, float[1, 1, 20, 30] spread,
            float[4] larger, float[4] smaller, float[4] signs, float[3] soft
        ) <int64 one = {1}, int64[1] two = {2}, float low = {-1}, float[2] scale = {2, 3}, uint8[2] zero = {1, 200},
           int64[1] many = {4096}, int64 three = {3}, int64[4] image = {1, 4, 10, 15},
           float hundred = {100}, int64[1] last = {-1}> {
            sums = CumSum(x, one)
            top, places = TopK(x, two)
            negated = Neg(top)
            put = ScatterElements<axis = 1>(x, places, negated)
            gelu = Gelu<approximate = "tanh">(x)
            clipped = Clip(odd, low)
            real = DequantizeLinear<axis = 0>(q, scale, zero)
            unit = Cast<to = 10>(one)
            ones = Expand(unit, many)
            total = ReduceSum(ones)
            third = Div(large, three)
            opposite = Neg(large)
            magnitude = Abs(q)
            inverse = Reciprocal(odd)
            deep = Reshape(x, image)
            spread = DepthToSpace<blocksize = 2, mode = "CRD">(deep)
            larger = Max(odd, low)
            smaller = Min(odd, low)
            signs = Sign(odd)
            logits = Mul(x, hundred)
            soft = ReduceLogSumExp<keepdims = 0>(logits, last)
        }""")
    odd, large = np.array([np.nan, -3, 0, np.inf], np.float32), np.array([3 * (2**60 + 1), -6])
    inputs = {"x": ROWS, "odd": odd, "q": np.array([[0, 1, 255], [0, 200, 255]], np.uint8), "large": large}
    results = payload_ir.compile(loaded(model, tmp_path))(**inputs)
    assert (results.third.tolist(), results.opposite.tolist()) == ([2**60 + 1, -2], (-large).tolist())
    for got, wanted in zip(results, reference.ReferenceEvaluator(model).run(None, inputs), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def test_pads_that_cut_and_reversed_slices_that_start_past_the_end(tmp_path):
    model = model_of("""
        (float[4, 5] x, float[4, n] z) => (float[?, ?] zeros, float[?, ?] mirrored, float[?, ?] back, float[?, ?] open)
        <int64[4] pads = {-1, 2, 1, -1}, int64[2] starts = {1, 9223372036854775807}, int64[2] ends = {3, -5},
         int64[2] axes = {0, -1}, int64[2] steps = {1, -2}> {
            zeros = Pad(x, pads)
            mirrored = Pad<mode = "reflect">(x, pads)
            back = Slice(x, starts, ends, axes, steps)
            open = Slice(z, starts, ends, axes, steps)
        }""")
    x, z, added = ROWS.ravel()[:20].reshape(4, 5), ROWS.ravel()[:32].reshape(4, 8), ((0, 1), (2, 0))
    wanted = np.pad(x[1:, :-1], added), np.pad(x[1:, :-1], added, "reflect"), x[1:3, :-5:-2], z[1:3, :-5:-2]
    for got, expected in zip(payload_ir.compile(loaded(model, tmp_path))(x, z), wanted, strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("RandomUniformLike(x)", "`RandomUniformLike` in the layer `head`: it draws random numbers"),
        ("LpNormalization(x)", "`LpNormalization` in the layer `head`: torch-mlir computes it wrongly"),
        ("Add(x, missing)", "this is not a valid ONNX model"),
    ],
)
def test_refusals(node, message, tmp_path):
    model = model_of(f"(float[2, 2] x) => (float[2, 2] y) {{ y = {node} }}")
    model.graph.node[0].name = "head"
    with pytest.raises(payload_ir.Error, match=message):
        loaded(model, tmp_path)


def test_an_unknown_op_is_named(tmp_path):
    model = model_of("(float[2] x) => (float[2] y) { y = mine.Twist(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("mine", 1))
    model.graph.node[0].name = "head"
    with pytest.raises(payload_ir.Error, match="`Twist` in the layer `head`: torch-mlir cannot lower it"):
        loaded(model, tmp_path)


def test_bad_files(tmp_path):
    (tmp_path / "text.ONNX").write_text("func.func @main() { return }")
    with pytest.raises(payload_ir.Error, match="not a valid ONNX model"):
        payload_ir.load(tmp_path / "text.ONNX")
    with pytest.raises(payload_ir.Error, match="cannot read this file"):
        payload_ir.load(tmp_path / "absent.onnx")
