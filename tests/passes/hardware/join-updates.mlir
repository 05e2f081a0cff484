// passes: join-updates
// Two updates of one element need one load and one store.
module {
  func.func @updates(%arg0: memref<1xi32>, %arg1: i32, %arg2: i32) attributes {itypes = "sss", names = ["A", "x", "y"], otypes = ""} {
    %0 = affine.load %arg0[0] {from = "A"} : memref<1xi32>
    %1 = arith.addi %0, %arg1 : i32
    affine.store %1, %arg0[0] {to = "A"} : memref<1xi32>
    %2 = affine.load %arg0[0] {from = "A"} : memref<1xi32>
    %3 = arith.addi %2, %arg2 : i32
    affine.store %3, %arg0[0] {to = "A"} : memref<1xi32>
    return
  }
}
