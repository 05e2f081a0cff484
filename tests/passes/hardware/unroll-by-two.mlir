// passes: unroll
// Five iterations in twos: the last copy needs a guard.
module {
  func.func @five(%arg0: memref<5xi32>) attributes {itypes = "s", names = ["A"], otypes = ""} {
    affine.for %arg1 = 0 to 5 {
      %c1_i32 = arith.constant 1 : i32
      affine.store %c1_i32, %arg0[%arg1] {to = "A"} : memref<5xi32>
    } {loop_name = "i", op_name = "S_i_0", unroll = 2 : i32}
    return
  }
}
