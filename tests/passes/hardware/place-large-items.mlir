// passes: place-large-items
module {
  func.func @send_0(%arg0: memref<64xi32>, %arg1: !allo.stream<memref<64xi32>, 2>) attributes {itypes = "ss", names = ["a", "link"], otypes = ""} {
    allo.stream_put(%arg1, %arg0) : !allo.stream<memref<64xi32>, 2> contains memref<64xi32>
    return
  }
  func.func @receive_0(%arg0: memref<64xi32>, %arg1: !allo.stream<memref<64xi32>, 2>) attributes {itypes = "ss", names = ["c", "link"], otypes = ""} {
    %0 = allo.stream_get(%arg1) : !allo.stream<memref<64xi32>, 2> -> memref<64xi32>
    %alloc = memref.alloc() {name = "item"} : memref<64xi32>
    affine.for %arg2 = 0 to 64 {
      %1 = affine.load %0[%arg2] : memref<64xi32>
      affine.store %1, %alloc[%arg2] {to = "item"} : memref<64xi32>
    }
    affine.for %arg3 = 0 to 64 {
      %2 = affine.load %alloc[-%arg3 + 63] {from = "item"} : memref<64xi32>
      affine.store %2, %arg0[%arg3] {to = "c"} : memref<64xi32>
    } {loop_name = "i", op_name = "S_i_0"}
    return
  }
  func.func @relay(%arg0: memref<64xi32>, %arg1: memref<64xi32>) attributes {dataflow, itypes = "ss", names = ["A", "C"], otypes = "", region} {
    %0 = allo.stream_construct() {name = "link"} : !allo.stream<memref<64xi32>, 2>
    call @send_0(%arg0, %0) {instance = "send_0"} : (memref<64xi32>, !allo.stream<memref<64xi32>, 2>) -> ()
    call @receive_0(%arg1, %0) {instance = "receive_0"} : (memref<64xi32>, !allo.stream<memref<64xi32>, 2>) -> ()
    return
  }
}
