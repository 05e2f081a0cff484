// passes: unroll
// A factor of zero leaves no loop.
module {
  func.func @bump(%arg0: memref<4xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    affine.for %arg1 = 0 to 4 {
      %c1_i32 = arith.constant 1 : i32
      affine.store %c1_i32, %arg0[%arg1] {to = "A"} : memref<4xi32>
    } {loop_name = "i", op_name = "S_i_0", unroll = 0 : i32}
    return
  }
}
