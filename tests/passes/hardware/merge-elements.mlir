// passes: merge-elements
func.func @top(%x: memref<4x6xi32>, %y: memref<5xi32>) attributes {names = ["x", "y"]} {
  %zero = arith.constant 0 : i32
  %first = arith.constant 0 : index
  %end = arith.constant 5 : index
  affine.for %k = 0 to 4 {
    affine.for %j = 0 to 6 {
      %inside = arith.cmpi slt, %j, %end : index
      %starts = arith.cmpi eq, %k, %first : index
      %clears = arith.andi %inside, %starts : i1
      scf.if %clears {
        affine.store %zero, %y[%j] : memref<5xi32>
      }
      scf.if %inside {
        %term = affine.load %x[%k, %j] : memref<4x6xi32>
        %old = affine.load %y[%j] : memref<5xi32>
        %new = arith.addi %old, %term : i32
        affine.store %new, %y[%j] : memref<5xi32>
      }
    } {pipeline_ii = 1}
  }
  return
}
