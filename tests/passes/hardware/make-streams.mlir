// passes: make-streams
// An array between two calls becomes a stream.
module {
  func.func @fill(%arg0: memref<4xi32>) attributes {itypes = "s", names = ["B"], otypes = ""} {
    affine.for %arg1 = 0 to 4 {
      %c7_i32 = arith.constant 7 : i32
      affine.store %c7_i32, %arg0[%arg1] {to = "B"} : memref<4xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @copy(%arg0: memref<4xi32>, %arg1: memref<4xi32>) attributes {itypes = "ss", names = ["B", "C"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %0 = affine.load %arg0[%arg2] {from = "B"} : memref<4xi32>
      affine.store %0, %arg1[%arg2] {to = "C"} : memref<4xi32>
    } {loop_name = "j", op_name = "S_j_0"}
    return
  }
  func.func @pair(%arg0: memref<4xi32>) attributes {dataflow, itypes = "s", names = ["C"], otypes = ""} {
    %alloc = memref.alloc() {name = "B"} : memref<4xi32>
    "allo.stream"(%alloc) {reader = "copy"} : (memref<4xi32>) -> ()
    call @fill(%alloc) : (memref<4xi32>) -> ()
    call @copy(%alloc, %arg0) : (memref<4xi32>, memref<4xi32>) -> ()
    return
  }
}
