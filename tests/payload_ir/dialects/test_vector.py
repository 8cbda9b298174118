import pytest

import payload_ir

ARGUMENTS = """%s: f32, %i: index, %v: vector<4xf32>, %w: vector<2x4xf32>, %on: vector<4xi1>, %at: vector<4xi32>,
    %m: memref<8x8xf32>, %t: tensor<8x8xf32>"""
CONTRACT = """vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
    iterator_types = ["parallel", "reduction"]}"""


def parsed(ops):
    return payload_ir.parse(
        f"func.func @f({ARGUMENTS}) {{\n%c = vector.broadcast %s : f32 to vector<2xf32>\n{ops}\nreturn }}"
    )


@pytest.mark.parametrize(
    "ops",
    [
        "%r = vector.transfer_read %m[%i, %i], %s, %on {permutation_map = affine_map<(a, b) -> (a, 0)>} : memref<8x8xf32>, vector<4x3xf32>",
        "%r = vector.transfer_write %w, %t[%i, %i] {in_bounds = [true, false]} : vector<2x4xf32>, tensor<8x8xf32>",
        "%r = vector.mask %on, %v { vector.transfer_read %t[%i, %i], %s : tensor<8x8xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>",
        "vector.mask %on { vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<8x8xf32> } : vector<4xi1>",
        "%r = vector.scatter %t[%i, %i] [%at], %on, %v : tensor<8x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8x8xf32>",
        "%r = vector.load %m[%i, %i] {nontemporal = true} : memref<8x8xf32>, vector<4xf32>",
        f"%r = {CONTRACT} %w, %v, %c : vector<2x4xf32>, vector<4xf32> into vector<2xf32>",
        "%r = vector.outerproduct %c, %v, %w {kind = #vector.kind<mul>} : vector<2xf32>, vector<4xf32>",
        "%r = vector.reduction <add>, %v, %s fastmath<reassoc> : vector<4xf32> into f32",
        "%r = vector.shuffle %v, %c [5, -1, 0] : vector<4xf32>, vector<2xf32>",
        "%r = vector.insert %s, %w[%i, 3] : f32 into vector<2x4xf32>",
        "%r:2 = vector.deinterleave %w : vector<2x4xf32> -> vector<2x2xf32>",
        "%r = vector.constant_mask [1, 4] : vector<2x[4]xi1>",
        'vector.print %s : f32 punctuation <comma>\nvector.print str "x"',
    ],
)
def test_ops_print_as_they_parse(ops):
    module = parsed(ops)
    again = payload_ir.parse(str(module))
    assert [(op.name, op.attributes, len(op.operands)) for op in again.walk()] == [
        (op.name, op.attributes, len(op.operands)) for op in module.walk()
    ]


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ("vector.broadcast %v : vector<4xf32> to vector<4x2xf32>", "cannot stretch"),
        ("vector.shape_cast %v : vector<4xf32> to vector<2x3xf32>", "number of elements"),
        ("vector.bitcast %v : vector<4xf32> to vector<4xi16>", "bits of each row"),
        ("vector.transpose %w, [1, 1] : vector<2x4xf32> to vector<4x4xf32>", "permutation"),
        ("vector.extract %w[2] : vector<4xf32> from vector<2x4xf32>", "index 2"),
        (
            "vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>",
            "only 4",
        ),
        (
            "vector.insert_strided_slice %c, %v {offsets = [3], strides = [1]} : vector<2xf32> into vector<4xf32>",
            "only 4",
        ),
        ("vector.shuffle %v, %c [6] : vector<4xf32>, vector<2xf32>", "below 6"),
        ("vector.transfer_read %m[%i], %s : memref<8x8xf32>, vector<4xf32>", "2 indices"),
        (
            "vector.transfer_write %v, %m[%i, %i] {permutation_map = affine_map<(a, b) -> (0)>} : vector<4xf32>, memref<8x8xf32>",
            "distinct",
        ),
        ("vector.multi_reduction <add>, %w, %c [0] : vector<2x4xf32> to vector<2xf32>", "vector<4xf32>"),
        ("vector.reduction <xor>, %v : vector<4xf32> into f32", "cannot combine"),
        (f"{CONTRACT} %w, %c, %c : vector<2x4xf32>, vector<2xf32> into vector<2xf32>", "for its operand"),
        ("vector.constant_mask [5] : vector<4xi1>", "5 of 4"),
        (
            "vector.mask %on { vector.reduction <add>, %c : vector<2xf32> into f32 } : vector<4xi1> -> f32",
            "for its mask",
        ),
        (
            "vector.mask %on { vector.broadcast %s : f32 to vector<4xf32> } : vector<4xi1> -> vector<4xf32>",
            "cannot mask",
        ),
    ],
)
def test_invalid_ops_are_refused(ops, message):
    with pytest.raises(payload_ir.Error, match=message):
        parsed(ops)
