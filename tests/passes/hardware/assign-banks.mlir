// passes: assign-banks
// Two kernels write half an array each: it gets two banks, and they share a function.
module {
  func.func @half_0(%arg0: memref<8xi32>) attributes {itypes = "s", names = ["a"], otypes = ""} {
    affine.for %arg1 = 0 to 4 {
      %c1_i32 = arith.constant 1 : i32
      affine.store %c1_i32, %arg0[%arg1] {to = "a"} : memref<8xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @half_1(%arg0: memref<8xi32>) attributes {itypes = "s", names = ["a"], otypes = ""} {
    affine.for %arg1 = 0 to 4 {
      %c1_i32 = arith.constant 1 : i32
      affine.store %c1_i32, %arg0[%arg1 + 4] {to = "a"} : memref<8xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @halves(%arg0: memref<8xi32>) attributes {dataflow, itypes = "s", names = ["A"], otypes = "", region} {
    call @half_0(%arg0) {instance = "half_0"} : (memref<8xi32>) -> ()
    call @half_1(%arg0) {instance = "half_1"} : (memref<8xi32>) -> ()
    return
  }
}
