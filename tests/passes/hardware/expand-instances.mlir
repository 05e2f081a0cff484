// passes: expand-instances
// Each instance gets a function, and each channel a stream.
module {
  func.func @send_like_0(%arg0: !allo.stream<i32, 3, [2]>, %arg1: index) attributes {itypes = "s_", names = ["link", "pid0"], otypes = ""} {
    %c5_i32 = arith.constant 5 : i32
    "allo.stream_put"(%arg0, %c5_i32, %arg1) <{map = affine_map<()[s0] -> (s0)>}> : (!allo.stream<i32, 3, [2]>, i32, index) -> ()
    return
  }
  func.func @take_0(%arg0: memref<2xi32>, %arg1: !allo.stream<i32, 3, [2]>) attributes {itypes = "ss", names = ["a", "link"], otypes = ""} {
    %0 = "allo.stream_get"(%arg1) <{map = affine_map<() -> (0)>}> : (!allo.stream<i32, 3, [2]>) -> i32
    affine.store %0, %arg0[0] {to = "a"} : memref<2xi32>
    %1 = "allo.stream_get"(%arg1) <{map = affine_map<() -> (1)>}> : (!allo.stream<i32, 3, [2]>) -> i32
    affine.store %1, %arg0[1] {to = "a"} : memref<2xi32>
    return
  }
  func.func @two(%arg0: memref<2xi32>) attributes {dataflow, itypes = "s", names = ["A"], otypes = "", region} {
    %0 = allo.stream_construct() {name = "link"} : !allo.stream<i32, 3, [2]>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    call @send_like_0(%0, %c0) {instance = "send_0"} : (!allo.stream<i32, 3, [2]>, index) -> ()
    call @send_like_0(%0, %c1) {instance = "send_1"} : (!allo.stream<i32, 3, [2]>, index) -> ()
    call @take_0(%arg0, %0) {instance = "take_0"} : (memref<2xi32>, !allo.stream<i32, 3, [2]>) -> ()
    return
  }
}
