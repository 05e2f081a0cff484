// Two kernels, their queue and their stall logic.
module {
  func.func @send_0(%arg0: !allo.stream<i8, 2>, %arg1: memref<4xi8>) attributes {itypes = "uu", names = ["link", "A"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %0 = affine.load %arg1[%arg2] {from = "A", unsigned} : memref<4xi8>
      allo.stream_put(%arg0, %0) : !allo.stream<i8, 2> contains i8
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
  func.func @receive_0(%arg0: memref<4xi8>, %arg1: !allo.stream<i8, 2>) attributes {itypes = "uu", names = ["B", "link"], otypes = ""} {
    affine.for %arg2 = 0 to 4 {
      %0 = allo.stream_get(%arg1) {unsigned} : !allo.stream<i8, 2> -> i8
      affine.store %0, %arg0[%arg2] {to = "B"} : memref<4xi8>
    } {loop_name = "n", op_name = "S_n_0"}
    return
  }
  func.func @relay(%arg0: memref<4xi8>, %arg1: memref<4xi8>) attributes {dataflow, itypes = "uu", names = ["A", "B"], otypes = "", region} {
    %0 = allo.stream_construct() {name = "link", unsigned} : !allo.stream<i8, 2>
    call @send_0(%0, %arg0) {instance = "send_0"} : (!allo.stream<i8, 2>, memref<4xi8>) -> ()
    call @receive_0(%arg1, %0) {instance = "receive_0"} : (memref<4xi8>, !allo.stream<i8, 2>) -> ()
    return
  }
}
