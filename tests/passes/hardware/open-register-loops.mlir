// passes: assign-banks,split-small-arrays,open-register-loops
// An operation on whole arrays of registers is to be unrolled.
module {
  func.func @flip(%arg0: memref<4xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    "allo.partition"(%arg0) {dim = 0 : i32, kind = "complete", layout = "affine_map<(d0) -> (d0, 0)>"} : (memref<4xi32>) -> ()
    %alloc = memref.alloc() {name = "B"} : memref<4xi32>
    affine.for %arg1 = 0 to 4 {
      %0 = affine.load %arg0[%arg1] {from = "A"} : memref<4xi32>
      %c1_i32 = arith.constant 1 : i32
      %1 = arith.xori %0, %c1_i32 : i32
      affine.store %1, %alloc[%arg1] {to = "B"} : memref<4xi32>
    } {loop_name = "L_0", op_name = "xor_0"}
    %2 = affine.load %alloc[2] {from = "B"} : memref<4xi32>
    affine.store %2, %arg0[0] {to = "A"} : memref<4xi32>
    return
  }
}
