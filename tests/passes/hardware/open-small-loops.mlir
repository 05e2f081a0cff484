// passes: assign-banks,open-small-loops
// The short loops are to be unrolled, because `n` then pipelines.
module {
  func.func @sums(%arg0: memref<32xi8>, %arg1: memref<32xi8>) attributes {itypes = "uu", names = ["A", "B"], otypes = ""} {
    %alloc = memref.alloc() {name = "near", unsigned} : memref<3xi8>
    affine.for %arg2 = 0 to 32 {
      affine.for %arg3 = 0 to 2 {
        %0 = affine.load %alloc[%arg3 + 1] {from = "near", unsigned} : memref<3xi8>
        affine.store %0, %alloc[%arg3] {to = "near"} : memref<3xi8>
      } {loop_name = "k", op_name = "S_k_0"}
      %1 = affine.load %arg0[%arg2] {from = "A", unsigned} : memref<32xi8>
      affine.store %1, %alloc[2] {to = "near"} : memref<3xi8>
      affine.for %arg4 = 0 to 3 {
        %2 = affine.load %arg1[%arg2] {from = "B", unsigned} : memref<32xi8>
        %3 = affine.load %alloc[%arg4] {from = "near", unsigned} : memref<3xi8>
        %4 = arith.xori %2, %3 {unsigned} : i8
        affine.store %4, %arg1[%arg2] {to = "B"} : memref<32xi8>
      } {loop_name = "j", op_name = "S_j_1"}
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
}
