// The shortest path of two steps between each two of 384 places, as a plain loop nest.
func.func @main(%first: memref<384x384xi32>, %second: memref<384x384xi32>, %shortest: memref<384x384xi32>) {
  affine.for %i = 0 to 384 {
    affine.for %j = 0 to 384 {
      affine.for %k = 0 to 384 {
        %there = affine.load %first[%i, %k] : memref<384x384xi32>
        %onward = affine.load %second[%k, %j] : memref<384x384xi32>
        %known = affine.load %shortest[%i, %j] : memref<384x384xi32>
        %length = arith.addi %there, %onward : i32
        %least = arith.minsi %known, %length : i32
        affine.store %least, %shortest[%i, %j] : memref<384x384xi32>
      }
    }
  }
  return
}
