func.func @main(%a: tensor<12x8xf32>, %b: tensor<8x16xf32>, %c: tensor<12x16xf32>, %s: f32) -> (tensor<12x16xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %p = linalg.matmul ins(%a, %b : tensor<12x8xf32>, tensor<8x16xf32>) outs(%c : tensor<12x16xf32>) -> tensor<12x16xf32> loc("dense")
  %doubled = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %s) -> f32 {
    %y = arith.addf %x, %x : f32
    scf.yield %y : f32
  }
  %squared = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %doubled) -> f32 {
    %y = arith.mulf %x, %x : f32
    scf.yield %y : f32
  }
  return %p, %squared : tensor<12x16xf32>, f32
}
