// A fully connected layer without its bias.
func.func @main(%x: tensor<192x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<192x1024xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<192x1024xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<192x1024xf32>) -> tensor<192x1024xf32>
  %y = linalg.matmul ins(%x, %w : tensor<192x1024xf32>, tensor<1024x1024xf32>) outs(%start : tensor<192x1024xf32>) -> tensor<192x1024xf32>
  return %y : tensor<192x1024xf32>
}
