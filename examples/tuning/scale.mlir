// y[i, j] = w[i] * x[i, j], on flat buffers. As a front end might, it works out each index twice.
func.func @main(%w: memref<64xf32>, %x: memref<4096xf32>, %y: memref<4096xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %c64 step %c1 {
    %weight = memref.load %w[%i] : memref<64xf32>
    scf.for %j = %c0 to %c64 step %c1 {
      %x_row = arith.muli %i, %c64 : index
      %x_at = arith.addi %x_row, %j : index
      %value = memref.load %x[%x_at] : memref<4096xf32>
      %scaled = arith.mulf %value, %weight : f32
      %y_row = arith.muli %i, %c64 : index
      %y_at = arith.addi %y_row, %j : index
      memref.store %scaled, %y[%y_at] : memref<4096xf32>
    }
  }
  return
}
