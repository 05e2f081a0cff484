// A store must land before the next iteration loads.
module {
  func.func @count(%arg0: memref<8xi2>, %arg1: memref<16xi8>) attributes {itypes = "uu", names = ["A", "B"], otypes = ""} {
    affine.for %arg2 = 0 to 8 {
      %0 = affine.load %arg0[%arg2] {from = "A", unsigned} : memref<8xi2>
      %1 = arith.index_castui %0 : i2 to index
      %2 = memref.load %arg1[%1] {from = "B", unsigned} : memref<16xi8>
      %c1_i8 = arith.constant {unsigned} 1 : i8
      %3 = arith.addi %2, %c1_i8 {unsigned} : i8
      memref.store %3, %arg1[%1] {to = "B"} : memref<16xi8>
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
}
