// kernel-1.kernel is this payload, saved with format 1 for cpu="x86-64" and threads=2.
memref.global "private" @calls : memref<i64> = dense<40>
func.func @main(%x: tensor<?xi32>, %y: tensor<?xi32>, %out: memref<4xbf16>, %shift: i4) -> (tensor<?xi32>, i64) {
  %one = arith.constant 1 : i64
  %calls = memref.get_global @calls : memref<i64>
  %old = memref.atomic_rmw addi %one, %calls[] : (i64, memref<i64>) -> i64
  %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %offset = arith.sitofp %shift : i4 to f32
  scf.forall (%i) in (4) {
    %base = tensor.extract %table[%i] : tensor<4xf32>
    %power = math.powf %base, %offset : f32
    %short = arith.truncf %power : f32 to bf16
    memref.store %short, %out[%i] : memref<4xbf16>
  }
  %q = linalg.div ins(%x, %y : tensor<?xi32>, tensor<?xi32>) outs(%x : tensor<?xi32>) -> tensor<?xi32>
  return %q, %old : tensor<?xi32>, i64
}
